"""All but training, beside the plainest way to do as much.

`python benchmarks/interfaces.py [PART ...]`, with the parts named in `PARTS`. Times are the best of
a few whole calls, on one core.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from scipy import stats
from scipy.sparse.linalg import spsolve
from threadpoolctl import threadpool_limits

import clln
from clln import analysis, ladder, plot
from clln.circuit.wiring import wire
from clln.engine.cases import Cases
from clln.plot.canvas import Page, rendered

RING, RANDOM, NUMBERS = clln.tasks.ring(), np.random.default_rng(0), itertools.count()
SECONDS_FOR_REPEATS = 0.2


def side_by_side(*calls):
    """In turns, so that a slow moment of the machine falls on both."""
    rounds = []
    while len(rounds) < 2 or (np.sum(rounds) < SECONDS_FOR_REPEATS and len(rounds) < 20):
        rounds.append([seconds(call) for call in calls])
    return np.min(rounds, axis=0)


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def counted(count, thing):
    return f"{count:,} {thing}{'s' * (count > 1)}"


def regression(network, samples, sources=4):
    inputs = RANDOM.uniform(0, 0.45, (samples, sources))
    return clln.tasks.regression(
        inputs, inputs[:, 0], sources=range(sources), outputs=[len(network.nodes) - 1]
    )


def networks():
    graph = nx.convert_node_labels_to_integers(nx.triangular_lattice_graph(100, 200))
    nx.set_edge_attributes(graph, dict.fromkeys(list(graph.edges)[::10], 1e3), "resistance")
    nx.set_node_attributes(graph, None, "pos")
    yield (
        "from_networkx, 30,000 edges",
        lambda: clln.Network.from_networkx(graph),
        "to_scipy_sparse_array",
        lambda: nx.to_scipy_sparse_array(graph),
    )
    yield (
        "lattice, 32,768 edges",
        lambda: clln.lattice(128),
        "grid_2d_graph",
        lambda: nx.grid_2d_graph(128, 128, periodic=True),
    )
    nx.to_pandas_edgelist(graph).to_csv("edges.csv", index=False)
    yield (
        "an edge list, 30,000 edges",
        lambda: clln.Network.load("edges.csv"),
        "from_pandas_edgelist",
        lambda: nx.from_pandas_edgelist(pd.read_csv("edges.csv"), edge_attr=True),
    )
    nx.write_graphml(nx.random_regular_graph(4, 1500, seed=0), "net.graphml")
    yield (
        "GraphML, 3,000 edges",
        lambda: clln.Network.load("net.graphml"),
        "read_graphml",
        lambda: nx.read_graphml("net.graphml"),
    )


def task_files():
    for rows, columns, kind, delimiter, mark in [
        (50, 2, "classification", ",", "."),
        (20_000, 10, "regression", ",", "."),
        (5_000, 64, "classification", ";", ","),
    ]:
        table = pd.DataFrame(RANDOM.random((rows, columns)).round(5)).add_prefix("x")
        names = list(table)
        table["y"] = table["x0"] if kind == "regression" else np.where(table["x0"] > 0.5, "a", "b")
        table.to_csv("data.csv", index=False, sep=delimiter, decimal=mark)
        Path("task.toml").write_text(
            f'network = {{ kind = "bipartite", inputs = {columns}, outputs = 1 }}\n[task]\n'
            f'kind = "{kind}"\ndata = "data.csv"\ninputs = {names}\ntargets = "y"\n'
            f"sources = {list(range(columns))}\noutputs = [{columns}]\ntest_fraction = 0.2"
        )
        yield (
            f"a task file, with {rows:,} x {columns + 1} cells of CSV",
            lambda: clln.Experiment.load("task.toml"),
            "read_csv",
            lambda d=delimiter, m=mark: pd.read_csv("data.csv", sep=d, decimal=m),
        )


def circuits():
    for name, network, samples, sources in [
        ("32 edges", clln.lattice(4), 8, 4),
        ("32 edges", clln.lattice(4), 5000, 4),
        ("random, 600 edges", clln.random_network(250, 600), 1, 4),
        ("random, 600 edges", clln.random_network(250, 600), 500, 4),
        ("bipartite, 1,300 edges", clln.bipartite(130, 10), 2000, 130),
        ("2,048 edges", clln.lattice(32), 8, 4),
    ]:
        task, gates = (
            regression(network, samples, sources),
            RANDOM.uniform(2, 4, len(network.edges)),
        )
        yield from circuit(f"{name}, {counted(samples, 'sample')}", network, task, gates)
    lattice = clln.lattice(32, "linear")
    laplacian = nx.laplacian_matrix(nx.Graph(lattice.edges.tolist())).tocsc()[1:, 1:] * 1.0
    yield (
        "solve: 2,048 edges, once, on a new network",
        lambda: clln.solve(lattice.replace(), 2, {0: 0, 500: 0.4}),
        "spsolve",
        lambda: spsolve(laplacian, np.ones(1023)),
    )


def circuit(case, network, task, gates):
    sources = dict(zip(task.sources, task.inputs.T, strict=True))
    compiled = wire(network, task.sources).circuit

    def engine():
        Cases(compiled, (len(task.inputs),), gates, None).voltages(task.inputs)

    def call(function):
        return lambda: function(network, task, gates)

    yield f"solve: {case}", lambda: clln.solve(network, gates, sources), "the engine", engine
    yield f"edge_power: {case}", lambda: call(analysis.states)().edge_power, "the engine", engine
    for function in (analysis.predict, analysis.loss, analysis.inference_energy, analysis.gradient):
        yield f"{function.__name__}: {case}", call(function), "the engine", engine
    if len(gates) == 32:
        yield (
            f"hessian: {case}",
            call(analysis.hessian),
            "32 solves",
            lambda: [engine() for _ in gates],
        )
    elif len(task.inputs) <= 8:
        square = np.cov(RANDOM.random((len(gates), 50)))
        yield (
            f"spectrum: {case}",
            call(analysis.spectrum),
            "eigvalsh",
            lambda: np.linalg.eigvalsh(square),
        )


def results():
    for network, draws in [(clln.lattice(4), 1), (clln.lattice(4), 1000), (clln.lattice(32), 3)]:
        yield from result_of(network, draws)


def result_of(network, draws):
    case = f"{len(network.edges):,} edges, {counted(draws, 'run')}"
    device = clln.Device.load("nominal").replace(threshold_spread=5e-3)
    trace = clln.Trace(points=10)
    result = clln.train(network, RING, device=device, draws=draws, epochs=20, trace=trace)
    gates = result["trace_gates"]
    yield (
        f"alignment: {case}",
        lambda: analysis.alignment(network, RING, result),
        "its solves",
        lambda: analysis.states(network, RING, gates),
    )
    yield (
        f"at_rail: {case}",
        lambda: analysis.at_rail(result),
        "xarray",
        lambda: (result["gates"] > 4.999) * 1.0 - (result["gates"] < 1.001),
    )
    yield (
        f"signal_to_bias: {case}",
        lambda: analysis.signal_to_bias(result),
        "xarray",
        lambda: abs(result["trace_signal"] / result["trace_bias"]),
    )
    if draws == 1:
        return
    run = result.isel(task=0, draw=0)
    plots = {
        "network": lambda ax: plot.network(network, run["gates"], task=RING, ax=ax),
        "learning_curves": lambda ax: plot.learning_curves(result, ax=ax),
        "gate_traces": lambda ax: plot.gate_traces(result, ax=ax),
        "edge_rates": lambda ax: plot.edge_rates(result, 3, ax=ax),
    }
    for name, draw in plots.items():
        yield f"plot.{name}: {case}", lambda draw=draw: panels(1, draw), "a line", lambda: panels(1)
    grid = RANDOM.uniform(0, 0.45, (61**2, 4))
    yield (
        f"plot.decision_map: {case}",
        lambda: panels(1, lambda ax: plot.decision_map(network, RING, run["gates"], ax=ax)),
        "a line and 3,721 solves",
        lambda: (panels(1), analysis.predict(network, RING, run["gates"], grid)),
    )
    yield (
        f"plot.animation: {case}",
        lambda: (plot.animation(network, result).to_jshtml(), plt.close()),
        "a line for each frame",
        lambda: [panels(1) for _ in result["time"]],
    )
    edge = plot.explore(network, result).children[0].children[0]
    yield (
        f"a move of explore's slider: {case}",
        lambda: setattr(edge, "value", (edge.value + 1) % 8),
        "3 lines",
        lambda: panels(3),
    )


def files():
    for size, draws in [(4, 1), (32, 16)]:
        yield from file_of(clln.train(clln.lattice(size), RING, draws=draws, epochs=20, trace=True))


def file_of(result):
    case = f"{result.nbytes / 1e6:.1f} MB"
    file = f"{next(NUMBERS)}.h5"
    clln.save(result, file)

    def to_netcdf():
        result.to_netcdf(name := f"{next(NUMBERS)}.nc", engine="h5netcdf")
        with Path(name).open("rb") as written:
            os.fsync(written)

    yield f"save: {case}", lambda: clln.save(result, f"{next(NUMBERS)}.h5"), "to_netcdf", to_netcdf
    yield f"load: {case}", lambda: clln.load(file), "load_dataset", lambda: xr.load_dataset(file)


def panels(count, draw=lambda ax: ax.plot([0, 1])):
    figure = Page(4 * count, 3.2)
    for ax in figure.subplots(1, count, squeeze=False)[0]:
        draw(ax)
    rendered(figure, "png", 90)


def ladders():
    protocol = ladder.Protocol(sizes=[4, 8], epochs=400)
    result = ladder.run(protocol, "first", workers=1)

    def trained(protocol, sizes, methods):
        for size, method in itertools.product(sizes, methods):
            settings = dict(protocol.settings(size, method, protocol.draws, 0))
            settings["correction"] = list(settings["correction"])
            clln.train(clln.lattice(size, "linear"), clln.tasks.ring_panel(), **settings, workers=1)

    yield (
        "ladder.run, 1,440 short runs",
        lambda: ladder.run(protocol, f"{next(NUMBERS)}", workers=1),
        "train",
        lambda: trained(protocol, protocol.sizes, protocol.methods),
    )
    yield (
        "ladder.run, with all 12 shards found",
        lambda: ladder.run(protocol, "first"),
        "load_dataset",
        lambda: [xr.load_dataset(file) for file in Path("first").rglob("*.h5")],
    )
    search, small = ladder.Search(parameter="sampler.offset_spread"), protocol.replace(sizes=[4])
    found = ladder.tolerance(search, small)
    tried = 1 + ladder.tolerance_table(found)["tried"].item()
    yield (
        f"ladder.tolerance, {tried} values",
        lambda: ladder.tolerance(search, small, f"{next(NUMBERS)}", workers=1),
        "train",
        lambda: trained(small, [4], tried * ["sdil-cds"]),
    )

    def bootstrap(values):
        stats.bootstrap([values], np.mean, n_resamples=2000, method="percentile", axis=-1)

    swept = xr.concat([result.assign_coords(variant=[f"v{n}"]) for n in range(20)], "variant")
    for table, quantities in [(ladder.summary, 6), (ladder.comparisons, 5)]:
        values = RANDOM.random((quantities, 20 * 12, 40))
        yield (
            f"ladder.{table.__name__}, 240 cells",
            lambda table=table: table(swept),
            "scipy's bootstrap",
            lambda values=values: [bootstrap(quantity) for quantity in values],
        )
    for name, figure, count in [
        ("ladder_figure", lambda: plot.ladder_figure(result), 4),
        ("tolerance_figure", lambda: plot.tolerance_figure(found), 2),
    ]:
        yield (
            f"plot.{name}",
            lambda figure=figure: rendered(figure(), "png", 90),
            f"{count} lines",
            lambda count=count: panels(count),
        )


def processes():
    def python(*arguments):
        command = [sys.executable, *arguments]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    def beside(libraries):
        return f"import {libraries}", python("-c", f"import {libraries}")

    clln.save(clln.train(clln.lattice(4), RING), "report/ring.h5")
    solve = "import clln; clln.solve(clln.lattice(4), 2, {0: 1})"
    train = "import clln; clln.train(clln.lattice(4), clln.tasks.ring())"
    yield "clln --help", python("-m", "clln", "--help"), *beside("typer")
    yield "first solve", python("-c", solve), *beside("numba, scipy.sparse")
    yield "first train", python("-c", train), *beside("numba, scipy.sparse, xarray")
    drawing = beside("numba, scipy.sparse, xarray, matplotlib.figure")
    yield "clln train ring", python("-m", "clln", "train", "ring"), *drawing
    brief = "-m", "clln", "ladder", "--sizes=4", "--epochs=1", "--out"
    yield "clln ladder, one epoch", lambda: python(*brief, f"{next(NUMBERS)}")(), *drawing
    yield (
        "clln report",
        python("-m", "clln", "report", "report"),
        *beside("xarray, matplotlib.figure"),
    )


def notebook():
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()

    def cell(code):
        def run():
            reply = client.execute_interactive(code, output_hook=lambda message: None)
            assert reply["content"]["status"] == "ok", reply

        return run

    try:
        cell("import clln, matplotlib.pyplot as plt, pandas as pd")()
        cell("task = clln.tasks.ring(); small = clln.train(clln.lattice(4), task)")()
        line = "a line", cell("plt.plot([0, 1]);")
        for code in ("lattice(32)", "random_network(250, 600)", "random_network(900, 2400)"):
            yield f"Jupyter shows {code}", cell(f"clln.{code}"), *line
        yield "Jupyter shows a task", cell("task"), "a DataFrame", cell("pd.DataFrame(task.inputs)")
        yield "Jupyter shows learning curves", cell("clln.plot.learning_curves(small);"), *line
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


PARTS = {
    part.__name__: part
    for part in (networks, task_files, circuits, results, files, ladders, processes, notebook)
}

if __name__ == "__main__":
    print("| call | ms | beside | ms | ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            for name, ours, other, theirs in PARTS[part]():
                first, second = side_by_side(ours, theirs)
                print(
                    f"| {name} | {1e3 * first:,.1f} | {other} | {1e3 * second:,.1f} |",
                    f"{first / second:.1f} |",
                    flush=True,
                )
