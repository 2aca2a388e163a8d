"""Analysis of a result's gates describes the circuit that was trained."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import clln
from clln import analysis, plot
from clln.plot.canvas import Page

NETWORK, RING = clln.lattice(4), clln.tasks.ring()
TASKS = [RING, clln.tasks.ring(0.276, 1)]
MISMATCHED = clln.Device(threshold_spread=0.05, dead_fraction=0.05, read_period=1e-3)
OPTIONS = {"epochs": 3, "pulse": 1e-3, "draws": 3, "trace": clln.Trace(at=[0, 3])}


@pytest.fixture(scope="module")
def result():
    return clln.train(NETWORK, TASKS, device=MISMATCHED, **OPTIONS)


@pytest.mark.parametrize(("device", "size"), [(MISMATCHED, 4), ("twin", 4), ("twin", 8)])
def test_gates_bring_their_parts(device, size, tmp_path):
    network = clln.lattice(size)
    clln.save(clln.train(network, TASKS, device=device, **OPTIONS), tmp_path / "run.h5")
    runs = clln.load(tmp_path / "run.h5").isel(task=1, draw=[2, 0])
    for gates in (runs["gates"], runs["gates"] + 0, runs["trace_gates"].isel(time=-1)):
        found = analysis.predict(network, TASKS[1], gates)
        assert found == pytest.approx(runs["outputs"].values, abs=1e-8)
    losses = analysis.loss(network, TASKS[1], runs["trace_gates"].transpose("time", ...))
    assert pytest.approx(runs["trace_loss"].values, rel=1e-5) == losses.T
    ideal = analysis.predict(network, TASKS[1], runs["gates"].values)
    assert abs(ideal - runs["outputs"].values).max() > 1e-4

    gates, way = runs["gates"][0], np.random.default_rng(0).normal(size=len(network.edges)) * 1e-4
    up, down = (analysis.loss(network, TASKS[1], gates + sign * way) for sign in (1, -1))
    assert analysis.gradient(network, TASKS[1], gates) @ way == pytest.approx((up - down) / 2, 1e-3)
    assert analysis.alignment(network, TASKS, runs)["clean"].min() > 0


def test_solve_energy_and_maps_use_them_too(result):
    sources = dict(zip(RING.terminals(NETWORK)[0], RING.inputs[0], strict=True))
    voltages = clln.solve(NETWORK, result["gates"], sources).voltages
    assert voltages[0] == pytest.approx(result["trace_voltages"].values[0, :, -1, 0], abs=1e-8)
    run = result.isel(task=0, draw=1)
    plain = {"gates": run["gates"].values, "mismatch": analysis.mismatch_of(run, NETWORK)}
    assert analysis.inference_energy(NETWORK, RING, run["gates"]) == pytest.approx(
        1e-3 * analysis.states(NETWORK, RING, **plain).supplied_power
    )
    maps = [
        plot.decision_map(NETWORK, RING, points=3, ax=Page(3, 3).subplots(), **keys)
        for keys in (plain, {"gates": run["gates"]})
    ]
    assert np.array_equal(*(ax.collections[0].get_array() for ax in maps))


@pytest.mark.parametrize(
    "select",
    [
        lambda gates: gates.mean("draw"),
        lambda gates: gates.isel(task=0, drop=True),
        lambda gates: xr.concat([gates, gates], "seed"),
        lambda gates: xr.concat([gates, gates], xr.Variable("seed", [0, 1])).sel(seed=1),
    ],
)
def test_gates_of_no_one_run_are_refused(result, select):
    with pytest.raises(clln.InputError, match="parts are unknown"):
        analysis.predict(NETWORK, RING, select(result["gates"]))


def test_gates_of_an_old_file_know_their_run():
    gates = clln.load(Path(__file__).parent / "stored/train.h5")["gates"]
    assert "configuration" in gates["first_node"].attrs


def test_a_twins_gates_end_at_its_own_rails():
    device = clln.Device.load("twin").replace(output_offset_spread=1e3)
    result = clln.train(NETWORK, RING, device=device, epochs=300, pulse=1e-3)
    sides = analysis.at_rail(result, network=NETWORK, task=RING)
    assert abs(sides).mean() > 0.8 > ((result["gates"] < 1.001) | (result["gates"] > 4.999)).mean()
    with pytest.raises(clln.InputError, match="Give `network` and `task`"):
        analysis.at_rail(result)
    with pytest.raises(clln.InputError, match="a twin's"):
        clln.solve(NETWORK, result["gates"], {0: 0.4})
