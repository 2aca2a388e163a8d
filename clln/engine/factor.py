"""Sparse LU as star-mesh transforms.

The entries are conductances, and a pivot is the sum of its column because current is conserved.
Nothing is subtracted, so a 1 nS leak beside a 1 mS channel loses no digits.

A factor is one block of rows: inverse pivots, the lower triangle, then the transposed upper one.
A symmetric factor has no upper triangle.
"""

from collections.abc import Callable

from clln.engine.compiler import inline, kernel
from clln.engine.memory import Ints, Rows
from clln.engine.pattern import Pattern


def factor_rows(pattern: Pattern, symmetric: bool) -> int:
    return pattern.columns + pattern.entries * (1 if symmetric else 2)


@inline
def fill(rows: Rows, first: int, last: int, value: float) -> None:
    for index in range(first, last):
        rows[index] = value


@inline
def _triangles(pattern: Pattern, factor: Rows, symmetric: bool) -> tuple[Rows, Rows]:
    lower = factor + pattern.columns
    return lower, lower + (0 if symmetric else pattern.entries)


def _spread_panel(width: int) -> Callable[[Pattern, Rows, Rows, Rows, int, Ints], int]:
    """Unrolled for one width, so that the panel's multipliers stay in registers."""

    def spread(
        pattern: Pattern, own: Rows, other: Rows, pivots: Rows, first: int, links: Ints
    ) -> int:
        starts = pattern.starts + first
        height = starts[width] - starts[width - 1]
        rows = pattern.rows + starts[width - 1]
        at0 = starts[1] - height
        at1 = starts[min(2, width)] - height
        at2 = starts[min(3, width)] - height
        at3 = starts[min(4, width)] - height
        for j in range(height):
            if rows[j] >= pattern.columns:
                return j
            end, offsets = own + pattern.starts[rows[j] + 1], pattern.offsets + links[j]
            by0 = other[at0 + j] * pivots[first]
            by1 = other[at1 + j] * pivots[first + min(1, width - 1)]
            by2 = other[at2 + j] * pivots[first + min(2, width - 1)]
            by3 = other[at3 + j] * pivots[first + min(3, width - 1)]
            for i in range(j + 1, height):
                total = end[offsets[i]] + own[at0 + i] * by0
                if width > 1:
                    total += own[at1 + i] * by1
                if width > 2:
                    total += own[at2 + i] * by2
                if width > 3:
                    total += own[at3 + i] * by3
                end[offsets[i]] = total
        return height

    spread.__qualname__ += str(width)
    return inline(spread)


_spread1, _spread2, _spread3, _spread4 = map(_spread_panel, (1, 2, 3, 4))


@inline
def _spread_column(
    starts: Ints, own: Rows, other: Rows, pivots: Rows, column: int, last: int
) -> None:
    """Eliminate a column from the later columns of its own panel."""
    for target in range(column + 1, last):
        at = starts[column] + target - column
        by = other[at - 1] * pivots[column]
        into = own + starts[target]
        for i in range(starts[target + 1] - starts[target]):
            into[i] += own[at + i] * by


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

    links = pattern.links
    for panel in range(pattern.panels):
        first, last = pattern.panel_starts[panel], pattern.panel_starts[panel + 1]
        for column in range(first, last):
            pivot = lower[pattern.starts[column]]
            for entry in range(pattern.starts[column] + 1, pattern.starts[column + 1]):
                pivot += lower[entry]
            factor[column] = 1 / pivot
            _spread_column(pattern.starts, lower, upper, factor, column, last)
            if not symmetric:
                _spread_column(pattern.starts, upper, lower, factor, column, last)
        used = 0
        for side in range(sides):
            own, other = (upper, lower) if side else (lower, upper)
            if last - first == 1:
                used = _spread1(pattern, own, other, factor, first, links)
            elif last - first == 2:
                used = _spread2(pattern, own, other, factor, first, links)
            elif last - first == 3:
                used = _spread3(pattern, own, other, factor, first, links)
            else:
                used = _spread4(pattern, own, other, factor, first, links)
        links = links + used


@inline
def substitute_forward(pattern: Pattern, factor: Rows, unknowns: int, vector: Rows) -> None:
    """Hand each unknown's current on to later nodes. Rows past `unknowns` are spoilt."""
    lower = factor + pattern.columns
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
