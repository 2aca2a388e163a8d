"""A sampler's waveforms, and the engine beside ngspice."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clln.plot.canvas import Page, axes_or_new, tidy

if TYPE_CHECKING:
    from clln.spice.bench import Response
    from clln.spice.closed_loop import Trajectories
    from clln.spice.verification import DesignReport, Report

_BLUE, _ORANGE = "#0072B2", "#D55E00"
_EDGE_COLOURS = (_BLUE, _ORANGE, "#009E73", "#CC79A7")
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small", "loc": "lower left"}


def waveform(response: "Response", *, ax: Axes | None = None) -> Axes:
    """The multiplier's output, and the sampler's over its gain. Sample phases are shaded."""
    ax, vectors = axes_or_new(ax), response.vectors
    time, wanted = 1e6 * vectors["time"], response.waveform.reading - response.waveform.neutral
    shading = {"color": "0.93", "linewidth": 0, "transform": ax.get_xaxis_transform()}
    ax.fill_between(time, 0, 1, where=vectors["v(sample)"] > 0, **shading)  # type: ignore[arg-type]
    ax.plot(time, 1e3 * vectors["v(input)"], color="0.45", linewidth=1, label="input")
    ax.plot(time, 1e3 * response.output, color=_BLUE, linewidth=1, label="output")
    ax.plot(1e6 * response.waveform.middles, 1e3 * wanted, "x", color=_ORANGE, label="ideal")
    reach = 1.5e3 * max(abs(vectors["v(input)"]).max(), abs(wanted).max(), 1e-3)
    ax.set(xlabel="Time (µs)", ylabel="Voltage (mV)", xmargin=0, ylim=(-reach, reach))
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small", columnspacing=1)
    tidy(ax)
    return ax


def residuals(report: "DesignReport", *, ax: Axes | None = None) -> Axes:
    """Every update of every case, on waveforms that no extraction saw."""
    ax = axes_or_new(ax)
    measured = 1e6 * np.ravel([each.residual for each in report.measurements])
    predicted = 1e6 * np.ravel([each.predicted for each in report.measurements])
    ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
    ax.plot(measured, predicted, ".", color=_BLUE, markersize=4)
    ax.set(xlabel="Residual in ngspice (µV)", ylabel="Residual in the model (µV)")
    tidy(ax)
    return ax


def trajectories(loop: "Trajectories", *, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    ax.set_prop_cycle(color=_EDGE_COLOURS)
    lines = ax.plot(loop.engine, linewidth=1.2)
    rings = ax.plot(loop.ngspice, "o", markersize=4, markerfacecolor="none")
    ax.legend([lines[0], rings[0]], ["engine", "ngspice"], **_LEGEND)
    ax.set(xlabel="Epoch", ylabel="Gate (V)")
    ax.locator_params(axis="x", integer=True)
    tidy(ax)
    return ax


def spice_figure(report: "Report") -> Figure:
    """A row for each design. Grey lines are the gates with no sampler."""
    figure = Page(11.5, 3.1 * len(report.designs))
    grid = figure.subplots(len(report.designs), 3, squeeze=False, width_ratios=(1.6, 1, 1))
    for design, (first, second, third) in zip(report.designs, grid, strict=True):
        waveform(design.measurements[0].response, ax=first)
        first.set_title(design.name, loc="left", fontweight="bold", parse_math=False)
        residuals(design, ax=second)
        grey = third.plot(report.uncorrected.ngspice, color="0.75", linewidth=1, linestyle=":")
        trajectories(design.loop, ax=third)
        handles = [third.lines[len(grey)], third.lines[-len(grey)], grey[0]]
        third.legend(handles, ["engine", "ngspice", "no sampler"], **_LEGEND)
    return figure
