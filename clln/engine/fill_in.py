"""Which entries elimination fills in."""

import numpy as np
from scipy import sparse

from clln.engine.compiler import Entry
from clln.engine.memory import Counters, IntArray, Ints, Struct

MOST_ENTRIES = 25_000_000


class TooDenseError(Exception):
    pass


class _Walk(Struct):
    size: int
    columns: int  # the rest are never eliminated
    starts: Ints  # of the matrix's rows
    neighbours: Ints
    parents: Counters
    last_row: Counters  # that reached each column
    cursors: Counters  # each advances by its column's entries
    writes: bool
    rows: Counters


@Entry
def _walk_rows(walk: _Walk) -> None:
    """A row of the factor holds the paths up the elimination tree from the row's neighbours."""
    entries = 0
    for row in range(walk.size):
        for at in range(walk.starts[row], walk.starts[row + 1]):
            column = walk.neighbours[at]
            while column < min(row, walk.columns) and walk.last_row[column] != row:
                if walk.writes:
                    walk.rows[walk.cursors[column]] = row
                walk.cursors[column] += 1
                walk.last_row[column], walk.parents[column] = row, min(walk.parents[column], row)
                column, entries = walk.parents[column], entries + 1
        if entries > MOST_ENTRIES:
            return


def _walk(joined: sparse.csr_array, cursors: IntArray, rows: IntArray) -> IntArray:
    size, columns = joined.shape[0], len(cursors)
    walk = _Walk(
        size=size,
        columns=columns,
        starts=joined.indptr,
        neighbours=joined.indices,
        parents=np.full(columns, size, dtype=np.int64),
        last_row=np.full(columns, -1, dtype=np.int64),
        cursors=cursors,
        writes=len(rows) > 0,
        rows=rows,
    )
    _walk_rows(walk)
    return walk.parents


def column_counts(joined: sparse.csr_array, columns: int) -> tuple[IntArray, IntArray]:
    """The entries in each of the factor's first columns, and each one's parent in the tree."""
    counts = np.zeros(columns, dtype=np.int64)
    parents = _walk(joined, counts, counts[:0])
    if counts.sum() > MOST_ENTRIES:
        raise TooDenseError(f"its factor would pass the limit of {MOST_ENTRIES:,} entries")
    return counts, parents


def filled_rows(joined: sparse.csr_array, starts: IntArray) -> IntArray:
    """The rows of all columns in turn, given where each column starts."""
    rows = np.empty(starts[-1], dtype=np.int64)
    _walk(joined, starts[:-1].copy(), rows)
    return rows
