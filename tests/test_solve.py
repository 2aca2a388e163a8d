import networkx as nx
import numpy as np
import pytest
import random_solves
import twin
from hypothesis import given
from hypothesis import strategies as st

import clln


@pytest.mark.parametrize(
    ("law", "size", "first_node", "output"),
    [
        ("linear", 4, 0.204519296, 0.029386722),
        ("linear", 32, 0.172255555, 0.002963877),
        ("mosfet", 4, 0.204220244, 0.033880220),
        ("mosfet", 32, 0.165191542, 0.005971903),
    ],
)
def test_reference_values(law, size, first_node, output):
    network, task = clln.lattice(size, law), clln.tasks.ring(0.46, 0)
    sources, [(plus, minus)] = task.terminals(network)
    gates = 1 + 4 * (7 * np.arange(len(network.edges)) % 32) / 31
    voltages = clln.solve(network, gates, dict(zip(sources, task.inputs[1], strict=True))).voltages
    assert voltages[0] == pytest.approx(first_node, abs=1e-9)
    assert voltages[plus] - voltages[minus] == pytest.approx(output, abs=1e-9)


@st.composite
def circuits(draw):
    """Gates from cut-off to the rail, and sources high enough to saturate."""
    nodes, seed = draw(st.integers(3, 40)), draw(st.integers(0, 10**6))
    edges = min(nodes - 1 + draw(st.integers(0, 3 * nodes)), nodes * (nodes - 1) // 2)
    law = draw(st.sampled_from(list(twin.LAWS)))
    low, high = draw(st.sampled_from([(1, 5), (0, 5), (0.5, 1.2)]))
    generator = np.random.default_rng(seed)
    pinned = generator.choice(nodes, draw(st.integers(1, min(nodes, 5))), replace=False)
    volts = generator.uniform(0, draw(st.sampled_from([0.45, 3.0])), len(pinned))
    network = clln.random_network(nodes, edges, law, seed=seed)
    sources = dict(zip(pinned.tolist(), volts, strict=True))
    return network, twin.LAWS[law], generator.uniform(low, high, edges), sources


@given(circuits())
def test_agrees_with_the_twin_to_a_nanovolt(circuit):
    network, law, gates, sources = circuit
    ours = clln.solve(network, gates, sources).voltages
    # The solution is unique, so the twin may start near it: it would walk away from a wrong one.
    theirs = twin.solve(network.edges, lambda a, b: law(gates, a, b), sources, ours)
    assert abs(ours - theirs).max() < 1e-9


@given(circuits())
def test_current_is_conserved_and_nodes_stay_within_the_sources(circuit):
    network, law, gates, sources = circuit
    solution = clln.solve(network, gates, sources)
    inflow = twin.inflow(network.edges, lambda a, b: law(gates, a, b), solution.voltages)
    assert abs(np.delete(inflow, list(sources))).max(initial=0) < 1e-11
    assert solution.source_currents == pytest.approx(-inflow[list(sources)], abs=1e-12)
    assert min(sources.values()) <= solution.voltages.min()
    assert solution.voltages.max() <= max(sources.values())


def test_cases_near_cut_off_converge():
    """Near cut-off, Newton alone cycles in about one case in a hundred."""
    network, generator = clln.lattice(10, periodic=False), np.random.default_rng(0)
    gates = generator.uniform(0.5, 1.2, (1000, len(network.edges)))
    sources = dict(zip([3, 55, 90], generator.uniform(0, 1, (3, 1000)), strict=True))
    solution = clln.solve(network, gates, sources)
    for case, voltages in enumerate(solution.voltages):
        inflow = twin.inflow(
            network.edges, lambda a, b, g=gates[case]: twin.mosfet(g, a, b), voltages
        )
        assert abs(np.delete(inflow, list(sources))).max() < 1e-12


def test_a_slice_of_the_random_solves():
    assert max(random_solves.errors(seed).max() for seed in range(45)) < 1e-9


def test_a_long_chain_gathers_no_rounding():
    gates = np.random.default_rng(0).uniform(1, 5, 15_000)
    network = clln.Network.from_networkx(nx.path_graph(len(gates) + 1), "linear")
    ohms = np.cumsum(1 / (8.5e-4 * (gates - 0.7) + twin.LEAK))
    voltages = clln.solve(network, gates, {0: 0.0, len(gates): 5.0}).voltages
    assert abs(voltages[1:] - 5 * ohms / ohms[-1]).max() < 1e-9


@pytest.mark.parametrize("law", ["linear", "mosfet"])
def test_an_island_of_wires_is_held_by_leaks_alone(law):
    """Its conductances span twelve decades, far more than a single-precision number holds."""
    graph, generator = nx.complete_graph(20), np.random.default_rng(0)
    for edge in graph.edges.values():
        edge["resistance"] = generator.uniform(1e-3, 3e-3)
    graph.add_edges_from([("low", 0), ("high", 7), ("high", 13)])
    state = clln.solve(clln.Network.from_networkx(graph, law), 0.2, {"low": 0.0, "high": 0.45})
    assert abs(state.voltages[:20] - 0.3).max() < 1e-9


def test_a_batch_gives_the_bits_of_single_solves():
    network = clln.lattice(8)
    gates = np.random.default_rng(1).uniform(0.5, 5, (3, 7, 128))
    volts = np.linspace(0, 2, 7)
    together = clln.solve(network, gates, {0: 0.0, 27: volts}).voltages
    alone = clln.solve(network, gates[2, 4], {0: 0.0, 27: volts[4]}).voltages
    assert np.array_equal(together[2, 4], alone)


def test_a_solve_that_cannot_converge_raises():
    with pytest.raises(clln.ConvergenceError):
        clln.solve(clln.lattice(4), 1e200, {0: -1e200, 5: 1e200})


def test_parallel_edges_add():
    graph = nx.MultiGraph([(0, 1), (0, 1), (1, 2)])
    solution = clln.solve(clln.Network.from_networkx(graph, "linear"), 2.0, {0: 0.3, 2: 0})
    assert solution.voltage(1) == pytest.approx(0.2)


def test_names_come_before_indices():
    numbered = clln.Network.from_networkx(nx.Graph([(2, 0), (0, 1)]), "linear")
    assert clln.solve(numbered, 2, {2: 1.0, 1: 0.0}).voltages == pytest.approx([1, 0.5, 0])
    named = clln.Network.from_networkx(nx.Graph([("in", "mid"), ("mid", "gnd")]), "linear")
    assert clln.solve(named, 2, {0: 1.0, "gnd": 0.0}).voltage("mid") == pytest.approx(0.5)
    mixed = clln.Network.from_networkx(nx.Graph([("in", "0"), ("0", "gnd")]), "linear")
    assert mixed.index(0) == 1


@pytest.mark.parametrize(
    ("gates", "sources", "message"),
    [
        (np.r_[np.ones(5), np.nan, np.ones(26)], {0: 0}, r"gates\[5\] is nan"),
        (np.ones(31), {0: 0}, r"shape \(31,\).*32 edges"),
        (2, {0: np.inf}, r"sources\[0\] is inf"),
        (2, {16: 0}, "no node 16"),
        (2, {-1: 0}, "no node -1"),
        (2, {}, "No node is driven"),
        (2, [0.1, 0.2], "must map nodes"),
        (np.ones((3, 32)), {0: [1, 2]}, "broadcast"),
        ("high", {0: 0}, "real numbers"),
    ],
)
def test_bad_input(gates, sources, message):
    with pytest.raises(clln.InputError, match=message):
        clln.solve(clln.lattice(4), gates, sources)


def test_floating_nodes_are_named():
    network = clln.Network.from_networkx(nx.Graph([(0, 1), (5, 9)]))
    with pytest.raises(clln.InputError, match="Nodes 5 and 9 have no path to a driven node"):
        clln.solve(network, 2, {0: 0.1})
    assert clln.solve(network, 2, {0: 0.1, 9: 0.3}).voltages == pytest.approx([0.1, 0.1, 0.3, 0.3])
