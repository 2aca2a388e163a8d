"""A physical board beside its simulation. Dots are measured, and lines are simulated."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clln.board.validation import Comparison
from clln.plot.canvas import Page, axes_or_new, tidy
from clln.spec import FloatArray

_LEGEND = "dots: measured; lines: simulated"


def node_misses(comparison: Comparison, ax: Axes | None = None) -> Axes:
    ax, measured = axes_or_new(ax), comparison.recording.states.free
    ax.plot(
        1e3 * measured.ravel(), 1e3 * (comparison.nodes - measured).ravel(), ".", ms=1.5, alpha=0.3
    )
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.set_yscale("symlog", linthresh=2)
    ax.set(xlabel="Measured node voltage (mV)", ylabel="Predicted less measured (mV)")
    tidy(ax)
    return ax


def replayed(comparison: Comparison, quantity: str = "gates", ax: Axes | None = None) -> Axes:
    """The "gates", or each sample's "outputs", against learning time."""
    ax, times = axes_or_new(ax), comparison.recording.protocol.times
    scale, label = {"gates": (1, "Gate (V)"), "outputs": (1e3, "Output (mV)")}[quantity]
    for run, style in ((comparison.replay, "-"), (comparison.recording, ".")):
        ax.set_prop_cycle(None)
        values = scale * getattr(run, quantity).reshape(len(times), -1)
        ax.plot(times, values, style, linewidth=0.7, markersize=3)
    ax.set_xscale("symlog", linthresh=min(0.1, max(times[-1], 1e-9)))
    ax.set(xlabel="Learning time (s)", ylabel=label, xlim=(0, None))
    tidy(ax)
    return ax


def comparison_figure(comparison: Comparison) -> Figure:
    figure = Page(13, 4)
    nodes, gates, outputs = figure.subplots(1, 3)
    node_misses(comparison, nodes)
    replayed(comparison, "gates", gates)
    replayed(comparison, "outputs", outputs)
    figure.suptitle(f"{comparison.recording.file.name} ({_LEGEND})", parse_math=False)
    return figure


def beside(
    table: pd.DataFrame, x: str, quantity: str, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """The columns `measured_{quantity}` and `simulated_{quantity}`."""
    ax = axes_or_new(ax)
    for name, rows in table.groupby(by) if by else [(None, table)]:
        (line,) = ax.plot(rows[x], rows[f"simulated_{quantity}"], label=name)
        ax.plot(rows[x], rows[f"measured_{quantity}"], "o", color=line.get_color(), markersize=4)
    if by:
        ax.legend(frameon=False)
    tidy(ax)
    return ax


def findings_figure(
    tables: Mapping[str, pd.DataFrame], cycles: Mapping[float, tuple[FloatArray, FloatArray]]
) -> Figure:
    figure = Page(15, 7.5)
    axes = figure.subplots(2, 4)
    for period, (measured, simulated) in cycles.items():
        (line,) = axes[0, 0].plot(*simulated.T, label=f"{period:g} s")
        axes[0, 0].plot(*measured.T, ".", color=line.get_color(), markersize=3)
    axes[0, 0].set(title="Two edges: limit cycles", xlabel="G₋ (V)", ylabel="G₊ (V)")
    axes[0, 0].legend(frameon=False, title="Period")
    tidy(axes[0, 0])
    beside(tables["ring"], "radius", "error", "clamp", axes[1, 0])
    axes[1, 0].set(title="Ring", xlabel="Radius", ylabel="Share of wrong samples")
    switching = tables["switching"]
    regression = switching["goal"] == "regression"
    for (top, bottom), title, table, error in [
        (axes[:, 1], "Two edges", tables["two_edge"], "Mean squared error (V²)"),
        (axes[:, 2], "32 edges: regression", switching[regression], "Mean squared error (V²)"),
        (axes[:, 3], "32 edges: classification", switching[~regression], "Share of wrong samples"),
    ]:
        beside(table, "period", "span", ax=top).set(title=title, ylabel="Squared span (V²)")
        beside(table, "period", "error", ax=bottom).set(xlabel="Period (s)", ylabel=error)
        top.loglog()
        bottom.set(xscale="log", yscale="log" if "V²" in error else "linear")
    figure.suptitle(_LEGEND.capitalize())
    return figure


def samplers_figure(table: pd.DataFrame) -> Figure:
    """Of `clln.board.findings.with_samplers`."""
    figure = Page(9, 3.6)
    clamps = table.groupby("clamp", sort=False)
    axes = np.atleast_1d(figure.subplots(1, len(clamps), sharey=True))
    for ax, (clamp, runs) in zip(axes, clamps, strict=True):
        for (method, rows), marker in zip(
            runs.groupby("method", sort=False), "osv^xD<>+" * 9, strict=False
        ):
            ax.plot(rows["radius"], 100 * rows["final_error"], marker=marker, label=method)
        ax.set(title=clamp, xlabel="Ring radius")
        tidy(ax)
    axes[0].set_ylabel("Final error (%)")
    axes[-1].legend(frameon=False)
    return figure
