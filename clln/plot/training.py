"""How training went."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from clln.errors import InputError, remedy_for
from clln.learning.stored import as_runs, one_run, traced
from clln.plot.canvas import Page, axes_or_new, tidy
from clln.spec import FloatArray
from clln.store import configuration_of

_CURVES = {"error": ("Error (%)", 100.0), "loss": ("Loss (mV²)", 1e6)}
_RATES = {
    "signal": ("clean signal", "0.3", "-"),
    "bias": ("bias", "#D55E00", "-"),
    "residual": ("residual", "#0072B2", "--"),
}
_MOST_LINES = 200
_NO_LOSS = 0.01  # mV²


def _epoch_axis(ax: Axes, epochs: FloatArray) -> None:
    """Logarithmic where the points are."""
    if len(epochs) > 3 and np.median(epochs) - epochs[0] < 0.4 * np.ptp(epochs) and epochs[0] == 0:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlabel="Epoch", xmargin=0)
    tidy(ax)


def learning_curves(
    results: xr.Dataset | Mapping[str, xr.Dataset],
    quantity: str = "error",
    *,
    ax: Axes | None = None,
) -> Axes:
    """The mean over runs, and a band from the 10th to the 90th percentile. Name several results to
    compare them."""
    if quantity not in _CURVES:
        raise InputError(f"Unknown quantity {quantity!r}. {remedy_for(quantity, _CURVES)}")
    ax, (label, scale) = axes_or_new(ax), _CURVES[quantity]
    named = {"": results} if isinstance(results, xr.Dataset) else results
    if not isinstance(named, Mapping):
        raise InputError('Give one result, or a dict of them such as {"raw": first}.')
    for name, result in named.items():
        runs = as_runs(result)
        epochs, curves = (
            runs["epoch"].values,
            scale * runs[quantity].values[runs["failed"].values == 0],
        )
        if len(curves):
            # The last point is judged at rest, and the others while the gates move: keep it apart.
            mean, band = curves.mean(axis=0), np.percentile(curves[:, :-1], [10, 90], axis=0)
            (line,) = ax.plot(epochs[:-1], mean[:-1], label=name)
            ax.plot(epochs[-1], mean[-1], "o", color=line.get_color(), markersize=4, clip_on=False)
            ax.fill_between(epochs[:-1], *band, color=line.get_color(), alpha=0.18, lw=0)
        _epoch_axis(ax, epochs)
    if quantity == "loss" and ax.dataLim.y0 > _NO_LOSS:
        ax.set_yscale("log")
    elif quantity == "loss":
        ax.set_yscale("symlog", linthresh=_NO_LOSS, linscale=0.4)
        ax.set_ylim(bottom=0)
    ax.set_ylabel(label)
    if any(named):
        ax.legend(frameon=False)
    return ax


def gate_traces(
    result: xr.Dataset, edges: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Gates against time: the chosen `edges` in colour, over up to 200 of the others."""
    run, ax = one_run(result), axes_or_new(ax)
    gates, epochs = traced(run, "gates").values, run["trace_epoch"].values
    some = gates[:, :: -(-gates.shape[1] // _MOST_LINES)]
    paths = list(np.stack(np.broadcast_arrays(epochs, some.T), axis=-1))
    colour = "#0072B2" if edges is None else "0.8"
    ax.add_collection(LineCollection(paths, colors=colour, linewidths=0.7, alpha=0.6))
    ax.autoscale_view()
    if edges is not None:
        for edge in _edges(edges, gates.shape[1]):
            ax.plot(epochs, gates[:, edge], linewidth=2, label=f"edge {edge}")
        ax.legend(frameon=False)
    device = configuration_of(run)["device"]
    for rail in (device["lowest_gate"], device["highest_gate"]):
        if (abs(gates - rail) < 0.05).any():
            ax.axhline(rail, color="0.3", linestyle=":", linewidth=0.8)
    _epoch_axis(ax, epochs)
    ax.set_ylabel("Gate (V)")
    return ax


def edge_rates(result: xr.Dataset, edge: int, *, ax: Axes | None = None) -> Axes:
    """Why an edge moves: its clean signal, its bias, and what the correction leaves of that."""
    run, ax = one_run(result), axes_or_new(ax)
    _edges([edge], run.sizes["edge"])
    for name, (label, colour, style) in _RATES.items():
        ax.plot(run["trace_epoch"], traced(run, name)[:, edge], style, color=colour, label=label)
    _epoch_axis(ax, run["trace_epoch"].values)
    ax.set_ylabel(f"Rate of edge {edge} (V/s)")
    ax.legend(frameon=False)
    return ax


def limit_cycle(
    result: xr.Dataset,
    edges: Sequence[int] | None = None,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The path of two gates over a schedule's last cycle, with dots at the switches.

    By default they are the two that move most. Train with a trace to see the path between them.
    """
    run = one_run(result)
    if "switch_gates" not in run:
        raise InputError("The result is not of a schedule. Train on clln.tasks.alternate(...).")
    switches = run["switch_gates"].values
    if edges is None:
        edges = np.sort(np.argsort(-np.nan_to_num(np.ptp(switches, axis=0), nan=-1))[:2]).tolist()
    pair = _edges(edges, switches.shape[1])
    if len(pair) != 2:
        raise InputError(f"A limit cycle is drawn over two edges, not {len(pair)}.")
    path = np.vstack([switches[-1], switches])
    if "trace_gates" in run:
        last = run["trace_gates"].values[run["trace_epoch"].values >= run["epoch"].values[-1] - 1]
        path = last if len(last) > len(path) else path
    ax = axes_or_new(ax)
    (line,) = ax.plot(*path[:, pair].T, label=label)
    ax.plot(*switches[:, pair].T, "o", color=line.get_color(), markersize=4)
    ax.set(xlabel=f"Gate of edge {pair[0]} (V)", ylabel=f"Gate of edge {pair[1]} (V)")
    ax.ticklabel_format(useOffset=False)
    tidy(ax)
    if label:
        ax.legend(frameon=False)
    return ax


def training_figure(result: xr.Dataset) -> Figure:
    """The learning curves, and the gates and limit cycle where the result has them."""
    panels = [learning_curves, lambda result, ax: learning_curves(result, "loss", ax=ax)]
    if "trace_gates" in result:
        panels.append(gate_traces)
    if "switch_gates" in result and result.sizes.get("edge", 1) > 1:
        panels.append(limit_cycle)
    figure = Page(3.6 * len(panels), 3.1)
    for panel, ax in zip(panels, figure.subplots(1, len(panels)), strict=True):
        panel(result, ax=ax)  # type: ignore[operator]
    return figure


def _edges(edges: Sequence[int], count: int) -> list[int]:
    edges = np.atleast_1d(edges).tolist()
    if strays := [edge for edge in edges if edge not in range(count)]:
        raise InputError(f"There is no edge {strays[0]!r}. Give one from 0 to {count - 1}.")
    return list(edges)
