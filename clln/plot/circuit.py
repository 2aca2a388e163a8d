"""A network, and the function that it computes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, Normalize
from numpy.typing import ArrayLike

from clln.analysis.electrical import predict
from clln.circuit.network import Network
from clln.circuit.picture import MOST_NAMES_SHOWN
from clln.errors import InputError
from clln.plot.canvas import axes_or_new
from clln.spec import FloatArray, real_array
from clln.tasks.task import Task


def network(
    net: Network,
    edges: ArrayLike | None = None,
    nodes: ArrayLike | None = None,
    *,
    task: Task | None = None,
    edge_label: str | None = None,
    node_label: str | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The network, coloured by a value for each edge, for each node, or both.

    An edge that wraps round is a stub at each end, and fixed parts are dashed. With a `task`,
    sources are boxed and outputs ringed. `limits` fixes the range of the edges' colours.
    """
    ax, drawing = axes_or_new(ax, (5.2, 4.2)), net.drawing
    x, y = drawing.positions.T
    width = float(np.clip(22 / np.sqrt(len(net.edges)), 0.5, 4))
    styles: Any = (
        ["--" if edge in net.fixed else "-" for edge in drawing.owners] if net.fixed else "-"
    )
    lines = LineCollection(
        list(drawing.segments), linewidths=width, linestyles=styles, colors="0.6"
    )
    ax.add_collection(lines)
    if edges is not None:
        values = _values("edges", edges, len(net.edges))
        lines.set(array=values[drawing.owners], color=None, **_colours(values, limits, "viridis"))
        lines.set_cmap(lines.get_cmap().with_extremes(bad="0.6"))
        ax.figure.colorbar(lines, ax=ax, label=edge_label or _label(edges), shrink=0.85)
    size = float(np.clip(1200 / len(net.nodes), 1, 70))
    if nodes is None:
        ax.scatter(x, y, s=size / 3, color="0.25", zorder=2, linewidths=0)
    else:
        values = _values("nodes", nodes, len(net.nodes))
        size = float(np.clip(12000 / len(net.nodes), 2, 130))
        dots = ax.scatter(
            x,
            y,
            s=size,
            c=values,
            zorder=2,
            linewidths=0,
            **_colours(values, None, "magma"),
        )
        ax.figure.colorbar(dots, ax=ax, label=node_label or _label(nodes), shrink=0.85)
    if task is not None:
        sources, outputs = task.terminals(net)
        for chosen, marker in [(np.array(sources), "s"), (outputs[outputs >= 0], "o")]:
            area = 2.2 * size if len(chosen) > 20 else max(2.2 * size, 70)
            ax.scatter(
                x[chosen],
                y[chosen],
                s=area,
                marker=marker,
                c="none",
                edgecolors="k",
                zorder=3,
            )
    if len(net.nodes) <= MOST_NAMES_SHOWN // 2:
        for name, position in zip(net.nodes, drawing.positions, strict=True):
            ax.annotate(
                str(name),
                position,
                (7, 7),
                textcoords="offset points",
                size="small",
                parse_math=False,
            )
    ax.margins(0.06)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _values(what: str, given: ArrayLike, count: int) -> FloatArray:
    values = real_array(what, given)
    if values.size != count:
        raise InputError(f"{what} has shape {values.shape}. Select {count:,} values, one for each.")
    return values.ravel()


def _label(values: Any) -> str:
    """From a result's own description of a variable."""
    attrs = getattr(values, "attrs", {})
    name = attrs.get("long_name", getattr(values, "name", None) or "")
    return f"{name} ({attrs['units']})" if attrs.get("units", "1") != "1" else name


def _colours(values: FloatArray, limits: tuple[float, float] | None, plain: str) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    low, high = limits or ((finite.min(), finite.max()) if finite.size else (0, 1))
    if low < 0 < high:
        return {"cmap": "coolwarm", "norm": CenteredNorm(0, max(-low, high))}
    return {"cmap": plain, "norm": Normalize(low, high)}


def decision_map(
    net: Network,
    task: Task,
    gates: ArrayLike,
    *,
    across: Sequence[int] | None = None,
    points: int = 61,
    mismatch: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The first output, or the winning class, over two inputs, with the samples on top.

    `across` picks the two by their place in `task.sources`; the first two that vary by default.
    The others stay at their means.
    """
    across = list(np.flatnonzero(np.ptp(task.inputs, axis=0))[:2] if across is None else across)
    if len(across) != 2 or not set(across) <= set(range(len(task.sources))):
        raise InputError(
            f"A decision map needs two of the {len(task.sources)} inputs. Set `across`."
        )
    samples = task.inputs[:, across]
    room = 0.15 * np.ptp(samples, axis=0) + 1e-3
    x, y = np.linspace(samples.min(axis=0) - room, samples.max(axis=0) + room, points).T
    inputs = np.tile(task.inputs.mean(axis=0), (points**2, 1))
    inputs[:, across] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    _values("gates", gates, len(net.edges))
    outputs = predict(net, task, gates, inputs, mismatch).reshape(points, points, -1)
    ax = axes_or_new(ax, (4.8, 3.8))
    if task.goal == "classes":
        field, marks = outputs.argmax(axis=-1), task.labels.argmax(axis=1)
        colours: dict[str, Any] = {"cmap": "tab10" if len(task.outputs) <= 10 else "tab20"}
        colours["norm"] = Normalize(-0.5, (10 if len(task.outputs) <= 10 else 20) - 0.5)
        ax.pcolormesh(x, y, field, alpha=0.35, rasterized=True, **colours)
    else:
        field, marks = 1e3 * outputs[..., 0], 1e3 * task.labels[:, 0]
        if task.goal == "signs":
            marks = task.labels[:, 0] * abs(field).max()
        colours = _colours(np.append(field, marks), None, "viridis")
        mesh = ax.pcolormesh(x, y, field, rasterized=True, **colours)
        ax.figure.colorbar(mesh, ax=ax, label="Output (mV)")
        if task.goal == "signs" and field.min() < 0 < field.max():
            ax.contour(x, y, field, [0], colors="k", linewidths=1)
    ax.scatter(
        samples[:, 0],
        samples[:, 1],
        c=marks,
        s=60 if len(marks) < 30 else 14,
        edgecolors="k",
        linewidths=0.7,
        **colours,
    )
    names = [net.nodes[task.terminals(net)[0][source]] for source in across]
    ax.set_xlabel(f"Input at node {names[0]} (V)", parse_math=False)
    ax.set_ylabel(f"Input at node {names[1]} (V)", parse_math=False)
    return ax
