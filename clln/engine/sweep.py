"""One pass over the edges: each node's net current, and the Jacobian's entries."""

import functools
from typing import Annotated, Any

from clln.engine import laws
from clln.engine.compiler import Entry, inline
from clln.engine.lanes import Lanes
from clln.engine.memory import Floats, Ints, Rows, Struct, function_of
from clln.engine.precision import HalfRows, Single, narrow, widen


class Edges(Struct):
    """The edges of one copy of the network, and what a sweep leaves behind."""

    count: int
    ends: Ints  # two nodes an edge
    gates: Rows
    mismatched: bool
    mismatch: Rows  # two an edge: the threshold's shift, and the strength's factor
    leak: Rows
    inflow: Rows
    slopes: Rows  # two an edge: dI/dVa and -dI/dVb
    drift: Rows  # the greatest change of a slope since it was factorized, over its edge's mean


class Family(Struct):
    """Consecutive edges that obey one law."""

    sweep: Annotated[Any, function_of(Edges, Rows, HalfRows, int, int, Floats, bool)]
    first: int
    last: int
    settings: Floats


@inline
def reference_for(slope_a: Lanes, slope_b: Lanes) -> tuple[Single, Single]:
    """What a sweep needs to measure the drift from these slopes without dividing."""
    scale = 2 / (slope_a + slope_b)
    return narrow(scale), narrow(slope_a * scale)


@functools.cache
def compile_sweep(formula: laws.Formula) -> Entry:
    """The sweep with one law inlined. The solver calls it by address, and so stays cached."""
    law = inline(formula)

    def sweep(
        edges: Edges,
        voltages: Rows,
        reference: HalfRows,
        first: int,
        last: int,
        settings: Floats,
        keeps_slopes: bool,
    ) -> None:
        leak, drift = edges.leak[0], edges.drift[0]
        for edge in range(first, last):
            a, b = edges.ends[2 * edge], edges.ends[2 * edge + 1]
            va, vb, gate = voltages[a], voltages[b], edges.gates[edge]
            if edges.mismatched:
                gate -= edges.mismatch[2 * edge]
            current, slope_a, by_b = law(gate, va, vb, settings)
            slope_b = -by_b
            if edges.mismatched:
                factor = edges.mismatch[2 * edge + 1]
                current, slope_a, slope_b = factor * current, factor * slope_a, factor * slope_b
            current += leak * (va - vb)
            edges.inflow[a] -= current
            edges.inflow[b] += current
            slope_a, slope_b = leak + slope_a, leak + slope_b
            if keeps_slopes:
                edges.slopes[2 * edge], edges.slopes[2 * edge + 1] = slope_a, slope_b
            scale, share = widen(reference[2 * edge]), widen(reference[2 * edge + 1])
            moved_a, moved_b = slope_a * scale - share, slope_b * scale + (share - 2)
            drift = max(drift, max(abs(moved_a), abs(moved_b)))
        edges.drift[0] = drift

    return Entry(sweep, formula.__name__ if formula in laws.BUILT_IN else None)
