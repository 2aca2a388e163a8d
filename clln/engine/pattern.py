"""Symbolic analysis: the factor's pattern, shared by all runs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clln.engine.fill_in import column_counts, filled_rows
from clln.engine.memory import IntArray, Ints, Struct
from clln.engine.ordering import fill_reducing_order

PANEL_WIDTH = 16


class Pattern(Struct):
    """The factor's entries below the diagonal, by columns. A panel is a few neighbouring columns
    with the same rows below it."""

    columns: int
    starts: Ints  # of each column's entries
    rows: Ints
    panels: int
    panel_starts: Ints  # each panel's first column
    # For each row of each panel in turn, where the panel's later rows lie in that row's column:
    # the panel's i-th row is offsets[link + i] entries from that column's end.
    link_starts: Ints  # of each panel
    links: Ints
    offsets: Ints
    places: Ints  # for each slope: twice its entry, plus one in the upper triangle
    entries: int  # with spares for edges between two sources, and for tiles
    # The unknowns' entries again, row by row.
    row_starts: Ints
    row_columns: Ints
    by_rows: Ints


@dataclass(frozen=True)
class Layout:
    """Nodes in the order of elimination: inner nodes, outputs, then sources."""

    position: IntArray  # of each of the network's nodes
    ends: IntArray  # positions, (edge, 2)
    inner: int
    unknowns: int  # inner nodes and outputs
    pattern: Pattern


def analyse(
    nodes: int, ends: IntArray, sources: IntArray, outputs: IntArray, separate_sources: bool
) -> Layout:
    """Order the nodes and find the fill.

    With `separate_sources` each source has a row, so a linear network's state takes one back
    substitution. Without it they share one.
    """
    inner = np.setdiff1d(np.arange(nodes), np.concatenate([sources, outputs]))
    joined = sparse.csr_array((np.ones(len(ends)), ends.T), shape=(nodes, nodes))
    inner = inner[fill_reducing_order((joined + joined.T)[inner][:, inner])]
    order = np.concatenate([inner, outputs, sources])
    position = np.argsort(order)
    unknowns = nodes - len(sources)
    placed = position[ends]
    merged = placed if separate_sources else np.minimum(placed, unknowns)
    return Layout(position, placed, len(inner), unknowns, _pattern(nodes, unknowns, merged))


def _pattern(nodes: int, unknowns: int, ends: IntArray) -> Pattern:
    low, high = ends.min(axis=1), ends.max(axis=1)
    lower = sparse.csr_array((np.ones(len(ends)), (high, low)), shape=(nodes, nodes))
    counts, _ = column_counts(lower, unknowns)
    starts = np.concatenate([[0], np.cumsum(counts)])
    rows = filled_rows(lower, starts)
    keys = np.repeat(np.arange(unknowns), counts) * nodes + rows

    # A supernode is a stretch of columns, each holding the next and then the next one's rows.
    column = np.arange(unknowns)
    opens = np.ones(unknowns, dtype=bool)
    opens[1:] = (rows[starts[:-2]] != column[1:]) | (counts[:-1] != counts[1:] + 1)
    supernode = np.maximum.accumulate(column * opens)
    panel_starts = np.append(np.flatnonzero((column - supernode) % PANEL_WIDTH == 0), unknowns)

    # One link for each target: a row of a panel that is itself a column.
    last = panel_starts[1:] - 1
    targets = _ranges(starts[last], counts[last])
    owner = np.repeat(last, counts[last])[rows[targets] < unknowns]
    targets = targets[rows[targets] < unknowns]
    # Columns of one supernode end alike, so a panel's targets in it share their offsets.
    fresh = np.diff(owner * unknowns + supernode[rows[targets]], prepend=-1) != 0
    leaders = targets[fresh]
    lengths = starts[owner[fresh] + 1] - leaders - 1
    into = np.repeat(rows[leaders], lengths)
    found = np.searchsorted(keys, into * nodes + rows[_ranges(leaders + 1, lengths)])
    links = np.cumsum(lengths) - lengths - (leaders + 1 - starts[owner[fresh]])

    by_rows = sparse.csc_array((np.arange(len(rows)), rows, starts), (nodes, unknowns)).tocsr()
    entry = np.searchsorted(keys, low * nodes + high)
    return Pattern(
        columns=unknowns,
        starts=starts,
        rows=rows,
        panels=len(last),
        panel_starts=panel_starts,
        link_starts=np.searchsorted(owner, panel_starts),
        links=links[np.cumsum(fresh) - 1],
        offsets=found - starts[into + 1],
        places=2 * entry[:, None] + (ends > low[:, None]),
        entries=len(rows) + 4,
        row_starts=by_rows.indptr,
        row_columns=by_rows.indices,
        by_rows=by_rows.data,
    )


def _ranges(firsts: IntArray, lengths: IntArray) -> IntArray:
    """All of range(first, first + length), joined."""
    return np.arange(lengths.sum()) + np.repeat(firsts - np.cumsum(lengths) + lengths, lengths)
