"""A ladder's statistics. Intervals are 95%, from a paired bootstrap over tasks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from clln.errors import InputError, listed
from clln.statistics import intervals, resampled_runs

RATES = ("final_error", "stable_failure")
COSTS = ("updates_to_target", "reads_to_target", "time_to_target")
_DIMS = ("variant", "arm", "edges", "task", "draw")
_BASELINES = ("static", "raw")
_COLUMNS = [
    "variant",
    "statistic",
    "quantity",
    "method",
    "against",
    "edges",
    "value",
    "low",
    "high",
]


def _whole(result: xr.Dataset) -> xr.Dataset:
    """With all its dimensions, also after selecting along some."""
    if not isinstance(result, xr.Dataset) or not set(_DIMS) <= set(result.coords):
        raise InputError(f"This needs a ladder's result, with its coordinates {listed(_DIMS)}.")
    lost = [dim for dim in _DIMS if dim not in result.dims]
    return result.expand_dims(lost).transpose(*_DIMS, ...)


def summary(result: xr.Dataset) -> pd.DataFrame:
    """A row for each variant, size and method. Failed runs are counted, and left out of means."""
    result, names = _whole(result), (*RATES, "reached_target", *COSTS)
    failed = result["failed"].sum(["task", "draw"]).transpose("variant", "edges", "arm")
    table = failed.to_series().reset_index().rename(columns={"arm": "method"})
    for key, axis in result.coords.items():
        if axis.dims == ("variant",) and key != "variant":  # of a sweep
            table.insert(table.shape[1] - 1, key, axis.values.repeat(failed[0].size))
    table.insert(table.shape[1] - 1, "runs", result.sizes["task"] * result.sizes["draw"])
    found = [intervals(resampled_runs(part, names)) for _, part in _variants(result)]
    columns = [name + end for name in names for end in ("", "_low", "_high")]
    table[columns] = np.einsum("vnaei->veani", np.array(found)).reshape(len(table), -1)
    return table


def _variants(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    for number, variant in enumerate(result["variant"].values.tolist()):
        yield variant, result.isel(variant=number)


def comparisons(result: xr.Dataset) -> pd.DataFrame:
    """Paired statistics between methods.

    - `difference`: method − against, at one size.
    - `relative_change`: method / against − 1, at one size.
    - `excess_slope`: the least-squares slope of method − clean against log10(edges).
    - `slope_reduction`: 1 − the method's excess slope / that of `against`.
    """
    rows = []
    for variant, part in _variants(_whole(result)):
        with np.errstate(divide="ignore", invalid="ignore"):
            paired = list(_paired(part))
        found = intervals(np.array([pair[-1] for pair in paired])).tolist() if paired else []
        rows += [(variant, *pair[:-1], *ends) for pair, ends in zip(paired, found, strict=True)]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"edges": "Int64"})


def _paired(result: xr.Dataset) -> Iterator[tuple[Any, ...]]:
    edges, methods = result["edges"].values.tolist(), result["arm"].values.tolist()
    sdil_pairs = [
        (method, against)
        for method in methods
        for against in _BASELINES
        if method.startswith("sdil") and against in methods
    ]
    excess = [method for method in methods if method != "clean" and "clean" in methods]
    resampled = {
        name: dict(zip(methods, means, strict=True))
        for name, means in zip(RATES + COSTS, resampled_runs(result, RATES + COSTS), strict=True)
    }
    for name in RATES:
        means = resampled[name]
        for method, against in [*((m, "clean") for m in excess), *(p[::-1] for p in sdil_pairs)]:
            for size, difference in zip(edges, means[method] - means[against], strict=True):
                yield "difference", name, method, against, size, difference
        if len(edges) > 1 and excess:
            centred = np.log10(edges) - np.log10(edges).mean()
            slopes = {
                m: centred @ (means[m] - means["clean"]) / (centred @ centred) for m in excess
            }
            for method in excess:
                yield "excess_slope", name, method, "clean", None, slopes[method]
            for method, against in sdil_pairs:
                reduction = 1 - slopes[method] / slopes[against]
                yield "slope_reduction", name, method, against, None, reduction
    for name in COSTS:
        means = resampled[name]
        for method, against in sdil_pairs:
            for size, change in zip(edges, means[method] / means[against] - 1, strict=True):
                yield "relative_change", name, method, against, size, change
