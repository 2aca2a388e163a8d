"""Objects that researchers really pass, and results after they have selected from them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import clln
from clln import analysis, plot, tasks

NETWORK, RING = clln.lattice(4), tasks.ring()
GRID = clln.Network.from_networkx(nx.grid_2d_graph(4, 4))
ENDS = {"sources": [0], "outputs": [5]}


@pytest.fixture(scope="module")
def result():
    device = clln.Device.load("nominal").replace(threshold_spread=0.05)
    return clln.train(
        NETWORK, RING, device=device, correction="static", epochs=5, draws=3, trace=np.True_
    )


def test_a_squeezed_result_resumes_and_plots(result):
    run, whole = result.isel(draw=2).squeeze(), clln.resume(result, NETWORK, RING)
    assert np.array_equal(clln.resume(run, NETWORK, RING)["gates"][0, 0], whole["gates"][0, 2])
    aligned = analysis.alignment(NETWORK, RING, run)
    assert analysis.alignment(NETWORK, RING, run.isel(time=1)).equals(aligned.isel(time=1))
    untrained = clln.train(NETWORK, RING, epochs=0, trace=True).squeeze()
    assert len(plot.training_figure(untrained).axes) == 3


@pytest.mark.parametrize(
    "select",
    [
        lambda result: result.isel(draw=2, drop=True),
        lambda result: result.mean("draw", keep_attrs=True),
        lambda result: xr.concat([result, result], "draw"),
        lambda result: result.isel(epoch=slice(2)),
        lambda result: result[["gates"]],
    ],
)
def test_a_result_that_has_lost_its_past_is_not_resumed(result, select):
    with pytest.raises(clln.InputError, match="Select"):
        clln.resume(select(result), NETWORK, RING)


def test_analysis_with_a_runs_mismatch_gives_its_outputs(result):
    run = result.isel(task=0, draw=1)
    mismatch = analysis.mismatch_of(run, NETWORK)
    found = analysis.predict(NETWORK, RING, run["gates"], mismatch=mismatch)
    assert found == pytest.approx(run["outputs"].values, abs=1e-8)
    with pytest.raises(clln.InputError, match="Select one"):
        analysis.mismatch_of(result, NETWORK)


def test_arrays_series_and_generators_serve():
    task = tasks.allostery(pd.Series({0: 0.4, 3: 0.0}), pd.Series({5: 0.2}))
    assert (task.sources, task.inputs.tolist()) == ((0, 3), [[0.4, 0.0]])
    assert tasks.regression([0.1], [0.1], constants=pd.Series({1: 0, 2: 0}), **ENDS).sources[2] == 2
    assert tasks.alternate(iter([task, task]), 0.02).phases == (1, 1)
    assert len(clln.layered(np.array([3, 5])).edges) == 15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tasks.regression([[0, 1]], [0], sources={15, 3}, outputs=[5]), "in order"),
        (
            lambda: tasks.regression([0], [0], sources=[(0, 0)], outputs=[[1, 2]]).terminals(GRID),
            "as a tuple",
        ),
        (lambda: tasks.regression([0], [0], tolerance=[1, 2], **ENDS), "one number"),
        (lambda: tasks.classification([0, 1], np.ma.masked_equal([1, 0], 0), **ENDS), "missing"),
        (lambda: tasks.classification([0, 1], pd.Series([1, "a"]), **ENDS), "cannot be sorted"),
        (lambda: RING.split(seed=None), "seed = None"),
        (lambda: NETWORK.with_edge([0, 1], 3), "cannot name a node"),
        (lambda: NETWORK.with_source_resistance(np.ones(16)), "a dict"),
        (lambda: clln.solve(nx.path_graph(3), 2.0, {0: 0.4}), "from_networkx"),
        (lambda: clln.train(NETWORK, RING, clamp={"symmetric": True}), "needs a `kind`"),
        (lambda: analysis.predict(NETWORK, [RING], 2.0), "one task"),
        (lambda: plot.learning_curves([]), "a dict"),
        (lambda: clln.laws.Mosfet.from_card(".model n nmos\n" * 2, name="n"), "more than once"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(clln.InputError, match=message):
        call()
