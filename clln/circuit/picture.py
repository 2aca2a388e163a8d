"""Where a network's nodes and edges lie on a page. Plots and Jupyter's display share it."""

import html
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clln.spec import FloatArray, IntArray

MOST_EDGES_SHOWN = 2500  # in Jupyter's display
MOST_NAMES_SHOWN = 64
_STUB = 0.45  # of the lattice's spacing
_MOST_FOR_SPRINGS = 400


@dataclass(frozen=True)
class Drawing:
    positions: FloatArray  # (node, 2)
    segments: FloatArray  # (segment, 2, 2)
    owners: IntArray  # each segment's edge; one that wraps round has a stub at each end


def lay_out(
    nodes: int, edges: IntArray, grid: tuple[int, int] | None, positions: FloatArray | None
) -> Drawing:
    if positions is None:
        positions = _arranged(nodes, edges, grid)
    segments = positions[edges]
    wraps, outward = _wrapping(positions, segments)
    stubs = [
        np.stack([segments[wraps, end], segments[wraps, end] + way * outward[wraps]], axis=1)
        for end, way in [(0, 1), (1, -1)]
    ]
    owners = np.concatenate([np.flatnonzero(chosen) for chosen in (~wraps, wraps, wraps)])
    return Drawing(positions, _fanned(np.concatenate([segments[~wraps], *stubs])), owners)


def _arranged(nodes: int, edges: IntArray, grid: tuple[int, int] | None) -> FloatArray:
    if grid is not None:
        rows, columns = np.divmod(np.arange(nodes), grid[1])
        beside = rows >= grid[0]  # nodes added to a lattice lie below it, between its columns
        return np.stack([columns + 0.5 * beside, -rows], axis=1).astype(float)
    import networkx as nx

    graph = nx.empty_graph(nodes)
    graph.add_edges_from(edges.tolist())
    if nodes <= _MOST_FOR_SPRINGS:
        rounds = min(200, 50 * _MOST_FOR_SPRINGS // nodes)
        return np.array(list(nx.spring_layout(graph, seed=0, iterations=rounds).values()))
    # By rank, since a few loosely tied nodes would leave all the others in one spot.
    return np.array(list(nx.spectral_layout(graph).values())).argsort(0).argsort(0) / nodes


def _wrapping(positions: FloatArray, segments: FloatArray) -> tuple[NDArray[np.bool], FloatArray]:
    """Edges along a row or column of a whole-number grid that cross all of it."""
    span, extent = segments[:, 1] - segments[:, 0], np.ptp(positions, axis=0)
    across = (abs(span) == extent) & (extent > 1) & (span[:, ::-1] == 0)
    on_grid = (positions == positions.round()).all() and len(positions) >= np.prod(extent + 1)
    return across.any(axis=1) & on_grid, -_STUB * np.sign(span)


def _fanned(segments: FloatArray) -> FloatArray:
    """Parallel edges side by side."""
    middles = segments.sum(axis=1) + 1e3 * abs(segments[:, 1] - segments[:, 0])
    _, bundle, counts = np.unique(middles.round(6), axis=0, return_inverse=True, return_counts=True)
    order, firsts = np.argsort(bundle, kind="stable"), np.cumsum(counts) - counts
    shifts = 0.08 * (np.argsort(order) - (firsts + (counts - 1) / 2)[bundle])
    along = np.diff(segments[order[firsts[bundle]]], axis=1)
    return segments + shifts[:, None, None] * along[..., ::-1] * [-1, 1]


def as_html(drawing: Drawing, names: Sequence[Hashable], fixed: set[int], caption: str) -> str:
    """Fixed parts are dashed. Each node and edge names itself under the pointer."""
    corners = np.vstack([drawing.positions, *drawing.segments]) * [1, -1]
    low, scale = corners.min(axis=0), 280 / max(np.ptp(corners, axis=0).max(), 1e-9)
    width, height = np.ptp(corners, axis=0) * scale + 60
    shapes = []
    for edge, segment in zip(drawing.owners, drawing.segments * [1, -1], strict=True):
        (x1, y1), (x2, y2) = (segment - low) * scale + 25
        dashed = ' stroke-dasharray="4 3" stroke="#D55E00"' if edge in fixed else ""
        shapes.append(
            f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}"{dashed}>'
            f"<title>edge {edge}</title></path>"
        )
    named = len(names) <= MOST_NAMES_SHOWN
    for name, (x, y) in zip(names, (drawing.positions * [1, -1] - low) * scale + 25, strict=True):
        text = html.escape(str(name))
        shapes.append(
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{4 if named else 1.5}" fill="#0072B2" '
            f'stroke="none"><title>{text}</title></circle>'
        )
        if named:
            shapes.append(f'<text x="{x + 5:.0f}" y="{y - 5:.0f}" stroke="none">{text}</text>')
    return (
        f'<div><code>{html.escape(caption)}</code></div><svg width="{width:.0f}" '
        f'height="{height:.0f}" stroke="#999" fill="currentColor" font-size="11" '
        f'font-family="sans-serif">{"".join(shapes)}</svg>'
    )
