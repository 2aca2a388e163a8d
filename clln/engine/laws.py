"""The current through one edge. Each law runs on lanes and on NumPy arrays.

A law returns the current from a to b and its derivatives by va and by vb.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from clln.engine.lanes import Lanes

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


BUILT_IN = (linear, mosfet)
