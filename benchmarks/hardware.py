"""The ngspice and board features beside the least that each could take.

Usage: python benchmarks/hardware.py [WORD] [--recordings FOLDER]

Times are CPU seconds on one core, child processes included. Short calls keep their best of three.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import matio
import networkx as nx
import numpy as np
import pandas as pd

import clln
from clln import board, spice
from clln.board import findings
from clln.engine.group import Group
from clln.plot.board import comparison_figure
from clln.plot.canvas import Page, rendered
from clln.plot.spice import spice_figure

RING = clln.tasks.ring(0.3, 2)


def spent(call):
    """Seconds in this process, and in its children."""

    def now():
        users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return np.array([sum(resource.getrusage(user)[:2]) for user in users])

    before = now()
    call()
    return now() - before


def best(call):
    first = spent(call).sum()
    return min([first, *(spent(call).sum() for _ in range(2 * int(first < 0.7)))])


def command(*arguments, folder):
    words = [sys.executable, *map(str, arguments)]
    return best(lambda: subprocess.run(words, cwd=folder, check=True, capture_output=True))


def twin_steps(steps, pulse, draws=1, network=None, task=RING):
    """Seconds that `train` takes for so many steps on the twin, from a shorter run."""
    options = {"device": "twin", "clamp": "pull", "pulse": pulse, "draws": draws, "workers": 1}
    epochs = min(steps, 60_000 if network is None else 6_000) // len(task.inputs)
    seconds = best(lambda: clln.train(network or clln.lattice(4), task, epochs=epochs, **options))
    return seconds * steps / (epochs * len(task.inputs))


def plain_figure(figure):
    """Matplotlib alone, with the same points on as many default axes."""
    page = Page(*figure.get_size_inches())
    grid = figure.axes[0].get_gridspec()
    for ours, theirs in zip(page.subplots(grid.nrows, grid.ncols).flat, figure.axes, strict=True):
        for line in theirs.lines:
            ours.plot(*line.get_data(), marker=line.get_marker(), linestyle=line.get_linestyle())
    return lambda: rendered(page, "png")


def drawing(name, draw):
    return name, best(lambda: rendered(draw(), "png")), "Matplotlib", best(plain_figure(draw()))


def netlists(folder, recordings):
    for name, build in {
        "32 edges": lambda: clln.lattice(4),
        "irregular, 30,000 edges": lambda: clln.random_network(8000, 30_000),
        "bipartite, 30,000 edges": lambda: clln.bipartite(300, 100),
    }.items():
        networks, sources = [build() for _ in range(4)], {0: 0.4, 9: 0.0}
        graph = nx.Graph([(a, b, {"gate": 2.33}) for a, b in networks[0].edges.tolist()])
        ours = best(lambda: spice.export(networks.pop(), 2.33, sources))  # noqa: B023
        theirs = best(lambda: "\n".join(nx.generate_edgelist(graph)))  # noqa: B023
        yield f"`spice.export`, {name}", ours, "NetworkX's edge list", theirs
    network = clln.random_network(200, 600)
    own, children = spent(lambda: spice.operating_point(network, 2.33, {0: 0.4, 9: 0.0}))
    yield "`spice.operating_point`, irregular, 600 edges", own + children, "ngspice", children


def samplers(folder, recordings):
    design, reports = spice.Design.load("autozero"), []
    spice.extract(design)
    own, children = spent(lambda: spice.extract(design))
    yield "`spice.extract`", own + children, "ngspice", children
    own, children = spent(lambda: reports.append(spice.verify({"autozero": design}, workers=1)))
    yield "`spice.verify`, `autozero`", own + children, "ngspice", children
    yield drawing("its figure", lambda: spice_figure(reports[0]))


def traces(folder, recordings):
    """A made-up lab's recording of an irregular network, which the twin was not fitted to."""
    network, task = clln.random_network(60, 120), clln.tasks.allostery({0: 0.4, 9: 0.0}, {5: 0.3})
    epochs, pulse = np.arange(0, 100_001, 100), 25e-6
    trace = clln.Trace(at=epochs, keep=["gates", "voltages"])
    run = clln.train(network, task, epochs=epochs[-1], pulse=pulse, trace=trace).squeeze()
    run["trace_gates"].to_pandas().add_prefix("gate_").to_csv(folder / "gates.csv")
    nodes = run["trace_voltages"].to_pandas().add_prefix("node_")
    nodes.assign(sample=0).to_csv(folder / "nodes.csv")
    pd.DataFrame(network.edges, columns=["source", "target"]).to_csv(
        folder / "edges.csv", index=False
    )
    (file := folder / "run.toml").write_text(
        f'gates = "gates.csv"\nnodes = "nodes.csv"\npulse = {pulse}\n'
        '[network]\nfile = "edges.csv"\n'
        '[task]\nkind = "allostery"\nsources = { 0 = 0.4, 9 = 0.0 }\ntargets = { 5 = 0.3 }\n'
    )
    bare = best(lambda: [pd.read_csv(folder / f"{name}.csv") for name in ("gates", "nodes")])
    yield "`board.read`, CSV, 180,000 numbers", best(lambda: board.read(file)), "pandas", bare
    recording, name = board.read(file), "irregular, 120 edges, 1,001 snapshots"
    trained = best(lambda: clln.train(network, task, epochs=epochs[-1], pulse=pulse))
    yield f"`board.validate`, {name}", best(lambda: board.validate(recording)), "`train`", trained
    comparison = board.validate(recording)
    yield drawing("its figure", lambda: comparison_figure(comparison))


def published(folder, recordings):
    if recordings is None:
        return
    files = sorted((recordings / "ring").glob("*.mat"))
    bare = best(lambda: [matio.load_from_mat(str(file)) for file in files])
    yield "`board.read`, ten `.mat` files", best(lambda: board.read_all(files)), "mat-io", bare
    ring, comparisons = board.read_all(files)[0], []
    steps = ring[1].protocol.steps.sum()
    ours = best(lambda: comparisons.append(board.validate(ring[1])))
    yield f"`board.validate`, {steps:,} pulses", ours, "`train`", twin_steps(steps, 25e-6)
    yield drawing("its figure", lambda: comparison_figure(comparisons[0]))

    teach, taught = Group.teach, []

    def counting(group, steps, teacher):
        taught.append(len(steps))
        teach(group, steps, teacher)

    with mock.patch.object(Group, "teach", counting):
        ours = best(lambda: board.fit(ring[2:4], workers=1))
    engine = twin_steps(sum(taught), 4e-4, draws=8)
    yield "`board.fit`, two recordings", ours, "`train`, as many steps", engine

    pair, sweeps = clln.Experiment.load("two-edge"), []
    ours = best(lambda: sweeps.append(findings.two_edge_sweep(recordings / "two-edge")))
    device, table = sweeps[0]
    once = best(lambda: pair.train(device=device, epochs=round(6 / pair.task.period), pulse=5e-5))
    yield "`board findings`, two edges", ours, "`train`, as many steps", len(table) * once


def commands(folder, recordings):
    solving = "import clln; clln.solve(clln.lattice(4), 2.33, {0: 1})"
    yield (
        "`clln spice export xor`",
        command("-m", "clln", "spice", "export", "xor", folder=folder),
        "a first `solve`",
        command("-c", solving, folder=folder),
    )
    if recordings:
        file = min((recordings / "ring").glob("*.mat"))
        yield (
            "`clln board validate`, 120,260 pulses",
            command("-m", "clln", "board", "validate", file, folder=folder),
            "`clln train ring`",
            command("-m", "clln", "train", "ring", folder=folder),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="part of a section's name")
    parser.add_argument("--recordings", type=Path, default=os.environ.get("CLLN_RECORDINGS"))
    arguments = parser.parse_args()
    recordings = arguments.recordings and arguments.recordings.resolve()
    clln.train(clln.lattice(4), RING, epochs=1)  # loads the engine
    print("| feature | ms | beside | its ms | ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for section in (netlists, samplers, traces, published, commands):
            rows = section(Path(folder), recordings) if arguments.word in section.__name__ else ()
            for name, ours, other, theirs in rows:
                times = f"{1e3 * ours:,.1f} | {other} | {1e3 * theirs:,.1f}"
                print(f"| {name} | {times} | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
