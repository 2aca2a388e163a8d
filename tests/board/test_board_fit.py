"""Fitting a simulated board, whose parameters are known."""

import dataclasses
import tomllib

import numpy as np
import pytest
from slow_board import record

import clln
from clln import board
from clln.board.findings import CLAMPS

PLAN = [(0.46, 0, "standard"), (0.2, 2, "standard"), (0.46, 5, "overclamp"), (0.3, 3, "overclamp")]


@pytest.fixture(scope="module")
def simulated(made_up):
    return [
        record(made_up, clln.tasks.ring(radius, rotation), CLAMPS[clamp], seed)
        for seed, (radius, rotation, clamp) in enumerate([*PLAN, (0.35, 7, "standard")])
    ]


@pytest.fixture(scope="module")
def fit(simulated):
    return board.fit(simulated[:-1])


def test_the_circuit_is_recovered(made_up, fit):
    true, found = made_up.board, fit.device.board
    assert found.setups[0].jumpers == ((0, 10),)
    assert found.law.threshold == pytest.approx(0.6, abs=0.05)
    assert found.law.slope_factor == pytest.approx(1.15, abs=0.05)
    assert found.setups[0].source_resistance == pytest.approx((5, 10, 60, 30), abs=3)
    assert found.setups[0].clamp_resistance == pytest.approx(25, abs=3)
    shifts = true.transistors.threshold_shift, found.transistors.threshold_shift
    assert np.corrcoef(shifts)[0, 1] > 0.9
    assert np.std(np.subtract(true.readout_offset, found.readout_offset)) < 5e-4


def test_the_learning_circuits_are_recovered_within_their_uncertainty(made_up, fit):
    true, found = (x.board.setups[0].learners.arrays(32) for x in (made_up, fit.device))
    assert found["gain"].mean() == pytest.approx(true["gain"].mean(), rel=0.1)
    assert np.std(found["output_offset"] - true["output_offset"]) < 0.7  # of a spread of 5
    for name in ("output_offset", "gate_feedback", "pickup", "gain_split", "highest_gate"):
        misses = found[name] - true[name]
        assert (abs(misses - misses.mean()) < 3 * fit.uncertainty[f"{name}.0"]).mean() > 0.9, name


def test_a_rail_that_was_never_met_is_undetermined(made_up, simulated, fit):
    highest = np.max([item.gates.max(axis=0) for item in simulated[:-1]], axis=0)
    short = np.subtract(made_up.board.setups[0].learners.highest_gate, highest)
    assert (short > 0.5).any()
    assert set(np.flatnonzero(short > 0.5)) <= set(fit.undetermined["highest_gate.0"])
    assert len(fit.undetermined["highest_gate.0"]) < 32


def test_the_saved_twin_predicts_a_recording_left_out(simulated, fit, tmp_path):
    board.save_twin(fit, file := tmp_path / "twin.toml")
    figures = board.validate(simulated[-1], file).figures()
    assert figures["node_median_v"] < 4e-4
    assert figures["gate_rms_v"] < 0.06
    assert board.validate(simulated[-1], "ideal").figures()["gate_rms_v"] > 0.8
    assert tomllib.loads(file.read_text())["fit"]["population"]["output_offset.0"]["spread"] > 3
    with pytest.raises(FileExistsError):
        board.save_twin(fit, file)


def test_the_replay_repeats_train_and_never_looks_ahead(made_up, simulated):
    recording = simulated[2]
    replay = board.replay(recording, made_up)
    assert abs(replay.gates - recording.gates).max() < 0.02
    later = np.where(np.arange(len(recording.gates))[:, None], 3.0, recording.gates)
    blind = dataclasses.replace(recording, gates=later, outputs=None, nudges=None, states=None)
    assert np.array_equal(board.replay(blind, made_up).gates, replay.gates)
