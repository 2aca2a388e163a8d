"""What all plots share."""

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clln.store import write_whole


class Page(Figure):
    """A figure apart from pyplot, which still shows itself in Jupyter."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", self.dpi)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (4.8, 3.6)) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # chooses a backend, which the command line never needs

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    return ax


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)


def edges_axis(ax: Axes, sizes: list[int]) -> None:
    ax.set(xscale="log", xlabel="Edges")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes], rotation=45)
    ax.set_xticks([], minor=True)


def rendered(figure: Figure, kind: str, dpi: float = 160) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=dpi)
    return content.getvalue()


def write_figure(figure: Figure, path: Path) -> None:
    write_whole(path, rendered(figure, path.suffix[1:]), replace=True)
