"""A ladder's statistics. Intervals are 95%, from a paired bootstrap over tasks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from clln.errors import InputError, listed
from clln.spec import FloatArray
from clln.statistics import interval, resampled_means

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
    return result.expand_dims([dim for dim in _DIMS if dim not in result.dims])


def _resampled(result: xr.Dataset, name: str) -> dict[str, FloatArray]:
    """For one variant: each method's (edges, resample) means."""
    means = resampled_means(result[name].transpose("arm", "edges", "task", "draw").values)
    return dict(zip(result["arm"].values.tolist(), means, strict=True))


def summary(result: xr.Dataset) -> pd.DataFrame:
    """A row for each variant, size and method. Failed runs are counted, and left out of means."""
    result, rows = _whole(result), []
    swept = [str(key) for key, axis in result.coords.items() if axis.dims == ("variant",) != (key,)]
    for variant in result["variant"].values.tolist():
        part = result.sel(variant=variant)
        means = {name: _resampled(part, name) for name in (*RATES, "reached_target", *COSTS)}
        for rung, edges in enumerate(part["edges"].values.tolist()):
            for method in part["arm"].values.tolist():
                failed = part["failed"].sel(arm=method, edges=edges).values
                row = {"variant": variant, "edges": edges, "method": method}
                row |= {key: part[key].item() for key in swept}
                row |= {"runs": failed.size, "failed": int(failed.sum())}
                for name, by_method in means.items():
                    columns = name, f"{name}_low", f"{name}_high"
                    row |= zip(columns, interval(by_method[method][rung]), strict=True)
                rows.append(row)
    return pd.DataFrame(rows)


def comparisons(result: xr.Dataset) -> pd.DataFrame:
    """Paired statistics between methods.

    - `difference`: method − against, at one size.
    - `relative_change`: method / against − 1, at one size.
    - `excess_slope`: the least-squares slope of method − clean against log10(edges).
    - `slope_reduction`: 1 − the method's excess slope / that of `against`.
    """
    result = _whole(result)
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = [
            (variant, *labels, *interval(resampled))
            for variant in result["variant"].values.tolist()
            for *labels, resampled in _paired(result.sel(variant=variant))
        ]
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
    for name in RATES:
        means = _resampled(result, name)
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
        means = _resampled(result, name)
        for method, against in sdil_pairs:
            for size, change in zip(edges, means[method] / means[against] - 1, strict=True):
                yield "relative_change", name, method, against, size, change
