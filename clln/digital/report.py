"""A study's table and figure."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from clln.digital.channel import Counts
from clln.digital.formats import CLASSES
from clln.plot.canvas import Page, tidy
from clln.spec import FloatArray
from clln.store import configuration_of

_COLOURS = {
    "bp": "black",
    "fa": "#8C564B",
    "dfa": "#7F7F00",
    "clean": "0.6",
    "noise": "#009E73",
    "raw": "#D55E00",
    "norm-matched": "#56B4E9",
    "static": "#E69F00",
    "sdil": "#0072B2",
    "sdil-fitted": "#CC79A7",
    "task-fitted": "#6A3D9A",
}
_DASHES = {"curved": "--", "crosstalk": "-.", "task-only": ":"}


def _scored(result: xr.Dataset, accuracy: xr.DataArray) -> xr.DataArray:
    """Leaving diverged runs out would flatter their arm, so they count as chance."""
    return accuracy.where(~result["diverged"], 1 / CLASSES)


def _margin(values: FloatArray) -> FloatArray:
    """Half of Student's 95% interval on each row's mean. A bootstrap of three seeds would give
    only their range, which holds the mean three times in four."""
    if (count := values.shape[1]) == 1:
        return np.full(len(values), np.nan)
    return stdtrit(count - 1, 0.975) * values.std(1, ddof=1) / np.sqrt(count)


def summary(result: xr.Dataset) -> pd.DataFrame:
    """A row for each arm, with means over seeds. Accuracies are fractions, and a diverged run
    counts as chance. The difference from `clean` is paired by seed, with a 95% interval."""
    last, arms = result.isel(epoch=-1), result["arm"].values.tolist()
    test = _scored(result, last["test_accuracy"]).values
    clean = test[arms.index("clean")] if "clean" in arms else np.nan
    gap, margin = (test - clean).mean(1), _margin(test - clean)
    alive = ~result["diverged"]
    columns: dict[str, Any] = {
        "arm": arms,
        "runs": result.sizes["seed"],
        "diverged": result["diverged"].sum("seed"),
        "rate": result["rate"].isel(seed=0),
        "validation_accuracy": _scored(result, last["validation_accuracy"]).mean("seed"),
        "test_accuracy": test.mean(1),
        "test_lowest": test.min(1),
        "test_highest": test.max(1),
        "minus_clean": gap,
        "minus_clean_low": gap - margin,
        "minus_clean_high": gap + margin,
    }
    for name in ("seconds", *(field.name for field in dataclasses.fields(Counts))):
        columns[name] = result[name].mean("seed")
    for layer in result["layer"].values:
        columns[f"alignment_{layer}"] = last["alignment"].sel(layer=layer).where(alive).mean("seed")
    return pd.DataFrame(columns)


def figure(result: xr.Dataset) -> Figure:
    """Each seed's test accuracy, the validation curves, and the last alignment by layer."""
    arms, protocol = result["arm"].values.tolist(), configuration_of(result)
    drawing = Page(12, max(3.4, 1.2 + 0.22 * len(arms)))
    final, curves, cosines = drawing.subplots(1, 3)
    test = 100 * _scored(result, result["test_accuracy"])
    for row, arm in enumerate(arms):
        name, _, bias = arm.partition("+")
        style: dict[str, Any] = {"color": _COLOURS[name], "marker": "o", "markersize": 2.5}
        style |= {"linestyle": _DASHES.get(bias, "-"), "linewidth": 4 if arm == "clean" else 1.2}
        runs, scores = result.sel(arm=arm), test.sel(arm=arm)
        final.barh(row, scores.mean(), color=style["color"], alpha=0.35, height=0.7)
        final.plot(scores, np.full(len(scores), row), "|", color=style["color"])
        lost = int(runs["diverged"].sum())
        note = f"{lost} of {len(scores)} diverged" if lost else f"{float(scores.mean()):.1f}"
        final.annotate(
            note, (float(scores.max()), row), (5, 0), textcoords="offset points", va="center"
        )
        if lost < len(scores):
            alive = runs.isel(seed=~runs["diverged"].values).mean("seed")
            curves.plot(alive["epoch"], 100 * alive["validation_accuracy"], label=arm, **style)
            cosines.plot(alive["layer"], alive["alignment"].isel(epoch=-1), **style)
    final.set_yticks(range(len(arms)), arms)
    final.set(xlabel="Test accuracy (%)", xlim=(0, 114), ylim=(len(arms) - 0.4, -0.6))
    final.spines[["top", "right"]].set_visible(False)
    final.set_title(f"{protocol['track']}, {protocol['dataset']}", loc="left", fontweight="bold")
    curves.set(xlabel="Epoch", ylabel="Validation accuracy (%)")
    cosines.set(xlabel="Layer, from the input", ylabel="Cosine with the true gradient")
    for ax in (curves, cosines):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        tidy(ax)
    if curves.lines:
        drawing.legend(loc="outside right center", frameon=False, fontsize="small")
    return drawing
