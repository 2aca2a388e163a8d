"""A ladder's error, failures and cost against the number of edges."""

from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from clln.errors import InputError, remedy_for
from clln.ladder.tables import RATES, summary
from clln.plot.canvas import Page, axes_or_new, edges_axis, tidy

# Okabe and Ito's colours. `clean` is wide and pale, because SDIL lies on top of it.
STYLES: dict[str, dict[str, Any]] = {
    "clean": {"color": "0.6", "linewidth": 4.5, "marker": "o", "markersize": 7},
    "noise": {"color": "#009E73", "linestyle": ":", "marker": "x"},
    "raw": {"color": "#D55E00", "marker": "v"},
    "static": {"color": "#E69F00", "marker": "s"},
    "sdil": {"color": "#0072B2", "marker": "o", "label": "SDIL"},
    "sdil-cds": {"color": "0.1", "linestyle": "-.", "marker": "^", "label": "SDIL, real sampler"},
    "sdil-fitted": {"color": "#CC79A7", "linestyle": "--", "marker": "D", "label": "SDIL, fitted"},
}
LABELS = {
    "final_error": "Final error (%)",
    "stable_failure": "Stable failure (%)",
    "updates_to_target": "Updates to target",
    "reads_to_target": "Reads to target",
    "time_to_target": "Learning time to target (s)",
}
_PANELS = tuple(LABELS)[:4]
_MOST_ROWS = 12


def ladder(
    result: xr.Dataset | pd.DataFrame,
    quantity: str = "final_error",
    *,
    variant: str | None = None,
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """One quantity with 95% bands, from a ladder or its summary. The first variant by default."""
    table = summary(result) if isinstance(result, xr.Dataset) else result
    variants = list(table["variant"].unique())
    if quantity not in LABELS:
        raise InputError(f"Unknown quantity {quantity!r}. {remedy_for(quantity, LABELS)}")
    if variant is not None and variant not in variants:
        raise InputError(f"Unknown variant {variant!r}. {remedy_for(variant, variants)}")
    table = table[table["variant"] == (variant or variants[0])]
    ax, sizes = axes_or_new(ax), sorted(table["edges"].unique())
    for number, (method, rows) in enumerate(table.groupby("method", sort=False)):
        style: dict[str, Any] = {
            "label": method,
            "linewidth": 1.4,
            "markersize": 3.5,
            **STYLES.get(method, {}),
        }
        value, low, high = (
            rows[quantity + end] * (100 if quantity in RATES else 1)
            for end in ("", "_low", "_high")
        )
        if len(sizes) > 1:
            ax.plot(rows["edges"], value, **style)
            ax.fill_between(rows["edges"], low, high, color=style.get("color"), alpha=0.16, lw=0)
        else:
            style.update(linestyle="none", markersize=6)
            ax.plot([number], value, **style)
            ax.vlines([number], low, high, color=style.get("color"))
    if len(sizes) > 1:
        edges_axis(ax, sizes)
    else:
        names = [str(line.get_label()) for line in ax.lines]
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set(xlabel=f"{sizes[0]:,} edges", xmargin=0.15)
    if quantity not in RATES and (table[quantity] > 0).all():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.yaxis.set_major_formatter(
            EngFormatter(sep="") if quantity != "time_to_target" else "{x:g}"
        )
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_ylabel(LABELS[quantity])
    tidy(ax)
    if legend:
        ax.legend(frameon=False)
    return ax


def ladder_figure(result: xr.Dataset | pd.DataFrame) -> Figure:
    """Error, stable failure and cost, with a row for each of the first twelve variants."""
    table = summary(result) if isinstance(result, xr.Dataset) else result
    variants = list(table["variant"].unique())[:_MOST_ROWS]
    figure = Page(11.5, 0.4 + 2.9 * len(variants))
    grid = figure.subplots(len(variants), len(_PANELS), squeeze=False, sharey="col")
    for variant, row in zip(variants, grid, strict=True):
        for quantity, ax in zip(_PANELS, row, strict=True):
            ladder(table, quantity, variant=variant, ax=ax, legend=False)
        if variants != ["default"]:
            row[0].set_title(variant, loc="left", fontweight="bold", fontsize="medium")
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    return figure
