"""Elementary functions on lanes. LLVM would call the C library once for each lane."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from clln.engine.compiler import inline
from clln.engine.lanes import Bits, Lanes, from_bits, lanes, to_bits

_TWO_52 = 2.0**52
_TWO_52_BITS = 0x433 << 52
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # exact when multiplied by an exponent
_LN2_LOW = 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / n for n in range(21, 0, -2))
_SINE_SERIES = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(13, 0, -2))


@inline
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    total = coefficients[0] * x + coefficients[1]
    for index in range(2, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inline
def to_float(small: Bits) -> Lanes:
    """The value of an integer below 2**52."""
    return from_bits(small | _TWO_52_BITS) - _TWO_52


@inline
def exp(x: Lanes) -> Lanes:
    """Saturates beyond ±708, where doubles end."""
    x = min(708.0, max(-708.0, x))
    shifted = x * (1 / math.log(2)) + 1.5 * _TWO_52  # the low bits now hold the nearest integer
    power = shifted - 1.5 * _TWO_52
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    return _polynomial(_EXP_SERIES, rest) * from_bits((to_bits(shifted) + 1023) << 52)


@inline
def log(x: Lanes) -> Lanes:
    mantissa = from_bits(to_bits(x) & (2**52 - 1) | (1023 << 52))
    large = mantissa > math.sqrt(2)
    power = to_float(to_bits(x) >> 52) - np.where(large, 1022.0, 1023.0)
    mantissa = np.where(large, 0.5 * mantissa, mantissa)
    ratio = (mantissa - 1) / (mantissa + 1)
    value = power * math.log(2) + 2 * ratio * _polynomial(_ATANH_SERIES, ratio * ratio)
    return np.where(x > 0, value, np.where(x == 0, -math.inf, math.nan))


@inline
def log1p(x: Lanes) -> Lanes:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@inline
def tanh(x: Lanes) -> Lanes:
    square = x * x
    series = x * (1 - square * (1 / 3 - square * (2 / 15 - square * (17 / 315))))
    return np.where(square < 1e-3, series, 1 - 2 / (exp(2 * x) + 1))


@inline
def sine(x: Lanes) -> Lanes:
    """Within 1e-9 for |x| up to π/2."""
    return x * _polynomial(_SINE_SERIES, x * x)


def _serve(function: Any, on_lanes: Any) -> None:
    @overload(function, jit_options={"forceinline": True, "_nrt": False})
    def choose(x):  # type: ignore[no-untyped-def]  # Numba compares annotations with the lambda's
        return (lambda x: on_lanes(x)) if x == lanes else None


for _name, _on_lanes in {"exp": exp, "log": log, "log1p": log1p, "tanh": tanh}.items():
    _serve(getattr(np, _name), _on_lanes)
    _serve(getattr(math, _name), _on_lanes)
