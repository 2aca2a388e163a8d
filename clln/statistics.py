"""Paired bootstrap intervals."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from clln import seeds
from clln.spec import FloatArray

RESAMPLES = 2000
_AT_ONCE = 100
_ENDS = np.array([0.025, 0.975])


def resampled_means(values: FloatArray) -> FloatArray:
    """Means over the last two axes, (cluster, member), leaving out NaN.

    The new last axis holds the plain mean, and then the means of bootstrap resamples of whole
    clusters. Every call resamples alike, so arithmetic on results is paired. A lone cluster has
    its members resampled instead.
    """
    if values.shape[-2] == 1:
        values = values.swapaxes(-1, -2)
    clusters = values.shape[-2]
    sums, counts = np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1).astype(float)
    generator, shares = seeds.generator("bootstrap"), np.full(clusters, 1 / clusters)
    with np.errstate(invalid="ignore"):
        means = [sums.sum(axis=-1, keepdims=True) / counts.sum(axis=-1, keepdims=True)]
        for _ in range(RESAMPLES // _AT_ONCE):
            weights = generator.multinomial(clusters, shares, _AT_ONCE).T.astype(float)
            means.append((sums @ weights) / (counts @ weights))
    return np.concatenate(means, axis=-1)


def resampled_runs(result: xr.Dataset, names: Sequence[str]) -> FloatArray:
    """`resampled_means` of variables that end in (task, draw), stacked. One run has no interval."""
    values = np.array([result[name].values for name in names], dtype=np.float64)
    means = resampled_means(values)
    if values.shape[-2:] == (1, 1):
        means[..., 1:] = np.nan
    return means


def intervals(resampled: FloatArray) -> FloatArray:
    """The last axis becomes the value and its 95% percentile interval. What is undefined is NaN."""
    finite = np.where(np.isfinite(resampled), resampled, np.nan)
    # NumPy's nanpercentile takes one row at a time. Sorting puts NaN last.
    ordered = np.sort(finite[..., 1:])
    places = np.maximum(np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1, 0) * _ENDS
    below, above = (
        np.take_along_axis(ordered, to_whole(places).astype(np.int64), axis=-1)
        for to_whole in (np.floor, np.ceil)
    )
    return np.concatenate([finite[..., :1], below + places % 1 * (above - below)], axis=-1)


def interval(resampled: FloatArray) -> tuple[float, float, float]:
    return tuple(intervals(resampled).tolist())
