"""What each correction computes, for one edge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clln.engine.lanes import Lanes

NEVER_SAMPLED = 1e300


class Seen(NamedTuple):
    """What an edge knows at an update."""

    neutral: Lanes  # V/s
    drop: Lanes  # V, in the free copy
    age: Lanes  # updates since the last refresh; the neutral reading counts only at zero
    noise: Lanes  # a fresh Gaussian, of unit variance for one physical reading


@dataclass(frozen=True)
class Rule:
    """`estimate(seen, memory, settings)` returns the bias to subtract from an update.
    `observe(reading, drop, memory, settings, index)` takes reading `index` of a calibration.
    The memory is the edge's own, and nothing else about the device is visible."""

    estimate: Callable[..., Lanes]
    observe: Callable[..., None] | None = None
    memory: int = 0  # values for each edge
    changing: int = 0  # how many of them, from the first, `estimate` writes
    reads_neutral: bool = False  # at every refresh


def estimate_neutral(seen: Seen, memory: Any, settings: Any) -> Lanes:
    return seen.neutral


def estimate_static(seen: Seen, memory: Any, settings: Any) -> Lanes:
    return memory[0]


def observe_static(reading: Lanes, drop: Lanes, memory: Any, settings: Any, index: int) -> None:
    memory[0] += (reading - memory[0]) / (index + 1)


def estimate_fitted(seen: Seen, memory: Any, settings: Any) -> Lanes:
    x = seen.drop - memory[0]
    return memory[1] + x * (memory[2] + x * memory[3])


def observe_fitted(reading: Lanes, drop: Lanes, memory: Any, settings: Any, index: int) -> None:
    """Ridge regression on 1, x and x², where x is the drop less that of the first reading."""
    readings, resolution, quadratic = settings[0], settings[1], settings[2]
    sums = memory + 4
    if index == 0:
        memory[0] = drop
        for term in range(7):
            sums[term] = 0.0
    x = drop - memory[0]
    square = quadratic * x * x
    terms = x, square, x * x, x * square, square * square, x * reading, square * reading
    for term in range(7):
        sums[term] += terms[term]
    memory[1] += (reading - memory[1]) / (index + 1)
    if index + 1 < readings:
        return
    # The ridge keeps an edge whose drop hardly varies from extrapolating its noise.
    mean, mean_x, mean_square = memory[1], sums[0] / readings, sums[1] / readings
    xx = sums[2] - sums[0] * mean_x + resolution**2
    xs = sums[3] - sums[0] * mean_square
    ss = sums[4] - sums[1] * mean_square + (100 * resolution**2) ** 2
    xy, sy = sums[5] - sums[0] * mean, sums[6] - sums[1] * mean
    determinant = xx * ss - xs * xs
    memory[2] = (xy * ss - sy * xs) / determinant
    memory[3] = (sy * xx - xy * xs) / determinant
    memory[1] = mean - memory[2] * mean_x - memory[3] * mean_square


def estimate_sampled(seen: Seen, memory: Any, settings: Any) -> Lanes:
    """An update is one physical cycle, however many it stands for, so only its noise averages.
    `droop` is for one cycle, and `shift` gathers the errors that never change."""
    gain, shift, droop, carryover, noise = memory[1], memory[2], memory[3], memory[4], memory[5]
    # An empty capacitor would spoil one physical cycle, and must not spoil a whole long pulse.
    last_held = np.where(memory[0] == NEVER_SAMPLED, seen.neutral, memory[0] + droop * settings[0])
    acquired = seen.neutral + carryover * (last_held - seen.neutral) + noise * seen.noise
    memory[0] = np.where(seen.age == 0, acquired, memory[0])
    return gain * memory[0] + shift + droop * seen.age


NEUTRAL = Rule(estimate_neutral, reads_neutral=True)
STATIC = Rule(estimate_static, observe_static, memory=1)
FITTED = Rule(estimate_fitted, observe_fitted, memory=11)
SAMPLED = Rule(estimate_sampled, memory=6, changing=1, reads_neutral=True)
BUILT_IN = (NEUTRAL, STATIC, FITTED, SAMPLED)
