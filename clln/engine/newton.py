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
from clln.engine.sweep import Edges, Family, reference_for

TOLERANCE = 2.5e-10  # V, on an estimate of the error; the promise is 1e-9
_SHARPEST_BEND = 1e-6  # V over which a slope can double: the leak over a transistor's strength
_LEAST_DRIFT = 0.02  # below this a factor is as good as new
_MOST_DRIFT = 0.3  # above this it is not trusted
_PATIENCE = 5  # iterations, before a factor between the two is replaced
_ITERATIONS = 25
_FIRST_LEAK = 1.0  # S
_LEAK_STAGES = 200


class Copy(Struct):
    """One copy of the network, with its remembered factors.

    A slot holds the slopes that were factorized, their reference for the drift, and the factor.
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
    checkpoint: Rows


@inline
def slot_of(copy: Copy, sample: int) -> Rows:
    return copy.slots + min(sample, copy.slot_count - 1) * copy.slot_rows


@inline
def factor_in(copy: Copy, slot: Rows) -> Rows:
    return slot + 4 * copy.edge_count


@inline
def sweep(copy: Copy, voltages: Rows, slot: Rows) -> Lanes:
    """Returns the drift of the slopes from those in the slot.

    An iteration on the slot's factor leaves at most about this share of the error.
    """
    edges, reference = copy.edges, slot + 2 * copy.edge_count
    fill(edges.inflow, 0, copy.node_count, 0.0)
    edges.drift[0] = 0.0
    for index in range(copy.family_count):
        family = copy.families[index]
        family.sweep(edges, voltages, reference, family.first, family.last, family.settings)
    return edges.drift[0]


@kernel
def power(copy: Copy, voltages: Rows, first_pinned: int) -> Lanes:
    """What the pinned nodes deliver, in watts."""
    sweep(copy, voltages, copy.slots)
    total = 0.0
    for node in range(first_pinned, copy.node_count):
        total -= copy.edges.inflow[node] * voltages[node]
    return total


@inline
def _refresh(copy: Copy, slot: Rows, stale: Mask) -> None:
    """The other lanes keep their slopes, and so get the same factor again."""
    count = 2 * copy.edge_count
    for index in range(0, count, 2):
        slope_a = slot[index] = np.where(stale, copy.edges.slopes[index], slot[index])
        slope_b = slot[index + 1] = np.where(stale, copy.edges.slopes[index + 1], slot[index + 1])
        slot[count + index], slot[count + index + 1] = reference_for(slope_a, slope_b)
    factorize(copy.pattern, slot, copy.edge_count, factor_in(copy, slot), copy.symmetric)


@kernel
def _iterate(
    copy: Copy, voltages: Rows, unknowns: int, slot: Rows, renew: bool, pending: Mask
) -> Mask:
    # A passive network keeps every node within the range of the pinned ones.
    low = high = voltages[unknowns]
    for node in range(unknowns + 1, copy.node_count):
        low, high = min(low, voltages[node]), max(high, voltages[node])
    for node in range(unknowns):
        voltages[node] = np.where(pending, min(max(voltages[node], low), high), voltages[node])

    pattern, factor, change = copy.pattern, factor_in(copy, slot), copy.edges.inflow
    step = clipped = drift = low - low
    for iteration in range(_ITERATIONS):
        drift_before, drift = drift, sweep(copy, voltages, slot)
        if iteration > 0:
            error = clipped + step * max(drift_before, drift)
            pending &= ~((error < TOLERANCE) & (drift < _MOST_DRIFT))
            if not any_lane(pending):
                break
        # All lanes pay for a factorization, so they ask for one at the same moments.
        particular = (iteration == 0 and renew) or iteration >= _PATIENCE
        fresh = drift <= (_LEAST_DRIFT if particular else _MOST_DRIFT)  # NaN in an unused lane
        stale = pending & ~fresh
        if any_lane(stale):
            _refresh(copy, slot, stale)
            drift = np.where(stale, 0.0, drift)

        substitute_forward(pattern, factor, unknowns, change)
        fill(change, unknowns, copy.node_count, 0.0)
        substitute_back(pattern, factor, copy.symmetric, unknowns, change)
        step = clipped = low - low
        for node in range(unknowns):
            wanted = voltages[node] + change[node]
            allowed = min(max(wanted, low), high)
            voltages[node] = np.where(pending, allowed, voltages[node])
            step = max(step, abs(change[node]))
            clipped += abs(wanted - allowed)  # a sum, so that it carries any NaN

        # Until the next sweep, assume the worst of how the slopes changed along this step.
        pending &= ~(clipped + step * (drift + step * (1 / _SHARPEST_BEND)) < TOLERANCE)
        if not any_lane(pending):
            break
    return pending


@kernel
def _step_leak_down(copy: Copy, voltages: Rows, unknowns: int, slot: Rows, stuck: Mask) -> Mask:
    """A large leak makes the network nearly linear. Follow its solution down to the true leak,
    going back for a shorter step after each failure."""
    solved: Lanes = np.where(stuck, _FIRST_LEAK, copy.leak)
    ratio: Lanes = np.where(stuck, 0.1, 1.0)
    for node in range(unknowns):
        copy.checkpoint[node] = voltages[node]
    for _ in range(_LEAK_STAGES):
        leak = copy.edges.leak[0] = max(solved * ratio, copy.leak)
        failed = _iterate(copy, voltages, unknowns, slot, True, stuck)
        for node in range(unknowns):
            kept = np.where(failed, copy.checkpoint[node], voltages[node])
            voltages[node] = copy.checkpoint[node] = kept
        solved = np.where(failed, solved, leak)
        ratio = np.where(failed, np.sqrt(ratio), max(ratio * np.sqrt(ratio), 0.1))
        stuck &= solved > copy.leak
        if not any_lane(stuck):
            break
    copy.edges.leak[0] = copy.leak
    return stuck


@inline
def settle(
    copy: Copy, voltages: Rows, unknowns: int, slot: Rows, renew: bool, active: Mask
) -> Mask:
    """Solve for the first `unknowns` voltages, from the guess in them, and return the lanes that
    did not converge. With `renew`, a slightly aged factor is replaced before the first step."""
    stuck = _iterate(copy, voltages, unknowns, slot, renew, active)
    return _step_leak_down(copy, voltages, unknowns, slot, stuck) if any_lane(stuck) else stuck
