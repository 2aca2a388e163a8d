"""One pass over the edges: each node's net current, and the Jacobian's entries."""

import functools
from typing import Annotated, Any

from clln.engine import laws
from clln.engine.compiler import Entry, inline
from clln.engine.lanes import Lanes
from clln.engine.memory import Floats, Ints, Rows, Struct, function_of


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

    sweep: Annotated[Any, function_of(Edges, Rows, Rows, int, int, Floats)]
    first: int
    last: int
    settings: Floats


@inline
def reference_for(slope_a: Lanes, slope_b: Lanes) -> tuple[Lanes, Lanes]:
    """What a sweep needs to measure the drift from these slopes without dividing."""
    scale = 1 / (slope_a + slope_b)
    return scale, (slope_a - slope_b) * scale


@functools.cache
def compile_sweep(formula: laws.Formula) -> Entry:
    """The sweep with one law inlined. The solver calls it by address, and so stays cached."""
    law = inline(formula)

    def sweep(
        edges: Edges,
        voltages: Rows,
        reference: Rows,
        first: int,
        last: int,
        settings: Floats,
    ) -> None:
        leak, drift = edges.leak[0], edges.drift[0]
        for edge in range(first, last):
            a, b = edges.ends[2 * edge], edges.ends[2 * edge + 1]
            va, vb, gate = voltages[a], voltages[b], edges.gates[edge]
            if edges.mismatched:
                current, by_a, by_b = law(gate - edges.mismatch[2 * edge], va, vb, settings)
                factor = edges.mismatch[2 * edge + 1]
                current, by_a, by_b = factor * current, factor * by_a, factor * by_b
            else:
                current, by_a, by_b = law(gate, va, vb, settings)
            current += leak * (va - vb)
            edges.inflow[a] -= current
            edges.inflow[b] += current
            slope_a, slope_b = leak + by_a, leak - by_b
            edges.slopes[2 * edge], edges.slopes[2 * edge + 1] = slope_a, slope_b
            scale, skew = reference[2 * edge], reference[2 * edge + 1]
            together = (slope_a + slope_b) * scale - 1
            apart = (slope_a - slope_b) * scale - skew
            drift = max(drift, abs(together) + abs(apart))
        edges.drift[0] = drift

    return Entry(sweep, formula.__name__ if formula in laws.BUILT_IN else None)
