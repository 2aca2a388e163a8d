"""One pass over the edges: each node's net current, and the Jacobian's entries."""

import functools
from typing import Annotated, Any

from clln.engine import laws
from clln.engine.compiler import Entry, inline
from clln.engine.memory import Floats, Ints, Rows, Struct, function_of


class Edges(Struct):
    """The edges of one copy of the network, and what a sweep leaves behind."""

    ends: Ints  # two nodes an edge
    gates: Rows
    mismatched: bool
    mismatch: Rows  # two an edge: the threshold's shift, and the strength's factor
    inflow: Rows
    slopes: Rows  # two an edge: dI/dVa and -dI/dVb
    extremes: Rows  # the least and the greatest slope, as multiples of the factorized one


class Family(Struct):
    """Consecutive edges that obey one law."""

    sweep: Annotated[Any, function_of(Edges, Rows, Rows, float, int, int, Floats)]
    first: int
    last: int
    settings: Floats


@functools.cache
def compile_sweep(formula: laws.Formula) -> Entry:
    """The sweep with one law inlined. The solver calls it by address, and so stays cached."""
    law = inline(formula)

    def sweep(
        edges: Edges,
        voltages: Rows,
        inverse_slopes: Rows,
        leak: float,
        first: int,
        last: int,
        settings: Floats,
    ) -> None:
        least, greatest = edges.extremes[0], edges.extremes[1]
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
            ratio_a = slope_a * inverse_slopes[2 * edge]
            ratio_b = slope_b * inverse_slopes[2 * edge + 1]
            least = min(least, min(ratio_a, ratio_b))
            greatest = max(greatest, max(ratio_a, ratio_b))
        edges.extremes[0], edges.extremes[1] = least, greatest

    return Entry(sweep, formula.__name__ if formula.__module__ == laws.__name__ else None)
