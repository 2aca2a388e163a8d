"""Random numbers as a hash of a run's key and a counter, so no run depends on its neighbours."""

import math

import numpy as np

from clln.engine.compiler import inline
from clln.engine.elementary import log, sine, to_float
from clln.engine.lanes import Bits, Lanes, count_ones, to_bits

# The constants of SplitMix64 (Steele, Lea and Flood 2014), as signed integers.
_STRIDE = 0x9E3779B97F4A7C15 - 2**64
_FIRST_MIX = 0xBF58476D1CE4E5B9 - 2**64
_SECOND_MIX = 0x94D049BB133111EB - 2**64


@inline
def _hash(key: Lanes, counter: int) -> Bits:
    state = to_bits(key) + counter * _STRIDE
    state = (state ^ (state >> 30)) * _FIRST_MIX
    state = (state ^ (state >> 27)) * _SECOND_MIX
    return state ^ (state >> 31)


@inline
def uniform(key: Lanes, counter: int) -> Lanes:
    return to_float(_hash(key, counter) >> 12) * 2.0**-52


@inline
def normal(key: Lanes, counter: int) -> Lanes:
    """A standard Gaussian, by the Box-Muller transform."""
    word = _hash(key, counter)
    radial = (to_float(word >> 32) + 0.5) * 2.0**-32
    angular = (to_float(word & (2**32 - 1)) + 0.5) * 2.0**-32
    return np.sqrt(-2 * log(radial)) * sine(math.pi * (angular - 0.5))


@inline
def mean_sign(key: Lanes, counter: int, count: Lanes) -> Lanes:
    """The mean of `count` random signs. Past 64 signs, that of 64 scaled to the right variance."""
    drawn = (min(count, 64.0) + 2.0**52) - 2.0**52
    unused = to_bits((64 - drawn) + 2.0**52) & 63
    ones = to_float(count_ones(_hash(key, counter) >> unused))
    return (2 * ones - drawn) / np.sqrt(drawn * count)
