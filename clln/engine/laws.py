"""The current through one edge. Each law runs on lanes and on NumPy arrays.

A law returns the current from a to b and its derivatives by va and by vb.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from clln.engine import elementary  # noqa: F401  # teaches Numba np.exp and np.log on lanes
from clln.engine.lanes import Lanes
from clln.engine.memory import lookup

Response: TypeAlias = tuple[Lanes, Lanes, Lanes]
Formula: TypeAlias = Callable[[Lanes, Lanes, Lanes, Any], Response]


def linear(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    strength, threshold = settings[0], settings[1]
    conductance = strength * np.maximum(gate - threshold, 0.0)
    return conductance * (va - vb), conductance, -conductance


def mosfet(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    strength, threshold = settings[0], settings[1]
    over_a = np.maximum(gate - threshold - va, 0.0)
    over_b = np.maximum(gate - threshold - vb, 0.0)
    slope_a, slope_b = strength * over_a, strength * over_b
    return 0.5 * (slope_a + slope_b) * (over_b - over_a), slope_a, -slope_b


def level_one(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    """`mosfet` with body effect and channel-length modulation. The lower end is the source."""
    strength, threshold, modulation = settings[0], settings[1], settings[2]
    body_effect, root_potential, bulk = settings[3], settings[4], settings[5]
    source, drop = np.minimum(va, vb), np.abs(va - vb)
    back_bias = source - bulk
    # As in SPICE, the root goes on as a straight line once the junction is biased forward.
    reverse = np.sqrt(root_potential * root_potential + np.maximum(back_bias, 0.0))
    root = np.maximum(reverse + np.minimum(back_bias, 0.0) * (0.5 / root_potential), 0.0)
    root_slope = np.where(root > 0, 0.5 / reverse, 0.0)
    over = np.maximum(gate - source - threshold - body_effect * (root - root_potential), 0.0)
    channel, gain = np.minimum(drop, over), strength * (1 + modulation * drop)
    shape = (over - 0.5 * channel) * channel
    by_drain = gain * (over - channel) + strength * modulation * shape
    by_source = by_drain + gain * channel * (1 + body_effect * root_slope)
    forward = va >= vb
    return (
        np.where(forward, gain * shape, -gain * shape),
        np.where(forward, by_drain, by_source),
        -np.where(forward, by_source, by_drain),
    )


def ekv(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    strength, threshold, factor, width = settings[0], settings[1], settings[2], 2 * settings[3]
    za = (gate - threshold - factor * va) * (1 / width)
    zb = (gate - threshold - factor * vb) * (1 / width)
    tail_a, tail_b = np.exp(-np.abs(za)), np.exp(-np.abs(zb))
    over_a = width * (np.maximum(za, 0.0) + np.log1p(tail_a))
    over_b = width * (np.maximum(zb, 0.0) + np.log1p(tail_b))
    return (
        strength / (2 * factor) * (over_b + over_a) * (over_b - over_a),
        strength * over_a * np.where(za > 0, 1.0, tail_a) * (1 / (1 + tail_a)),
        -strength * over_b * np.where(zb > 0, 1.0, tail_b) * (1 / (1 + tail_b)),
    )


def soft(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    """The shape of `ekv`, with a sixteenth power for its exponential tail."""
    strength, threshold, factor, width = settings[0], settings[1], settings[2], 2 * settings[3]
    xa, xb = gate - threshold - width - factor * va, gate - threshold - width - factor * vb
    ta = np.maximum(1 + np.minimum(xa, 0.0) * (1 / (16 * width)), 0.0)
    tb = np.maximum(1 + np.minimum(xb, 0.0) * (1 / (16 * width)), 0.0)
    cube_a, cube_b = ta * ta * ta, tb * tb * tb
    sixth_a, sixth_b = cube_a * cube_a, cube_b * cube_b
    rise_a, rise_b = sixth_a * sixth_a * cube_a, sixth_b * sixth_b * cube_b
    over_a = width * ta * rise_a + np.maximum(xa, 0.0)
    over_b = width * tb * rise_b + np.maximum(xb, 0.0)
    return (
        strength / (2 * factor) * (over_b + over_a) * (over_b - over_a),
        strength * over_a * rise_a,
        -strength * over_b * rise_b,
    )


def table(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    """Bilinear in a square, even grid of (gate - source, drain - source), after four settings."""
    size, lowest, rows_per_volt, columns_per_volt = (
        settings[0],
        settings[1],
        settings[2],
        settings[3],
    )
    row = (gate - np.minimum(va, vb) - lowest) * rows_per_volt
    column = np.abs(va - vb) * columns_per_volt
    # fmax and fmin drop a NaN, which must never become an index.
    top = np.floor(np.fmin(np.fmax(row, 0.0), size - 2))
    left = np.floor(np.fmin(np.fmax(column, 0.0), size - 2))
    at, down, across = 4 + top * size + left, np.maximum(row, 0.0) - top, column - left
    near, far = lookup(settings, at), lookup(settings, at + size)
    near_step, far_step = lookup(settings, at + 1) - near, lookup(settings, at + size + 1) - far
    near, far = near + across * near_step, far + across * far_step
    current = near + down * (far - near)
    by_drain = np.maximum(near_step + down * (far_step - near_step), 0.0) * columns_per_volt
    by_source = by_drain + np.where(row > 0, np.maximum(far - near, 0.0) * rows_per_volt, 0.0)
    forward = va >= vb
    return (
        np.where(forward, current, -current),
        np.where(forward, by_drain, by_source),
        -np.where(forward, by_source, by_drain),
    )


def resistor(conductance: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    """A fixed part keeps its value where a transistor keeps its gate."""
    return conductance * (va - vb), conductance, -conductance


def diode(saturation: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
    """Shockley's law, going on as a straight line above one ampere."""
    exponent = (va - vb) * (1 / settings[0])
    capped = np.minimum(exponent, -np.log(saturation))
    rising = saturation * np.exp(capped)
    slope = rising * (1 / settings[0])
    return rising * (1 + (exponent - capped)) - saturation, slope, -slope


BUILT_IN = (linear, mosfet, level_one, ekv, soft, table, resistor, diode)
