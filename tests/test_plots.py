"""Each plot draws the numbers that it was given."""

import matplotlib as mpl
import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot as plt

import clln
from clln import plot

NETWORK, RING = clln.lattice(4), clln.tasks.ring()


@pytest.fixture(autouse=True)
def styles_are_left_alone():
    before = dict(mpl.rcParams)
    yield
    plt.close("all")
    assert dict(mpl.rcParams) == before


@pytest.fixture(scope="module")
def result():
    return clln.train(
        NETWORK, RING, device="nominal", correction="neutral", trace=clln.Trace(points=6)
    )


def test_edges_that_wrap_are_stubs_of_their_own_colour():
    lines = plot.network(NETWORK, np.arange(32)).collections[0]
    segments, values = np.array(lines.get_segments()), lines.get_array()
    assert np.ptp(segments, axis=1).max() == 1
    assert sorted(segments[values == 3, 1].tolist()) == [[-0.45, 0], [3.45, 0]]
    with pytest.raises(clln.InputError, match="Select 32 values"):
        plot.network(NETWORK, np.ones((2, 32)))


def test_parallel_edges_lie_apart():
    network = clln.Network.from_networkx(nx.MultiGraph([(0, 1), (0, 1), (1, 2)]))
    assert not np.allclose(*network.drawing.segments[:2])


def test_a_decision_map_has_the_samples_on_their_sides(result):
    mesh = plot.decision_map(NETWORK, RING, result["gates"]).collections[0]
    corners = mesh.get_coordinates()
    columns = np.searchsorted(corners[0, :, 0], RING.inputs[:, 0]) - 1
    rows = np.searchsorted(corners[:, 0, 1], RING.inputs[:, 1]) - 1
    assert np.array_equal(np.sign(mesh.get_array()[rows, columns]), RING.labels.ravel())


def test_curves_and_traces(result):
    run = result.squeeze()
    assert np.array_equal(
        plot.learning_curves(result).lines[0].get_ydata(), 100 * run["error"][:-1]
    )
    chosen = plot.gate_traces(result, [7]).get_legend_handles_labels()[0]
    assert np.array_equal(chosen[0].get_ydata(), run["trace_gates"][:, 7])
    assert np.array_equal(plot.edge_rates(result, 7).lines[1].get_ydata(), run["trace_bias"][:, 7])
    with pytest.raises(clln.InputError, match="trace=True"):
        plot.gate_traces(clln.train(NETWORK, RING, epochs=1))


def test_a_limit_cycle_closes():
    path = (
        plot.limit_cycle(clln.Experiment.load("two-edge").train(trace=True)).lines[0].get_xydata()
    )
    assert len(path) > 20
    assert path[0] == pytest.approx(path[-1], abs=1e-3)


def test_an_animation_ends_at_the_final_gates(result, tmp_path):
    ax = plt.subplots()[1]
    plot.animation(NETWORK, result, ax=ax).save(tmp_path / "training.gif", writer="pillow", dpi=30)
    assert set(ax.collections[0].get_array().tolist()) == set(result["gates"].values.ravel())


def test_the_sliders_redraw(result):
    sliders, picture = plot.explore(NETWORK, result).children
    before = bytes(picture.value)
    sliders.children[1].value = 0
    assert before[:4] == b"\x89PNG"
    assert bytes(picture.value) != before


def test_names_stay_text_in_jupyter_and_in_plots():
    network = clln.Network.from_networkx(nx.Graph([("<script>", r"$\bad$"), (r"$\bad$", "c")]))
    task = clln.tasks.allostery({"<script>": 0.1}, {"c": 0.1}, name="<script>")
    for shown in (network._repr_html_(), task._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown
    plot.network(network).figure.canvas.draw()
