"""Safeguarded Newton iteration that reuses a factor for as long as it is accurate.

Every decision is made lane by lane, so a run's bits do not depend on the runs beside it.
"""

from typing import Annotated, Any

import numpy as np

from clln.engine.compiler import inline, kernel
from clln.engine.elimination import fill
from clln.engine.factor import ROUNDING, Factor, Work, change_at, renew, substitute_forward
from clln.engine.lanes import Lanes, Mask, any_lane
from clln.engine.memory import Rows, Struct, table_of
from clln.engine.pattern import Pattern
from clln.engine.precision import HalfRows
from clln.engine.sweep import Edges, Family

TOLERANCE = 2.5e-10  # V, on an estimate of the error; the promise is 1e-9
_SHARPEST_BEND = 1e-6  # V over which a slope can double: the leak over a transistor's strength
LEAST_DRIFT = 0.01  # below this a factor is as good as new
MOST_DRIFT = 0.3  # above this it is not trusted
_PATIENCE = 5  # iterations, before a factor between the two is replaced
_ITERATIONS = 25
_CACHED_ENTRIES = 5000  # past this, sweeping again costs less than storing every sweep's slopes
_FIRST_LEAK = 1.0  # S
_LEAK_STAGES = 200


class Copy(Struct):
    """One copy of the network, with its remembered factors."""

    pattern: Pattern
    edges: Edges
    families: Annotated[Any, table_of(Family)]
    family_count: int
    node_count: int
    leak: float
    symmetric: bool
    work: Work
    factors: Annotated[Any, table_of(Factor)]
    factor_count: int
    changes: HalfRows
    checkpoint: Rows


@inline
def factor_of(copy: Copy, sample: int) -> Factor:
    return copy.factors[min(sample, copy.factor_count - 1)]


@inline
def sweep(copy: Copy, voltages: Rows, factor: Factor, keeps_slopes: bool) -> Lanes:
    """Returns the drift of the slopes from the factor's.

    An iteration on that factor leaves at most about this share of the error.
    """
    edges, reference = copy.edges, factor.reference
    fill(edges.inflow, 0, copy.node_count, 0.0)
    edges.drift[0] = 0.0
    for index in range(copy.family_count):
        family = copy.families[index]
        family.sweep(
            edges, voltages, reference, family.first, family.last, family.settings, keeps_slopes
        )
    return edges.drift[0]


@kernel
def power(copy: Copy, voltages: Rows, first_pinned: int) -> Lanes:
    """What the pinned nodes deliver, in watts."""
    sweep(copy, voltages, copy.factors[0], False)
    total = 0.0
    for node in range(first_pinned, copy.node_count):
        total -= copy.edges.inflow[node] * voltages[node]
    return total


@kernel
def _iterate(
    copy: Copy, voltages: Rows, unknowns: int, factor: Factor, first_drift: Lanes, pending: Mask
) -> Mask:
    # A passive network keeps every node within the range of the pinned ones.
    low = high = voltages[unknowns]
    for node in range(unknowns + 1, copy.node_count):
        low, high = min(low, voltages[node]), max(high, voltages[node])
    for node in range(unknowns):
        voltages[node] = np.where(pending, min(max(voltages[node], low), high), voltages[node])

    pattern, inflow = copy.pattern, copy.edges.inflow
    fill(copy.changes, unknowns, copy.node_count, 0.0)
    step = clipped = drift = low - low
    small = pattern.entries < _CACHED_ENTRIES
    for iteration in range(_ITERATIONS):
        drift_before, drift = drift, max(ROUNDING, sweep(copy, voltages, factor, small))
        if iteration > 0:
            error = clipped + step * max(drift_before, drift)
            pending &= ~((error < TOLERANCE) & (drift < MOST_DRIFT))
            if not any_lane(pending):
                break
        later = MOST_DRIFT if iteration < _PATIENCE else LEAST_DRIFT
        stale = pending & ~(drift <= (later if iteration else first_drift))  # NaN in an unused lane
        if any_lane(stale):
            if not small:
                sweep(copy, voltages, factor, True)
            renew(pattern, copy.edges, copy.work, factor, stale)
            drift = np.where(stale, ROUNDING, drift)

        substitute_forward(pattern, factor, unknowns, inflow)
        step = clipped = low - low
        for node in range(unknowns - 1, -1, -1):
            change = change_at(pattern, factor, inflow[node], copy.changes, node)
            wanted = voltages[node] + change
            allowed = min(max(wanted, low), high)
            voltages[node] = np.where(pending, allowed, voltages[node])
            step = max(step, abs(change))
            clipped += abs(wanted - allowed)  # a sum, so that it carries any NaN

        # Until the next sweep, assume the worst of how the slopes changed along this step.
        pending &= ~(clipped + step * (drift + step * (1 / _SHARPEST_BEND)) < TOLERANCE)
        if not any_lane(pending):
            break
    return pending


@kernel
def _step_leak_down(copy: Copy, voltages: Rows, unknowns: int, factor: Factor, stuck: Mask) -> Mask:
    """A large leak makes the network nearly linear. Follow its solution down to the true leak,
    going back for a shorter step after each failure."""
    solved: Lanes = np.where(stuck, _FIRST_LEAK, copy.leak)
    ratio: Lanes = np.where(stuck, 0.1, 1.0)
    for node in range(unknowns):
        copy.checkpoint[node] = voltages[node]
    for _ in range(_LEAK_STAGES):
        leak = copy.edges.leak[0] = max(solved * ratio, copy.leak)
        failed = _iterate(copy, voltages, unknowns, factor, 0 * leak + LEAST_DRIFT, stuck)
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
    copy: Copy, voltages: Rows, unknowns: int, factor: Factor, first_drift: Lanes, active: Mask
) -> Mask:
    """Solve for the first `unknowns` voltages, from the guess in them, and return the lanes that
    did not converge. The first step takes a new factor if the drift passes `first_drift`."""
    stuck = _iterate(copy, voltages, unknowns, factor, first_drift, active)
    return _step_leak_down(copy, voltages, unknowns, factor, stuck) if any_lane(stuck) else stuck
