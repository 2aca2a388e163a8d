"""Factors of the Jacobian, and solving with them.

A linear network's factor is exact, and is used where it was made. Newton's factors need not be
exact, so they are made and kept in single precision, at half the work and half the memory.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from clln.engine.compiler import inline, kernel
from clln.engine.elimination import EMPTY, eliminate, entries_at, fill
from clln.engine.lanes import Lanes, Mask
from clln.engine.memory import FloatArray, Ints, Rows, Struct
from clln.engine.pattern import Pattern
from clln.engine.precision import HalfRows, PairRows, like, narrow, widen
from clln.engine.sweep import Edges, reference_for

ROUNDING = 2e-5  # the share of a step that a single-precision factor may get wrong


class Factor(Struct):
    """Each triangle is stored in the order in which a solve reads it."""

    reference: HalfRows  # two an edge: what a sweep needs to measure the drift from this factor
    inverse_pivots: Rows
    lower: HalfRows  # by rows
    upper: HalfRows  # by rows, as the pattern's columns, and divided by the pivots

    @classmethod
    def of(cls, rows: FloatArray, sizes: Sequence[int]) -> Self:
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        parts = [rows[first:last] for first, last in bounds]
        return cls(**dict(zip(cls.kind.fields, parts, strict=True)))


class Work(Struct):
    """Three views of the rows in which factors are made."""

    rows: Rows
    pairs: PairRows
    halves: HalfRows


@kernel
def factorize_exactly(pattern: Pattern, edges: Edges, work: Work) -> None:
    """From the slopes of the last sweep, which must be symmetric."""
    entries = work.rows + entries_at(pattern)
    fill(entries, 0, pattern.entries, EMPTY)
    for edge in range(edges.count):
        entries[pattern.places[2 * edge] >> 1] += edges.slopes[2 * edge]
    eliminate(pattern, work.rows)


@kernel
def renew(pattern: Pattern, edges: Edges, work: Work, factor: Factor, stale: Mask) -> None:
    """From the slopes of the last sweep. The other lanes keep their factor."""
    fill(work.pairs + entries_at(pattern), 0, pattern.entries, EMPTY)
    halves, reference = work.halves + 2 * entries_at(pattern), factor.reference
    for edge in range(edges.count):
        a, b = 2 * edge, 2 * edge + 1
        halves[pattern.places[a]] += narrow(edges.slopes[a])
        halves[pattern.places[b]] += narrow(edges.slopes[b])
        scale, part = reference_for(edges.slopes[a], edges.slopes[b])
        reference[a] = np.where(stale, scale, reference[a])
        reference[b] = np.where(stale, part, reference[b])
    eliminate(pattern, work.pairs)
    for column in range(pattern.columns):
        # Summed again in double precision, so that the rounded entries still conserve current.
        pivot, inverse = 0.0, work.halves[2 * column]
        for entry in range(pattern.starts[column], pattern.starts[column + 1]):
            pivot += widen(halves[2 * entry])
            share = halves[2 * entry + 1] * inverse
            factor.upper[entry] = np.where(stale, share, factor.upper[entry])
        factor.inverse_pivots[column] = np.where(stale, 1 / pivot, factor.inverse_pivots[column])
    for entry in range(pattern.row_starts[pattern.columns]):
        found = halves[2 * pattern.by_rows[entry]]
        factor.lower[entry] = np.where(stale, found, factor.lower[entry])


@inline
def _add_products(
    total: Any, entries: Any, nodes: Ints, vector: Any, at: int, count: int, step: int
) -> Any:
    """Two sums, to halve their chain. The caller puts the newest of the vector's rows last."""
    other = 0.0
    for _ in range(count >> 1):
        other += like(entries[at], total) * vector[nodes[at]]
        total += like(entries[at + step], total) * vector[nodes[at + step]]
        at += 2 * step
    total += other
    if count & 1:
        total += like(entries[at], total) * vector[nodes[at]]
    return total


@inline
def _add_upper(pattern: Pattern, total: Any, upper: Any, vector: Any, column: int) -> Any:
    first, last = pattern.starts[column], pattern.starts[column + 1]
    return _add_products(total, upper, pattern.rows, vector, last - 1, last - first, -1)


@kernel
def solve_exactly(pattern: Pattern, work: Work, unknowns: int, voltages: Rows) -> None:
    """The first `unknowns` voltages, from the later ones."""
    entries, none = work.rows + entries_at(pattern), 0 * voltages[unknowns]
    for column in range(unknowns - 1, -1, -1):
        voltages[column] = _add_upper(pattern, none, entries, voltages, column) * work.rows[column]


@inline
def substitute_forward(pattern: Pattern, factor: Factor, unknowns: int, inflow: Rows) -> None:
    """Hand each unknown's current on to later ones, leaving the change that it causes at home.
    Currents may nearly cancel, so they stay in double precision."""
    for row in range(unknowns):
        first, last = pattern.row_starts[row], pattern.row_starts[row + 1]
        total = _add_products(
            inflow[row], factor.lower, pattern.row_columns, inflow, first, last - first, 1
        )
        inflow[row] = total * factor.inverse_pivots[row]


@inline
def change_at(pattern: Pattern, factor: Factor, own: Lanes, changes: HalfRows, node: int) -> Lanes:
    """One step of back substitution, once the later `changes` are known."""
    change = changes[node] = _add_upper(pattern, narrow(own), factor.upper, changes, node)
    return widen(change)


@inline
def add_transposed_solution(pattern: Pattern, factor: Factor, given: Rows, found: Rows) -> None:
    """The steps of a solve, each mirrored, from the last to the first. `given` is spoilt."""
    for node in range(pattern.columns):
        own = given[node]
        for entry in range(pattern.starts[node], pattern.starts[node + 1]):
            given[pattern.rows[entry]] += widen(factor.upper[entry]) * own
    for node in range(pattern.columns - 1, -1, -1):
        change = given[node] * factor.inverse_pivots[node]
        found[node] += change
        for entry in range(pattern.row_starts[node], pattern.row_starts[node + 1]):
            given[pattern.row_columns[entry]] += widen(factor.lower[entry]) * change
