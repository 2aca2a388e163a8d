"""A twin as a device."""

import numpy as np
import pytest
from slow_board import SlowBoard

import clln
from clln.board.findings import CLAMPS
from clln.store import configuration_of

NETWORK, RING = clln.lattice(4), clln.tasks.ring(0.46, 0)


@pytest.mark.parametrize("clamp", CLAMPS.values(), ids=CLAMPS)
def test_the_engine_agrees_with_the_slow_board(made_up, clamp):
    start = np.random.default_rng(0).uniform(1.1, 4.6, 32)
    start[:3] = made_up.board.setups[0].learners.highest_gate[:3]
    result = clln.train(
        NETWORK, RING, device=made_up, clamp=clamp, gates=start, epochs=3, pulse=1e-3
    )
    slow = SlowBoard(made_up)
    expected = slow.train(start, RING, clamp, 1e-3, 3)
    assert abs(expected - start).max() > 0.1
    assert result["gates"].values[0, 0] == pytest.approx(expected, abs=1e-6)
    outputs = [slow.output(slow.voltages(expected, inputs)) for inputs in RING.inputs]
    assert result["outputs"].values.ravel() == pytest.approx(outputs, abs=1e-7)


def test_the_soft_law_is_the_square_law_above_threshold_and_has_true_slopes():
    law, volts = clln.laws.Soft(threshold=0.7, slope_factor=1), np.linspace(0, 0.4, 9)
    square = clln.laws.Mosfet().response(3.0, volts, 0.1)
    assert np.array(law.response(3.0, volts, 0.1)) == pytest.approx(np.array(square))
    current, by_a, by_b = law.response(0.8, volts, 0.1)
    assert (law.response(0.8, volts + 1e-8, 0.1)[0] - current) / 1e-8 == pytest.approx(by_a, 1e-5)
    assert (law.response(0.8, volts, 0.1 + 1e-8)[0] - current) / 1e-8 == pytest.approx(by_b, 1e-5)


def moves(device, network, **options):
    """With no drop anywhere, only the edges' own errors move the gates."""
    still = clln.tasks.allostery({0: 0.0}, {1: 0.0})
    result = clln.train(network, still, device=device, epochs=1, pulse=1e-3, gates=2.33, **options)
    return result["gates"].values[0] - 2.33


def test_its_own_network_has_its_edges_and_another_draws_from_them(made_up):
    device = made_up.replace(board=made_up.board.replace(readout_offset=[0] * 16))
    own, other = moves(device, NETWORK, draws=2), moves(device, clln.lattice(8), draws=2)
    assert np.array_equal(own[0], own[1])
    assert not np.array_equal(other[0], other[1])
    assert abs(other[..., None] - own[0]).min(axis=-1).max() < 1e-9
    assert len(np.unique(other.round(9))) > 25
    assert moves(device.replace(output_offset_mean=1.0), NETWORK).mean() > own.mean() + 5e-4


def test_scaled_to_zero_it_keeps_its_circuit_and_loses_its_errors(made_up):
    clean = made_up.scaled(0)
    assert abs(moves(clean, NETWORK)).max() < 1e-12
    assert clean.board.law == made_up.board.law
    assert clean.board.setups[0].source_resistance == (5, 10, 60, 30)
    assert made_up.scaled(1) == made_up


def test_a_run_on_a_twin_resumes_and_records_the_twins_law(made_up, tmp_path):
    options = {"device": made_up, "clamp": "pull", "correction": "static", "pulse": 5e-4}
    clln.save(clln.train(NETWORK, RING, epochs=10, **options), tmp_path / "run.h5")
    resumed = clln.resume(tmp_path / "run.h5", NETWORK, RING, epochs=10)
    whole = clln.train(NETWORK, RING, epochs=20, **options)
    assert resumed["gates"].values == pytest.approx(whole["gates"].values, abs=1e-6)
    assert configuration_of(whole)["network"]["law"]["kind"] == "soft"


def test_what_a_twin_cannot_honour_is_refused(made_up):
    with pytest.raises(clln.InputError, match="its own law"):
        clln.train(clln.lattice(4, clln.laws.Mosfet(threshold=0.5)), RING, device=made_up)
    with pytest.raises(clln.InputError, match="has its own labels"):
        clln.train(NETWORK, clln.tasks.xor(), clamp=CLAMPS["overclamp"])
    with pytest.raises(clln.InputError, match="strength has 2 values"):
        made_up.board.replace(transistors={"strength": [1, 1]})


def test_a_ladder_takes_the_shipped_twin(cli, tmp_path):
    (tmp_path / "ladder.toml").write_text(
        'device = "twin"\nsizes = [4, 8]\nmethods = ["clean", "raw"]\nepochs = 3\ndraws = 1\n'
    )
    done = cli("ladder", "ladder.toml", "--out", "out", "--workers", 1)
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "out" / "summary.csv").read_text().splitlines()) == 5
