"""Paired bootstrap intervals."""

import warnings

import numpy as np

from clln import seeds
from clln.spec import FloatArray

RESAMPLES = 2000
_AT_ONCE = 100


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


def interval(resampled: FloatArray) -> tuple[float, float, float]:
    """The value, and its 95% percentile interval. What is undefined is NaN."""
    finite = np.where(np.isfinite(resampled), resampled, np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanpercentile(finite[1:], [2.5, 97.5])
    return float(finite[0]), float(low), float(high)
