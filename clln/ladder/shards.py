"""A ladder's units of work: some draws of one size, method and set of conditions."""

import functools
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from clln.circuit.laws import Law
from clln.circuit.topologies import lattice
from clln.engine.course import Outcome
from clln.engine.lanes import LANES
from clln.ladder.protocol import Protocol
from clln.learning.job import Job, Origin, effort_of
from clln.learning.results import collect
from clln.learning.settings import Settings
from clln.store import MODEL_VERSION
from clln.tasks.published import ring_panel

_MOST_RUNS = 1280
_EFFORT = 4e9  # of one shard: about ten seconds of one core
_lattice = functools.lru_cache(maxsize=8)(lattice)
_panel = functools.lru_cache(maxsize=8)(ring_panel)


@dataclass(frozen=True)
class Cell:
    """Variants that leave a method untouched, as error scales leave `clean`, share its cell."""

    size: int
    law: Law
    radii: tuple[float, ...]
    rotations: tuple[int, ...]
    settings: Settings  # with one draw

    @functools.cached_property
    def name(self) -> str:
        described = [self.law.describe(), self.radii, self.rotations, self.settings.describe()]
        digest = hashlib.sha256(json.dumps([MODEL_VERSION, *described]).encode()).hexdigest()
        return f"{self.size}-{digest[:16]}"

    @property
    def tasks(self) -> int:
        return len(self.radii) * len(self.rotations)

    @property
    def effort(self) -> float:
        """Of one group of lanes."""
        return effort_of(2 * self.size**2, 8 * self.settings.epochs)

    def split(self, missing: Sequence[int]) -> Iterator["Shard"]:
        """Shards that cover the missing draws, each with full lanes where it can be."""
        whole = LANES // np.gcd(LANES, self.tasks)
        runs = min(_MOST_RUNS, LANES * _EFFORT / self.effort, _MOST_RUNS * 2048 / self.size**2)
        most = whole * max(1, int(runs / self.tasks / whole))
        for stretch in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1):
            for first in stretch[::most].tolist():
                yield Shard(self, range(first, min(first + int(most), int(stretch[-1]) + 1)))


@dataclass(frozen=True)
class Shard:
    cell: Cell
    draws: range

    @property
    def groups(self) -> int:
        return -(-self.cell.tasks * len(self.draws) // LANES)

    @property
    def effort(self) -> float:
        return self.groups * self.cell.effort

    def job(self, **changes: int) -> Job:
        cell = self.cell
        settings = cell.settings.replace(draws=len(self.draws), **changes)
        network, tasks = _lattice(cell.size, cell.law), _panel(cell.radii, cell.rotations)
        return Job(network, tasks, settings, origin=Origin(self.draws))


def cells_of(protocol: Protocol) -> dict[tuple[str, str, int], Cell]:
    """By variant, method and size."""
    return {
        (variant, method, size): Cell(
            size,
            conditions.law,
            protocol.radii,
            protocol.rotations,
            conditions.settings(size, method, 1, protocol.seed),
        )
        for size in sorted(protocol.sizes)
        for variant, conditions in protocol.conditions.items()
        for method in protocol.methods
    }


def figures_of_merit(job: Job, outcomes: Sequence[Outcome]) -> xr.Dataset:
    """The numbers that a ladder keeps of each run. `clln.train` gives the rest again."""
    result = collect(job, outcomes)
    return result.drop_dims(set(result.dims) - {"task", "draw"})
