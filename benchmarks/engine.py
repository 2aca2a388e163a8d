"""Time `clln.train` beside general sparse solvers: `python benchmarks/engine.py`.

Each figure is microseconds for one run and one step (two states and an update), on one core. The
two sides take turns, and each keeps its best of several rounds.
"""

import argparse
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from baselines import Qdldl, ScipyNewton, TunedScipyNewton

import clln

PULSE = 25e-6
AGREEMENT_EPOCHS = 3
ROUNDS = 5


def train(network, tasks, epochs, **options):
    return clln.train(network, tasks, epochs=epochs, pulse=PULSE, workers=1, **options)


def time_clln(network, runs):
    """The whole call, set-up and results included."""
    tasks = clln.tasks.ring_panel() if runs > 1 else clln.tasks.ring(0.46, 0)
    epochs = max(200, 64_000 // len(network.edges))
    start = time.perf_counter()
    result = train(network, tasks, epochs, draws=max(1, runs // 40))
    seconds = time.perf_counter() - start
    assert (result["updates"] == 8 * epochs).all(), "a sample stopped learning"
    return seconds / (runs * 8 * epochs)


def time_baseline(network, kind):
    """Also checks that both sides end at the same gates."""
    task = clln.tasks.ring(0.46, 0)
    gates = np.random.default_rng(0).normal(2.33, 7e-3, len(network.edges))
    learner = kind(network, task, gates, PULSE)
    learner.epoch()  # a cold start is not timed
    epochs = max(AGREEMENT_EPOCHS, 1000 // len(network.edges))
    start, learner.seconds = time.perf_counter(), 0.0
    for _ in range(epochs):
        learner.epoch()
    seconds = learner.seconds or time.perf_counter() - start
    ours = train(network, task, epochs + 1, gates=gates)["gates"].values[0, 0]
    np.testing.assert_allclose(ours, learner.gates, rtol=0, atol=1e-9)
    return seconds / (8 * epochs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[4, 32])
    print("| law | runs | edges | clln, µs | baseline | its µs | ratio |\n" + "|---" * 7 + "|")
    for size in parser.parse_args().sizes:
        for law, counts, kinds in [
            ("mosfet", (120, 1), (ScipyNewton, TunedScipyNewton)),
            ("linear", (120,), (Qdldl,)),
        ]:
            network = clln.lattice(size, law)
            rounds = [
                [time_baseline(network, kind) for kind in kinds]
                + [time_clln(network, runs) for runs in counts]
                for _ in range(ROUNDS)
            ]
            best = 1e6 * np.min(rounds, axis=0)
            for runs, ours in zip(counts, best[len(kinds) :], strict=True):
                for kind, theirs in zip(kinds, best, strict=False):
                    print(
                        f"| {law} | {runs} | {len(network.edges):,} | {ours:.3g} | "
                        f"{kind.__name__} | {theirs:,.1f} | {theirs / ours:,.1f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
