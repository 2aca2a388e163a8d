"""Sparse LU as star-mesh transforms.

The entries are conductances, and a pivot is the sum of its column because current is conserved.
Nothing is subtracted, so a 1 nS leak beside a 1 mS channel loses no digits, even in single
precision.

The work is one block of rows: inverse pivots, scratch, then the entries below the diagonal. These
are lanes if the matrix is symmetric, and else pairs.
"""

from typing import Any, TypeAlias

from clln.engine.compiler import inline, kernel
from clln.engine.memory import Ints, Rows
from clln.engine.pattern import PANEL_WIDTH, Pattern
from clln.engine.precision import leading, partner

Four: TypeAlias = tuple[Any, Any, Any, Any]
_SCRATCH = 4 * PANEL_WIDTH
EMPTY = 1e-30  # S; sums that start here never become subnormal, which some processors punish


def work_rows(pattern: Pattern) -> int:
    return pattern.columns + _SCRATCH + pattern.entries


@inline
def entries_at(pattern: Pattern) -> int:
    return pattern.columns + _SCRATCH


@inline
def fill(rows: Rows, first: int, last: int, value: float) -> None:
    for index in range(first, last):
        rows[index] = value


@inline
def _add_scaled(totals: Four, rows: Rows, scale: Any) -> Four:
    return (
        totals[0] + rows[0] * scale,
        totals[1] + rows[1] * scale,
        totals[2] + rows[2] * scale,
        totals[3] + rows[3] * scale,
    )


@inline
def _gather_column(starts: Ints, entries: Rows, pivots: Rows, first: int, column: int) -> None:
    """Bring a column up to date with the earlier columns of its entries panel."""
    height = starts[column + 1] - starts[column]
    for i in range(0, height, 4):
        into = entries + starts[column] + i
        totals = into[0], into[1], into[2], into[3]
        for k in range(first, column):
            at = starts[k + 1] - height
            totals = _add_scaled(totals, entries + at + i, partner(entries[at - 1]) * pivots[k])
        into[0] = totals[0]
        if i + 1 < height:
            into[1] = totals[1]
        if i + 2 < height:
            into[2] = totals[2]
        if i + 3 < height:
            into[3] = totals[3]


@inline
def _spread_narrow(
    pattern: Pattern,
    entries: Rows,
    pivots: Rows,
    column: int,
    links: Ints,
    targets: int,
    two: bool,
) -> None:
    """Eliminate the last `column` of a panel, or its last `two`, from later panels."""
    at = pattern.starts[column]
    height = pattern.starts[column + 1] - at
    before = at - height
    for j in range(targets):
        end = entries + pattern.starts[pattern.rows[at + j] + 1]
        offsets = pattern.offsets + links[j]
        scale = partner(entries[at + j]) * pivots[column]
        if two:
            earlier = partner(entries[before + j]) * pivots[column - 1]
            for i in range(j + 1, height):
                total = end[offsets[i]] + entries[at + i] * scale
                end[offsets[i]] = total + entries[before + i] * earlier
        else:
            for i in range(j + 1, height):
                end[offsets[i]] += entries[at + i] * scale


@inline
def _scatter(
    pattern: Pattern,
    entries: Rows,
    rows: Ints,
    links: Ints,
    j: int,
    i: int,
    height: int,
    totals: Four,
) -> None:
    end, offsets = entries + pattern.starts[rows[j] + 1], pattern.offsets + links[j] + i
    if j < i:
        end[offsets[0]] += totals[0]
    if j < i + 1 < height:
        end[offsets[1]] += totals[1]
    if j < i + 2 < height:
        end[offsets[2]] += totals[2]
    if i + 3 < height:
        end[offsets[3]] += totals[3]


@kernel
def _spread_wide(
    pattern: Pattern,
    entries: Rows,
    pivots: Rows,
    first: int,
    last: int,
    links: Ints,
    targets: int,
) -> None:
    """Eliminate a panel from later ones, in tiles of 4 x 4 sums that stay in registers. Tiles
    overhang the panel, and what they find there is dropped."""
    starts, rows = pattern.starts, pattern.rows + pattern.starts[last - 1]
    height, zero = starts[last] - starts[last - 1], 0 * pivots[first] + EMPTY
    scales = pivots + pattern.columns
    for j in range(0, targets, 4):
        for k in range(first, last):
            for column in range(4):
                scales[4 * (k - first) + column] = (
                    partner(entries[starts[k + 1] - height + j + column]) * pivots[k]
                )
        for i in range(j + 1, height, 4):
            one = two = three = four = (zero, zero, zero, zero)
            for k in range(first, last):
                part, by = entries + (starts[k + 1] - height + i), scales + 4 * (k - first)
                one, two = _add_scaled(one, part, by[0]), _add_scaled(two, part, by[1])
                three, four = _add_scaled(three, part, by[2]), _add_scaled(four, part, by[3])
            _scatter(pattern, entries, rows, links, j, i, height, one)
            if j + 1 < targets:
                _scatter(pattern, entries, rows, links, j + 1, i, height, two)
            if j + 2 < targets:
                _scatter(pattern, entries, rows, links, j + 2, i, height, three)
            if j + 3 < targets:
                _scatter(pattern, entries, rows, links, j + 3, i, height, four)


@kernel
def eliminate(pattern: Pattern, work: Rows) -> None:
    """Turn the assembled entries into the factor's, in place."""
    entries, starts = work + entries_at(pattern), pattern.starts
    for panel in range(pattern.panels):
        first, last = pattern.panel_starts[panel], pattern.panel_starts[panel + 1]
        for column in range(first, last):
            if column > first:
                _gather_column(starts, entries, work, first, column)
            pivot = entries[starts[column]]
            for entry in range(starts[column] + 1, starts[column + 1]):
                pivot += entries[entry]
            work[column] = 1 / leading(pivot)
        links = pattern.links + pattern.link_starts[panel]
        targets = pattern.link_starts[panel + 1] - pattern.link_starts[panel]
        if last - first > 2:
            _spread_wide(pattern, entries, work, first, last, links, targets)
        else:
            _spread_narrow(pattern, entries, work, last - 1, links, targets, last - first == 2)
