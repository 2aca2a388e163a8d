"""Elementary functions on lanes. LLVM would call the C library once for each lane."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, no_type_check

import numpy as np
from numba.extending import overload

from clln.engine.compiler import inline
from clln.engine.lanes import LANES, Bits, Lanes, define, from_bits, instruction, lanes, to_bits

_TWO_52 = 2.0**52
_TWO_52_BITS = 0x433 << 52
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # exact when multiplied by an exponent
_LN2_LOW = 1.9082149292705877e-10


def _polynomial(coefficients: Sequence[float]) -> Callable[[Lanes], Lanes]:
    """From the constant term up, by Estrin's scheme. Horner's chain would leave the core idle."""

    def evaluate(x: Lanes) -> Lanes:
        raise NotImplementedError("compiled code only")

    def emit(builder: Any, x: Any) -> Any:
        add, multiply = (functools.partial(instruction(n), builder) for n in ("fadd", "fmul"))
        terms = [x.type([value] * LANES) for value in coefficients]
        while len(terms) > 1:
            odd = terms[-1:] * (len(terms) % 2)
            terms = [add(a, multiply(b, x)) for a, b in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = terms + odd, multiply(x, x)
        return terms[0]

    define(evaluate, lanes(lanes), emit)
    return evaluate


_exp_series = _polynomial([1 / math.factorial(n) for n in range(1, 14)])
_atanh_series = _polynomial([1 / n for n in range(1, 22, 2)])
_sine_series = _polynomial([(-1) ** (n // 2) / math.factorial(n) for n in range(1, 14, 2)])


@inline
def to_float(small: Bits) -> Lanes:
    """The value of an integer below 2**52."""
    return from_bits(small | _TWO_52_BITS) - _TWO_52


@inline
def exp(x: Lanes) -> Lanes:
    """Saturates beyond ±708, where doubles end."""
    x = min(708.0, max(-708.0, x))
    shifted = x * (1 / math.log(2)) + 1.5 * _TWO_52  # the low bits now hold the nearest integer
    exponent = shifted - 1.5 * _TWO_52
    rest = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    return (1 + rest * _exp_series(rest)) * from_bits((to_bits(shifted) + 1023) << 52)


@inline
def log(x: Lanes) -> Lanes:
    mantissa = from_bits(to_bits(x) & (2**52 - 1) | (1023 << 52))
    large = mantissa > math.sqrt(2)
    exponent = to_float(to_bits(x) >> 52) - np.where(large, 1022.0, 1023.0)
    mantissa = np.where(large, 0.5 * mantissa, mantissa)
    ratio = (mantissa - 1) / (mantissa + 1)
    value = exponent * math.log(2) + 2 * ratio * _atanh_series(ratio * ratio)
    return np.where(x > 0, value, np.where(x == 0, -math.inf, math.nan))


@inline
def log1p(x: Lanes) -> Lanes:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) * (1 / rounded)


@inline
def tanh(x: Lanes) -> Lanes:
    square = x * x
    series = x * (1 - square * (1 / 3 - square * (2 / 15 - square * (17 / 315))))
    return np.where(square < 1e-3, series, 1 - 2 / (exp(2 * x) + 1))


@inline
def sine(x: Lanes) -> Lanes:
    """Within 1e-9 for |x| up to π/2."""
    return x * _sine_series(x * x)


@inline
def power(x: Lanes, exponent: float) -> Lanes:
    if exponent != int(exponent):
        return np.where(x == 0, 0.0 if exponent > 0 else math.inf, exp(exponent * log(x)))
    product = 1.0 + 0.0 * x if exponent == 0 else x
    for _ in range(abs(int(exponent)) - 1):
        product *= x
    return 1 / product if exponent < 0 else product


@inline
def log_add_exp(x: Lanes, y: Lanes) -> Lanes:
    return max(x, y) + log1p(exp(-abs(x - y)))


@no_type_check  # Numba compares the annotations of a chooser with those of what it returns
def _serve(functions, on_lanes):
    chooser = {
        1: lambda x: (lambda x: on_lanes(x)) if x == lanes else None,
        2: lambda x, y: (lambda x, y: on_lanes(x, y)) if lanes in (x, y) else None,
        3: lambda x, y, z: (lambda x, y, z: on_lanes(x, y, z)) if x == lanes else None,
    }[on_lanes.py_func.__code__.co_argcount]
    for function in functions:
        overload(function, jit_options={"forceinline": True, "_nrt": False})(chooser)


_serve((np.exp, math.exp), exp)
_serve((np.log, math.log), log)
_serve((np.log1p, math.log1p), log1p)
_serve((np.tanh, math.tanh), tanh)
_serve((np.power, operator.pow), power)
_serve((np.logaddexp,), log_add_exp)
_serve((np.square,), inline(lambda x: x * x))
_serve((np.clip,), inline(lambda x, low, high: min(high, max(low, x))))
_serve((np.sign,), inline(lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, x))))
