"""Safeguarded Newton iteration that reuses a factor for as long as it is accurate.

Every decision is made lane by lane, so a run's bits do not depend on the runs beside it.
"""

from typing import Annotated, Any

import numpy as np

from clln.engine.compiler import inline, kernel
from clln.engine.factor import factorize, fill, substitute_back, substitute_forward
from clln.engine.lanes import Lanes, Mask, any_lane
from clln.engine.memory import Rows, Struct, table_of
from clln.engine.pattern import Pattern
from clln.engine.sweep import Edges, Family

TOLERANCE = 2.5e-10  # V, on an estimate of the error; the promise is 1e-9
_SHARPEST_BEND = 1e-6  # V over which a slope can double: the leak over a transistor's strength
_ITERATIONS = 40
_FIRST_LEAK = 1.0  # S
_LEAK_STEP = 0.25


class Copy(Struct):
    """One copy of the network, with its remembered factors.

    A slot holds the slopes that were factorized, their inverses, and the factor.
    """

    pattern: Pattern
    edges: Edges
    families: Annotated[Any, table_of(Family)]
    family_count: int
    node_count: int
    edge_count: int
    leak: float
    symmetric: bool
    slots: Rows
    slot_count: int
    slot_rows: int


@inline
def slot_of(copy: Copy, sample: int) -> Rows:
    return copy.slots + min(sample, copy.slot_count - 1) * copy.slot_rows


@inline
def factor_in(copy: Copy, slot: Rows) -> Rows:
    return slot + 4 * copy.edge_count


@inline
def sweep(copy: Copy, voltages: Rows, slot: Rows, leak: float) -> Lanes:
    """Returns the drift: the largest relative change of a slope since the slot was factorized.

    An iteration on that factor shrinks the error to about this share.
    """
    edges = copy.edges
    fill(edges.inflow, 0, copy.node_count, 0.0)
    fill(edges.extremes, 0, 2, 1.0)
    inverses = slot + 2 * copy.edge_count
    for index in range(copy.family_count):
        family = copy.families[index]
        family.sweep(edges, voltages, inverses, leak, family.first, family.last, family.settings)
    return max(1 - edges.extremes[0], edges.extremes[1] - 1)


@inline
def _refresh(copy: Copy, slot: Rows, stale: Mask) -> None:
    """The other lanes keep their slopes, and so get the same factor again."""
    count = 2 * copy.edge_count
    for index in range(count):
        slope = np.where(stale, copy.edges.slopes[index], slot[index])
        slot[index], slot[count + index] = slope, 1 / slope
    factorize(copy.pattern, slot, copy.edge_count, factor_in(copy, slot), copy.symmetric)


@kernel
def _iterate(
    copy: Copy,
    voltages: Rows,
    unknowns: int,
    slot: Rows,
    leak: float,
    allowed_drift: float,
    pending: Mask,
) -> Mask:
    # A passive network keeps every node within the range of the pinned ones.
    low = high = voltages[unknowns]
    for node in range(unknowns + 1, copy.node_count):
        low, high = min(low, voltages[node]), max(high, voltages[node])
    for node in range(unknowns):
        voltages[node] = np.where(pending, min(max(voltages[node], low), high), voltages[node])

    pattern, factor, change = copy.pattern, factor_in(copy, slot), copy.edges.inflow
    step = drift = low - low
    for iteration in range(_ITERATIONS):
        drift_before, drift = drift, sweep(copy, voltages, slot, leak)
        if iteration > 0:
            pending &= ~(step * max(drift_before, drift) < TOLERANCE) | (drift > allowed_drift)
            if not any_lane(pending):
                break
        stale = pending & (drift > allowed_drift)
        if any_lane(stale):
            _refresh(copy, slot, stale)
            drift = np.where(stale, 0.0, drift)

        substitute_forward(pattern, factor, unknowns, change)
        fill(change, unknowns, copy.node_count, 0.0)
        substitute_back(pattern, factor, copy.symmetric, unknowns, change)
        step = poison = low - low
        for node in range(unknowns):
            moved = min(max(voltages[node] + change[node], low), high)
            voltages[node] = np.where(pending, moved, voltages[node])
            step = max(step, abs(change[node]))
            poison += change[node]
        step += 0 * poison  # max() drops a NaN, which must not pass for convergence

        pending &= ~(step * (drift + step * (1 / _SHARPEST_BEND)) < TOLERANCE)
        if not any_lane(pending):
            break
    return pending


@inline
def settle(
    copy: Copy, voltages: Rows, unknowns: int, slot: Rows, allowed_drift: float, active: Mask
) -> Mask:
    """Solve for the first `unknowns` voltages, from the guess in them. Returns the lanes that
    did not converge."""
    stuck = _iterate(copy, voltages, unknowns, slot, copy.leak, allowed_drift, active)
    if not any_lane(stuck):
        return stuck
    # A large leak makes the network nearly linear. Follow its solution down to the true leak.
    leak = _FIRST_LEAK
    while leak > copy.leak:
        _iterate(copy, voltages, unknowns, slot, leak, 0.0, stuck)
        leak *= _LEAK_STEP
    return _iterate(copy, voltages, unknowns, slot, copy.leak, 0.0, stuck)
