"""Each feature beside the plainest way to do as much: `python benchmarks/features.py [WORD]`.

Times are the best of three whole calls, on one core.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import clln
from clln import analysis, plot
from clln.plot.canvas import rendered

RING, NOMINAL = clln.tasks.ring(), clln.Device.load("nominal")
FOLDER, NUMBERS = Path(tempfile.mkdtemp()), itertools.count()


def best(call):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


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


def training(size):
    """Against `mosfet` with SDIL, at 25 µs pulses."""
    epochs = 80_000 // size**2

    def call(law="mosfet", **options):
        network = clln.lattice(size, law)
        options = {"device": NOMINAL, "correction": "neutral", "draws": 8, **options}
        return lambda: clln.train(network, RING, epochs=epochs, pulse=25e-6, workers=1, **options)

    vgs, vds = np.linspace(0, 5, 50), np.linspace(0, 0.5, 50)
    table = clln.laws.Table(
        gate_source=vgs, drain_source=vds, current=square_law(vgs[:, None], vds, 0)
    )
    variants = {
        "linear": call("linear"),
        "ekv": call("ekv"),
        "body effect": call(clln.laws.Mosfet(body_effect=0.4, modulation=0.02)),
        "I-V table": call(table),
        "own law": call(square_law),
        "own law with `if`": call(branching),
        "own correction": call(correction=clln.corrections.Custom(function=smoothed, memory=1)),
        "fitted": call(correction="fitted"),
        "real sampler": call(correction="cds"),
        "noise control": call(correction="noise"),
        "read noise": call(device=NOMINAL.replace(read_noise=0.2)),
        "wander": call(device=NOMINAL.replace(wander=0.2)),
        "mismatch": call(device=NOMINAL.replace(threshold_spread=5e-3)),
        "gate leakage": call(device=NOMINAL.replace(gate_leakage_mean=1e-3)),
        "symmetric nudge": call(clamp=clln.clamps.Standard(symmetric=True)),
        "shuffle": call(shuffle=True),
        "trace": call(trace=True),
        "energy": call(energy=True),
    }
    for name, variant in variants.items():
        yield f"train, {2 * size**2:,} edges: {name}", variant, "plain", call()


def shapes():
    """Against the same number of steps and edges on a lattice."""

    def call(network, samples, draws, epochs):
        inputs = np.random.default_rng(0).uniform(0, 0.45, (samples, 4))
        task = clln.tasks.regression(
            inputs, inputs[:, 0], sources=range(4), outputs=[len(network.nodes) - 1]
        )
        return lambda: clln.train(network, task, draws=draws, epochs=epochs, pulse=25e-6, workers=1)

    lattice, small = clln.lattice(16), clln.lattice(4)
    plain = call(lattice, 8, 8, 500)
    yield "train: random graph", call(clln.random_network(256, 512), 8, 8, 500), "lattice", plain
    yield "train: layered", call(clln.layered([4, 21, 20, 1]), 8, 8, 500), "lattice", plain
    yield "train: 2,000 samples", call(lattice, 2000, 8, 2), "8 samples", plain
    yield "train: 1 run", call(lattice, 8, 1, 500), "8 runs", plain
    yield "train: 1,000 short runs", call(small, 8, 1000, 100), "8 long", call(small, 8, 8, 12_500)


def others():
    network = clln.lattice(32)
    result = clln.train(network, RING, draws=64, epochs=20, trace=clln.Trace(points=10))
    gates, many = result["gates"].values[0, 0], result["gates"].values[0]
    arrays = {name: values.values for name, values in result.data_vars.items()}
    clln.save(result, FOLDER / "run.h5")
    np.savez(FOLDER / "run.npz", **arrays)
    yield (
        "save",
        lambda: clln.save(result, FOLDER / f"{next(NUMBERS)}.h5"),
        "to_netcdf",
        lambda: result.to_netcdf(FOLDER / "plain.h5", engine="h5netcdf"),
    )
    yield (
        "load",
        lambda: clln.load(FOLDER / "run.h5"),
        "np.load",
        lambda: dict(np.load(FOLDER / "run.npz")),
    )
    yield (
        "gradient",
        lambda: analysis.gradient(network, RING, gates),
        "its solves",
        lambda: analysis.states(network, RING, gates),
    )
    yield (
        "spectrum",
        lambda: analysis.spectrum(network, RING, gates),
        "eigvalsh",
        lambda: np.linalg.eigvalsh(np.outer(gates, gates)),
    )
    yield (
        "solve, 64 at once",
        lambda: clln.solve(network, many, {0: 0, 500: 0.4}),
        "8 alone",
        lambda: [clln.solve(network, g, {0: 0, 500: 0.4}) for g in many[:8]],
    )
    yield (
        "plot a network",
        lambda: rendered(plot.network(network, gates).figure, "png"),
        "a line",
        lambda: rendered(plot.learning_curves(result).figure, "png"),
    )

    table = pd.DataFrame(
        np.random.default_rng(0).random((20_000, 11)).round(5), columns=list("abcdefghijk")
    )
    table.to_csv(FOLDER / "data.csv", index=False)
    keys = {"data": str(FOLDER / "data.csv"), "inputs": list("abcdefghij"), "targets": "k"}
    task = {"kind": "regression", "sources": list(range(10)), "outputs": [10], **keys}
    yield (
        "read a CSV",
        lambda: clln.Experiment(network=network, task=task),
        "pandas",
        lambda: pd.read_csv(FOLDER / "data.csv"),
    )


def start_up():
    def python(code):
        return lambda: subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

    yield (
        "clln --help",
        python("import sys, clln.cli; sys.argv[1:] = ['--help']; clln.cli.main()"),
        "import typer",
        python("import typer"),
    )
    yield (
        "first solve",
        python("import clln; clln.solve(clln.lattice(4), 2, {0: 1})"),
        "import numba, scipy",
        python("import numba, scipy.sparse.linalg"),
    )
    yield (
        "first train",
        python("import clln; clln.train(clln.lattice(4), clln.tasks.ring())"),
        "and xarray",
        python("import numba, scipy.sparse.linalg, xarray"),
    )


if __name__ == "__main__":
    print("| feature | ms | beside | ms | ratio |\n" + "|---" * 5 + "|")
    for name, ours, other, theirs in itertools.chain(
        training(4), training(32), shapes(), others(), start_up()
    ):
        if all(word in name for word in sys.argv[1:]):
            first, second = best(ours), best(theirs)
            print(
                f"| {name} | {1e3 * first:,.1f} | {other} | {1e3 * second:,.1f} |",
                f"{first / second:.1f} |",
                flush=True,
            )
