"""Sparse LU as star-mesh transforms.

The entries are conductances, and a pivot is the sum of its column because current is conserved.
Nothing is subtracted, so a 1 nS leak beside a 1 mS channel loses no digits.

A factor is one block of rows: inverse pivots, scratch, the lower triangle, then the transposed
upper one. A symmetric factor has no upper triangle.
"""

from typing import TypeAlias

from clln.engine.compiler import inline, kernel
from clln.engine.lanes import Lanes
from clln.engine.memory import Ints, Rows
from clln.engine.pattern import PANEL_WIDTH, Pattern

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
_SCRATCH = 4 * PANEL_WIDTH


def factor_rows(pattern: Pattern, symmetric: bool) -> int:
    return pattern.columns + _SCRATCH + pattern.entries * (1 if symmetric else 2)


@inline
def fill(rows: Rows, first: int, last: int, value: float) -> None:
    for index in range(first, last):
        rows[index] = value


@inline
def _triangles(pattern: Pattern, factor: Rows, symmetric: bool) -> tuple[Rows, Rows]:
    lower = factor + pattern.columns + _SCRATCH
    return lower, lower + (0 if symmetric else pattern.entries)


@inline
def _add_scaled(totals: Four, rows: Rows, scale: Lanes) -> Four:
    return (
        totals[0] + rows[0] * scale,
        totals[1] + rows[1] * scale,
        totals[2] + rows[2] * scale,
        totals[3] + rows[3] * scale,
    )


@inline
def _gather_column(
    starts: Ints, own: Rows, other: Rows, pivots: Rows, first: int, column: int
) -> None:
    """Bring a column up to date with the earlier columns of its own panel."""
    height = starts[column + 1] - starts[column]
    for i in range(0, height, 4):
        into = own + starts[column] + i
        totals = into[0], into[1], into[2], into[3]
        for k in range(first, column):
            at = starts[k + 1] - height
            totals = _add_scaled(totals, own + at + i, other[at - 1] * pivots[k])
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
    own: Rows,
    other: Rows,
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
        end, offsets = own + pattern.starts[pattern.rows[at + j] + 1], pattern.offsets + links[j]
        scale = other[at + j] * pivots[column]
        if two:
            earlier = other[before + j] * pivots[column - 1]
            for i in range(j + 1, height):
                end[offsets[i]] = end[offsets[i]] + own[at + i] * scale + own[before + i] * earlier
        else:
            for i in range(j + 1, height):
                end[offsets[i]] += own[at + i] * scale


@inline
def _scatter(
    pattern: Pattern, own: Rows, rows: Ints, links: Ints, j: int, i: int, height: int, totals: Four
) -> None:
    end, offsets = own + pattern.starts[rows[j] + 1], pattern.offsets + links[j] + i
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
    own: Rows,
    other: Rows,
    pivots: Rows,
    first: int,
    last: int,
    links: Ints,
    targets: int,
) -> None:
    """Eliminate a panel from later ones, in tiles of 4 x 4 sums that stay in registers. Tiles
    overhang the panel, and what they find there is dropped."""
    starts, rows = pattern.starts, pattern.rows + pattern.starts[last - 1]
    height, zero = starts[last] - starts[last - 1], pivots[first] - pivots[first]
    scales = pivots + pattern.columns
    for j in range(0, targets, 4):
        for k in range(first, last):
            for column in range(4):
                scales[4 * (k - first) + column] = (
                    other[starts[k + 1] - height + j + column] * pivots[k]
                )
        for i in range(j + 1, height, 4):
            one = two = three = four = (zero, zero, zero, zero)
            for k in range(first, last):
                part, by = own + (starts[k + 1] - height + i), scales + 4 * (k - first)
                one, two = _add_scaled(one, part, by[0]), _add_scaled(two, part, by[1])
                three, four = _add_scaled(three, part, by[2]), _add_scaled(four, part, by[3])
            _scatter(pattern, own, rows, links, j, i, height, one)
            if j + 1 < targets:
                _scatter(pattern, own, rows, links, j + 1, i, height, two)
            if j + 2 < targets:
                _scatter(pattern, own, rows, links, j + 2, i, height, three)
            if j + 3 < targets:
                _scatter(pattern, own, rows, links, j + 3, i, height, four)


@kernel
def factorize(pattern: Pattern, slopes: Rows, edges: int, factor: Rows, symmetric: bool) -> None:
    lower, upper = _triangles(pattern, factor, symmetric)
    sides = 1 if symmetric else 2
    fill(lower, 0, sides * pattern.entries, 0.0)
    if symmetric:
        for edge in range(edges):
            lower[min(pattern.places[2 * edge], pattern.places[2 * edge + 1])] += slopes[2 * edge]
    else:
        for index in range(2 * edges):
            lower[pattern.places[index]] += slopes[index]

    for panel in range(pattern.panels):
        first, last = pattern.panel_starts[panel], pattern.panel_starts[panel + 1]
        for column in range(first, last):
            for side in range(sides if column > first else 0):
                own, other = (upper, lower) if side else (lower, upper)
                _gather_column(pattern.starts, own, other, factor, first, column)
            pivot = lower[pattern.starts[column]]
            for entry in range(pattern.starts[column] + 1, pattern.starts[column + 1]):
                pivot += lower[entry]
            factor[column] = 1 / pivot
        links = pattern.links + pattern.link_starts[panel]
        targets = pattern.link_starts[panel + 1] - pattern.link_starts[panel]
        for side in range(sides):
            own, other = (upper, lower) if side else (lower, upper)
            if last - first > 2:
                _spread_wide(pattern, own, other, factor, first, last, links, targets)
            else:
                _spread_narrow(
                    pattern, own, other, factor, last - 1, links, targets, last - first == 2
                )


@inline
def substitute_forward(pattern: Pattern, factor: Rows, unknowns: int, vector: Rows) -> None:
    """Hand each unknown's current on to later nodes. Rows past `unknowns` are spoilt."""
    lower, _ = _triangles(pattern, factor, True)
    for column in range(unknowns):
        share = vector[column] * factor[column]
        for entry in range(pattern.starts[column], pattern.starts[column + 1]):
            vector[pattern.rows[entry]] += lower[entry] * share


@inline
def substitute_back(
    pattern: Pattern, factor: Rows, symmetric: bool, unknowns: int, vector: Rows
) -> None:
    """Turn the first `unknowns` rows from currents into voltages. Later rows hold voltages."""
    _, upper = _triangles(pattern, factor, symmetric)
    for column in range(unknowns - 1, -1, -1):
        # Far rows first, as the nearest was computed last; and two sums, to halve their chain.
        first, entry = pattern.starts[column], pattern.starts[column + 1] - 1
        total, other = vector[column], upper[entry] * vector[pattern.rows[entry]]
        while entry > first + 1:
            total += upper[entry - 1] * vector[pattern.rows[entry - 1]]
            other += upper[entry - 2] * vector[pattern.rows[entry - 2]]
            entry -= 2
        if entry > first:
            total += upper[first] * vector[pattern.rows[first]]
        vector[column] = (total + other) * factor[column]
