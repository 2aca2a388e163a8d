"""Each kind of training beside the plainest: `python benchmarks/features.py [WORD ...]`.

Each figure is a ratio of whole `train` calls on one core. The two take turns, and the figure is
the median of seven turns.
"""

import sys
import time

import numpy as np

import clln

RING, NOMINAL = clln.tasks.ring(), clln.Device.load("nominal")
SIZES = (4, 32)


def ratio(ours, plain):
    def seconds(call):
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return np.median([seconds(ours) / seconds(plain) for _ in range(7)])


def square_law(gate, va, vb):
    over_a, over_b = np.maximum(gate - 0.7 - va, 0), np.maximum(gate - 0.7 - vb, 0)
    return 4.25e-4 * (over_b**2 - over_a**2)


def branching(gate, va, vb):
    over, drop = gate - 0.7 - min(va, vb), abs(va - vb)
    size = 0.0 if over <= 0 else over * over / 2 if drop > over else (over - drop / 2) * drop
    return 8.5e-4 * size if va > vb else -8.5e-4 * size


def smoothed(neutral, drop, memory):
    memory[0] += 0.5 * (neutral - memory[0])
    return memory[0]


def features():
    vgs, vds = np.linspace(0, 5, 50), np.linspace(0, 0.5, 50)
    table = clln.laws.Table(
        gate_source=vgs, drain_source=vds, current=square_law(vgs[:, None], vds, 0)
    )
    return {
        "`linear`": {"law": "linear"},
        "`soft`": {"law": "soft"},
        "body effect": {"law": clln.laws.Mosfet(body_effect=0.4, modulation=0.02)},
        "I-V table": {"law": table},
        "`ekv`": {"law": "ekv"},
        "your own law": {"law": square_law},
        "your own law, with `if`": {"law": branching},
        "static": {"correction": "static"},
        "fitted": {"correction": "fitted"},
        "real sampler": {"correction": "cds"},
        "noise control": {"correction": "noise"},
        "your own correction": {"correction": clln.corrections.Custom(function=smoothed, memory=1)},
        "read noise": {"device": NOMINAL.replace(read_noise=0.2)},
        "wander": {"device": NOMINAL.replace(wander=0.2)},
        "transistor mismatch": {"device": NOMINAL.replace(threshold_spread=5e-3)},
        "gate leakage": {"device": NOMINAL.replace(gate_leakage_mean=1e-3)},
        "the board's twin": {"device": "twin"},
        "overclamp": {"clamp": "overclamp"},
        "symmetric nudge": {"clamp": clln.clamps.Standard(symmetric=True)},
        "update by epoch": {"update": "epoch"},
        "shuffle": {"shuffle": True},
        "trace": {"trace": True},
        "energy": {"energy": True},
        "10 ms pulses": {"pulse": 10e-3},
    }


def on_ring(size, law="mosfet", **changes):
    """By default `mosfet` with SDIL, at 25 µs pulses."""
    network = clln.lattice(size, law)
    options = {"device": NOMINAL, "correction": "neutral", "pulse": 25e-6, **changes}
    epochs = 4000 if size == 4 else 200
    return lambda: clln.train(network, RING, epochs=epochs, draws=8, workers=1, **options)


def on_data(network, samples=8, draws=8, epochs=200, pulse=10e-3):
    inputs = np.random.default_rng(0).uniform(0, 0.45, (samples, 4))
    task = clln.tasks.regression(
        inputs, inputs[:, 0], sources=range(4), outputs=[len(network.nodes) - 1]
    )
    return lambda: clln.train(network, task, draws=draws, epochs=epochs, pulse=pulse, workers=1)


def shapes():
    """A name, a call, what it is set beside, that call, and how much less work it is given."""
    lattice, small = clln.lattice(16), clln.lattice(4)
    plain, same = on_data(lattice), "a lattice of 512 edges"
    yield "a random graph", on_data(clln.random_network(256, 512)), same, plain, 1
    yield "a layered graph", on_data(clln.layered([4, 21, 20, 1])), same, plain, 1
    yield "a bipartite graph", on_data(clln.bipartite(32, 16)), same, plain, 1
    yield "1 run", on_data(lattice, draws=1), "8 runs, for each run", plain, 8
    yield "3 runs", on_data(lattice, draws=3), "8 runs, for each run", plain, 8 / 3
    many = on_data(small, draws=1000, epochs=600, pulse=25e-6)
    long = on_data(small, epochs=75_000, pulse=25e-6)
    yield "1,000 runs on 32 edges", many, "8 runs, for as many steps", long, 1
    large = on_data(lattice, samples=2000, epochs=4, pulse=1e-4)
    few = on_data(lattice, epochs=1000, pulse=1e-4)
    yield "2,000 samples", large, "8 samples, for as many steps", few, 1


def chosen(name):
    return all(word in name for word in sys.argv[1:])


if __name__ == "__main__":
    print("| feature |", *(f"{2 * size**2:,} edges |" for size in SIZES), end="\n|---|---|---|\n")
    for name, changes in features().items():
        if chosen(name):
            ratios = [ratio(on_ring(size, **changes), on_ring(size)) for size in SIZES]
            print(f"| {name} |", *(f"{value:.1f} |" for value in ratios), flush=True)
    print("\n| input | beside | ratio |\n|---|---|---|")
    for name, ours, other, theirs, factor in shapes():
        if chosen(name):
            print(f"| {name} | {other} | {factor * ratio(ours, theirs):.1f} |", flush=True)
