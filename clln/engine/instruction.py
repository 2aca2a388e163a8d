"""From outputs and labels to a verdict, a nudge and a learning time."""

import numpy as np

from clln.engine import elementary  # noqa: F401  # teaches Numba np.sign on lanes
from clln.engine.compiler import inline
from clln.engine.lanes import Lanes, Mask
from clln.engine.memory import Rows, Struct

REGRESSION, SIGNS, CLASSES = range(3)


class Teacher(Struct):
    goal: int
    overclamp: bool
    strength: float  # η, or the overclamp's amplitude
    always_on: bool
    pulse: float
    clock: float  # s from one sample to the next, for leakage
    beyond: float  # V from the margin to the label
    timed: bool  # the time is in proportion to the error, and a pulse on average


@inline
def judge(
    goal: int, outputs: Rows, labels: Rows, count: int, margin: Lanes, wanted: Rows
) -> tuple[Mask, Lanes]:
    """Writes the change wanted of each output. Returns whether the sample is wrong, and the loss.

    Labels are volts for REGRESSION, where `margin` is the tolerance; ±1 for SIGNS; and one-hot
    for CLASSES, where the true class must lead each rival by the margin. The loss's gradient
    is minus twice the wanted change. This also runs on NumPy arrays, with samples for lanes.
    """
    wrong = margin < margin
    true = lift = zero = margin - margin
    if goal == REGRESSION:
        for output in range(count):
            wanted[output] = labels[output] - outputs[output]
            wrong |= abs(wanted[output]) > margin
    elif goal == SIGNS:
        for output in range(count):
            lead = labels[output] * outputs[output]
            wanted[output] = labels[output] * np.maximum(margin - lead, 0.0)
            wrong |= lead <= 0
    else:
        for output in range(count):
            true = true + labels[output] * outputs[output]
        for output in range(count):
            rival = labels[output] == 0
            shortfall = np.where(
                rival, 0.5 * np.maximum(margin - (true - outputs[output]), 0.0), 0.0
            )
            wanted[output] = -shortfall
            lift = lift + shortfall
            wrong |= rival & (outputs[output] >= true)
    loss = zero
    for output in range(count):
        loss = loss + wanted[output] * wanted[output]
    if goal == CLASSES:
        loss = 2 * loss
        for output in range(count):
            wanted[output] += labels[output] * lift
    return wrong, loss


@inline
def size_of(wanted: Rows, count: int) -> Lanes:
    size = abs(wanted[0])
    for output in range(1, count):
        size = max(size, abs(wanted[output]))
    return size


@inline
def instruct(teacher: Teacher, wanted: Rows, count: int) -> Lanes:
    """Turns the wanted changes into nudges, in place. Returns the learning time, or for a
    `timed` teacher its product with the mean error."""
    size = size_of(wanted, count)
    if teacher.overclamp:
        for output in range(count):
            wanted[output] = np.where(size > 0, teacher.strength * (wanted[output] / size), 0.0)
        return size * (teacher.pulse / teacher.strength)
    for output in range(count):
        if teacher.beyond != 0:
            wanted[output] += teacher.beyond * np.sign(wanted[output])
        wanted[output] *= teacher.strength
    if teacher.timed:
        return size * teacher.pulse
    always = teacher.always_on or teacher.goal == REGRESSION
    return np.where((size > 0) | always, teacher.pulse, 0.0)
