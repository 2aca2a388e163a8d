"""The result of a tolerance search."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clln.ladder.limits import search_of, tolerance_table, yield_curves
from clln.plot.canvas import Page, axes_or_new, edges_axis, tidy
from clln.statistics import intervals


def tolerance(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The limit at each size with its 95% interval. A triangle points past the values searched."""
    ax, table, search = axes_or_new(ax), tolerance_table(result), search_of(result)
    ends = sorted([search.best, search.worst])
    limit, low, high = (table[column].clip(*ends) for column in ("limit", "low", "high"))
    within = table["limit"] == limit
    ax.plot(table["edges"], limit.where(within), "o-", color="#0072B2")
    ax.vlines(table["edges"], low, high, color="#0072B2")
    for beyond, marker in [(table["limit"] > limit, "^"), (table["limit"] < limit, "v")]:
        ax.plot(table["edges"][beyond], limit[beyond], marker, color="#0072B2", fillstyle="none")
    edges_axis(ax, table["edges"].tolist())
    ax.set(yscale="log", ylabel=f"{search.parameter} at {search.target:.0%} yield (SI units)")
    tidy(ax)
    return ax


def yields(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The yield at each value tried, with its 95% band."""
    ax, search, curves = axes_or_new(ax), search_of(result), yield_curves(result)
    colours = colormaps["viridis"](np.linspace(0.85, 0, len(curves)))
    for (edges, (values, resampled)), colour in zip(curves.items(), colours, strict=True):
        mean, low, high = 100 * intervals(resampled).T
        ax.plot(values, mean, ".-", color=colour, label=f"{edges:,} edges")
        ax.fill_between(values, low, high, color=colour, alpha=0.12, lw=0)
    ax.axhline(100 * search.target, color="0.3", linestyle=":")
    ax.set(
        xscale="log",
        xlabel=f"{search.parameter} (SI units)",
        ylabel=f"Yield of {search.method} (%)",
    )
    ax.legend(frameon=False)
    tidy(ax)
    return ax


def tolerance_figure(result: xr.Dataset) -> Figure:
    figure = Page(9.5, 4.2)
    left, right = figure.subplots(1, 2)
    yields(result, ax=left)
    tolerance(result, ax=right)
    return figure
