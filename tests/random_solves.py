"""Seeded hard solves, each checked without the engine. benchmarks/robustness.py runs 100,000."""

import networkx as nx
import numpy as np
import twin

import clln

CASES = 50  # for each network


def random_case(seed):
    generator = np.random.default_rng(seed)
    size, law = int(generator.integers(4, 80)), list(twin.LAWS)[seed % 3]
    side = 2 + size // 10
    network = [
        lambda: clln.random_network(size, min(2 * size, size * (size - 1) // 2), law, seed=seed),
        lambda: clln.random_network(size, size - 1, law, seed=seed),
        lambda: clln.lattice(side, law, periodic=bool(seed % 2)),
        lambda: clln.layered([side, 3, side], law),
        lambda: clln.Network.from_networkx(nx.path_graph(size), law),
    ][generator.integers(5)]()
    edges = len(network.edges)
    low, high = [(0, 5), (0.5, 1.2), (1, 5)][generator.integers(3)]
    # Every other network has its strengths spread over six decades.
    factors = 10 ** generator.uniform(-4, 2, edges) if generator.random() < 0.5 else np.ones(edges)
    pinned = generator.choice(len(network.nodes), generator.integers(2, 4), replace=False).tolist()
    volts = generator.uniform(0, generator.choice([0.45, 1, 5]), (CASES, len(pinned)))
    return (
        network,
        twin.LAWS[law],
        generator.uniform(low, high, (CASES, edges)),
        factors,
        pinned,
        volts,
    )


def newton_step(edges, current, voltages, pinned):
    """The residual in long doubles, as the change of voltage that would remove it."""
    voltages, (a, b) = voltages.astype(np.longdouble), edges.T
    va, vb, jacobian = voltages[a], voltages[b], np.zeros((len(voltages),) * 2)
    for end, slope in [
        (a, (current(va + 1e-9, vb) - current(va - 1e-9, vb)) / 2e-9 + twin.LEAK),
        (b, (current(va, vb + 1e-9) - current(va, vb - 1e-9)) / 2e-9 - twin.LEAK),
    ]:
        np.add.at(jacobian, (a, end), slope.astype(float))
        np.add.at(jacobian, (b, end), -slope.astype(float))
    free = np.setdiff1d(np.arange(len(voltages)), pinned)
    residual = twin.inflow(edges, current, voltages)[free].astype(float)
    return abs(np.linalg.solve(jacobian[np.ix_(free, free)], residual)).max()


def errors(seed):
    """Of each case in volts, and NaN where the solver said that it failed."""
    network, law, gates, factors, pinned, volts = random_case(seed)
    mismatch, found = np.stack([0 * factors, factors], axis=1), []
    for gate, sources in zip(gates, volts, strict=True):
        try:
            state = clln.solve(network, gate, dict(zip(pinned, sources, strict=True)), mismatch)
        except clln.ConvergenceError:
            found.append(np.nan)
        else:
            found.append(
                newton_step(
                    network.edges,
                    lambda a, b, g=gate: factors * law(g, a, b),
                    state.voltages,
                    pinned,
                )
            )
    return np.array(found)
