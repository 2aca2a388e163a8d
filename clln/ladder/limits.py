"""From a tolerance search's errors to yields and limits."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from clln.errors import InputError
from clln.ladder.search import Search
from clln.spec import FloatArray
from clln.statistics import resampled_means
from clln.store import configuration_of


def resampled_yields(errors: FloatArray, clean: FloatArray, search: Search) -> FloatArray:
    good = np.isfinite(errors) & (errors <= clean + search.allowance + 1e-12)
    return resampled_means(good.astype(np.float64))


def search_of(result: xr.Dataset) -> Search:
    if result.attrs.get("kind") != "tolerance":
        raise InputError("This needs the result of a tolerance search, with its attributes.")
    return Search(**configuration_of(result)["search"])


def yield_curves(result: xr.Dataset) -> dict[int, tuple[FloatArray, FloatArray]]:
    """For each size: the values tried, and their yields as (value, resample)."""
    curves, search = {}, search_of(result)
    result = result if "edges" in result.dims else result.expand_dims("edges")
    for edges in result["edges"].values.tolist():
        part = result.sel(edges=edges).dropna("value", subset=["final_error"])
        yields = resampled_yields(part["final_error"].values, part["clean_error"].values, search)
        curves[edges] = part["value"].values, yields
    return curves


def tolerance_table(result: xr.Dataset) -> pd.DataFrame:
    """For each size, the `limit` at which the yield first falls below its target, with a 95%
    interval. It is 0 or inf where that lies beyond the values searched."""
    search, rows = search_of(result), []
    way = 1 if search.worst > search.best else -1
    for edges, (values, yields) in yield_curves(result).items():
        # The logarithm of each resample's crossing, by straight lines between the values tried.
        below, logs = yields < search.target, np.log(values)
        after, resample = below.argmax(axis=0), np.arange(yields.shape[1])
        before = np.maximum(after - 1, 0)
        upper, lower = yields[before, resample], yields[after, resample]
        share = (upper - search.target) / np.maximum(upper - lower, 1e-12)
        if values.dtype.kind == "i":  # the last count that passes
            share = np.zeros_like(share)
        crossing = logs[before] + share * (logs[after] - logs[before])
        crossing = np.where(
            below[0], -way * math.inf, np.where(below.any(axis=0), crossing, way * math.inf)
        )
        low, high = np.percentile(crossing[1:], [2.5, 97.5], method="inverted_cdf")
        limits = dict(zip(("limit", "low", "high"), np.exp([crossing[0], low, high]), strict=True))
        rows.append({"edges": edges, "parameter": search.parameter, **limits, "tried": len(values)})
    return pd.DataFrame(rows)
