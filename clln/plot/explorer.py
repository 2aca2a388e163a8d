"""Moving through a trace in time."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import patheffects
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from clln.circuit.network import Network
from clln.errors import InputError
from clln.learning.stored import check_network, one_run, traced
from clln.plot.canvas import Page, axes_or_new, rendered
from clln.plot.circuit import network
from clln.plot.training import edge_rates, gate_traces
from clln.tasks.task import Task


def _frame(
    net: Network, run: xr.Dataset, quantity: str, index: int, task: Task | None, ax: Axes
) -> None:
    check_network(run, net)
    values = traced(run, quantity)
    network(net, values[index], task=task, limits=(float(values.min()), float(values.max())), ax=ax)
    ax.set_title(_title(run, index))


def _title(run: xr.Dataset, index: int) -> str:
    error = f", error {float(run['trace_error'][index]):.0%}" if "trace_error" in run else ""
    return f"Epoch {float(run['trace_epoch'][index]):,.6g}{error}"


def animation(
    net: Network,
    result: xr.Dataset,
    quantity: str = "gates",
    *,
    task: Task | None = None,
    ax: Axes | None = None,
) -> FuncAnimation:
    """A frame for each traced time. `.save("training.gif")` or `.to_jshtml()` plays it."""
    run, ours, ax = one_run(result), ax is None, axes_or_new(ax, (5.2, 4.2))
    first = len(ax.collections)
    _frame(net, run, quantity, 0, task, ax)
    values = traced(run, quantity).values[:, net.drawing.owners]
    if ours and isinstance(figure := ax.figure, Figure):  # lay it out once, and not for each frame
        figure.draw_without_rendering()
        figure.set_layout_engine(None)

    def draw(index: int) -> Any:
        ax.collections[first].set_array(values[index])
        ax.set_title(_title(run, index))

    return FuncAnimation(ax.figure, draw, len(values), interval=120)  # type: ignore[arg-type]


def edge_view(
    net: Network, result: xr.Dataset, edge: int, time: int = -1, *, task: Task | None = None
) -> Figure:
    """One edge at one traced time, given by its index: where it is, its gate, and its rates."""
    run = one_run(result)
    if time not in range(-(times := len(traced(run, "gates"))), times):
        raise InputError(f"time = {time!r} is not a snapshot's index. Give 0 to {times - 1}.")
    figure = Page(11, 3.2)
    where, gates, rates = figure.subplots(1, 3)
    gate_traces(run, [edge], ax=gates)
    edge_rates(run, edge, ax=rates)
    _frame(net, run, "gates", time, task, where)
    segments = list(net.drawing.segments[net.drawing.owners == edge])
    outline = [patheffects.Stroke(linewidth=10, foreground="#D55E00")]
    where.add_collection(LineCollection(segments, path_effects=outline, zorder=0))
    for ax in (gates, rates):
        ax.axvline(float(run["trace_epoch"][time]), color="0.5", linewidth=0.8)
    return figure


def explore(net: Network, result: xr.Dataset, *, task: Task | None = None) -> Any:
    """`edge_view` in Jupyter, with sliders for the edge and the time."""
    try:
        import ipywidgets
    except ImportError:
        raise InputError(
            "The sliders need ipywidgets. In the clone: pip install '.[notebooks]'"
        ) from None
    run = one_run(result)
    gates = traced(run, "gates").values

    def slider(name: str, value: int, count: int) -> Any:
        return ipywidgets.IntSlider(value, 0, count - 1, description=name, continuous_update=False)

    edge = slider("edge", int(np.nanargmax(np.ptp(gates, axis=0))), gates.shape[1])
    time, picture = slider("time", len(gates) - 1, len(gates)), ipywidgets.Image(format="png")

    def draw(change: Any = None) -> None:
        picture.value = rendered(edge_view(net, run, edge.value, time.value, task=task), "png", 90)

    edge.observe(draw, "value")
    time.observe(draw, "value")
    draw()
    return ipywidgets.VBox([ipywidgets.HBox([edge, time]), picture])
