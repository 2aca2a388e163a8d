"""Against the physical board."""

import numpy as np
import pytest

from clln import board
from clln.board import findings, two_edge


def test_every_recording_is_read_or_said_to_be_aborted(recordings):
    folders = ["ring", "task-switching", "regression-switching"]
    found, problems = board.read_all(recordings / name for name in folders)
    assert all("aborted" in str(problem) for problem in problems)
    assert {item.task.goal for item in found} == {"signs", "regression"}
    for item in found:
        assert 0.4 < item.gates.min() < item.gates.max() < 5.4
        sources = list(item.terminals[0])
        assert np.median(abs(item.states.free[:, sources] - item.states.inputs)) < 0.015


def test_a_twin_predicts_a_ring_radius_that_it_was_not_fitted_to(recordings):
    ring, _ = board.read_all([recordings / "ring"])
    twin = board.fit([ring[index] for index in (2, 3, 6, 7)]).device
    assert twin.board.setups[0].jumpers == ((0, 10), (2, 8))
    for recording, most in [(ring[4], 0.5), (ring[5], 0.25)]:
        figures = board.validate(recording, twin).figures()
        assert figures["node_median_v"] < 1.5e-3
        assert figures["gate_rms_v"] < most
        assert abs(figures["predicted_error"] - figures["measured_error"]) <= 1 / 8


def test_the_shipped_twin_follows_task_switching(recordings):
    recording = board.read(sorted((recordings / "task-switching").iterdir())[4])
    comparison = board.validate(recording)
    assert comparison.figures()["node_median_v"] < 1e-3
    row = findings.switching([comparison]).iloc[0]
    assert row["period"] == pytest.approx(0.12, rel=0.02)
    assert 1 / 3 < row["simulated_span"] / row["measured_span"] < 3


def test_the_two_edge_span_follows_from_the_drift_alone(recordings):
    device, sweep = findings.two_edge_sweep(recordings / "two-edge")
    short = sweep[sweep["period"] < 0.13]
    assert len(short) == 13
    assert (short["simulated_span"] / short["measured_span"]).to_numpy() == pytest.approx(
        1, abs=0.3
    )
    unbiased = two_edge.limit_cycle(device.scaled(0), 0.02)["cycle_span"].item()
    assert unbiased**2 < 0.01 * sweep.set_index("period")["measured_span"][0.02]
