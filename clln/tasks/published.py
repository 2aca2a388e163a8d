"""The tasks that the physical board was trained on. docs/model.md has the sources."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import Field

from clln.spec import Real, Whole, checked
from clln.tasks.task import Difference, Site, Task

FULL_SCALE = 4.985 / 11  # V [P]
RING_MARGIN = 18.13e-3  # V [P]
RADII = (0.092, 0.184, 0.276, 0.368, 0.46)  # [P]
ROTATIONS = tuple(range(8))  # 0 and 1 [P], the rest [A]

Radius = Annotated[Real, Field(gt=0, le=0.5)]
Rotation = Annotated[Whole, Field(ge=0, le=7)]


@checked
def ring(radius: Radius = 0.46, rotation: Rotation = 0) -> Task:
    """Eight points on a circle, in two halves. `radius` is a share of the full scale."""
    angles = np.arange(8) * np.pi / 4
    first, second = 0.5 + radius * np.cos(angles), 0.5 - radius * np.sin(angles)
    return Task(
        name=f"ring({radius}, {rotation})",
        sources=(Site(3, 3), Site(3, 1), Site(1, 3), Site(1, 1)),
        outputs=(Difference(Site(2, 0), Site(2, 2)),),
        inputs=FULL_SCALE * np.stack(np.broadcast_arrays(first, second, 0.04, 0.5), axis=1),
        labels=np.roll(np.repeat([1.0, -1.0], 4), rotation)[:, None],
        goal="signs",
        margin=RING_MARGIN,
    )


def ring_panel(radii: Iterable[float] = RADII, rotations: Iterable[int] = ROTATIONS) -> list[Task]:
    """Every radius at every rotation: 40 tasks by default."""
    rotations = list(rotations)
    return [ring(radius, rotation) for radius in radii for rotation in rotations]


@checked
def xor() -> Task:
    """XOR as a regression. A sample is right when it is nearer its own label than the other."""
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    return Task(
        name="xor",
        sources=(Site(3, 3), Site(3, 1), Site(1, 1), Site(1, 3)),
        outputs=(Difference(Site(2, 2), Site(0, 0)),),
        inputs=np.hstack([0.45 * bits, np.tile([0.11, 0.33], (4, 1))]),
        labels=-0.087 * (bits[:, :1] ^ bits[:, 1:]),
        goal="regression",
        margin=0.087 / 2,
    )
