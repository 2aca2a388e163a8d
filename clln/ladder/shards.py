"""A ladder's units of work: some draws of one size, method and set of conditions."""

import functools
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from clln.circuit.laws import Law
from clln.circuit.topologies import lattice
from clln.ladder.protocol import Protocol
from clln.learning.job import Job, Origin
from clln.learning.settings import Settings
from clln.store import MODEL_VERSION
from clln.tasks.published import ring_panel

_MOST_RUNS = 4096
_EFFORT = 4e10  # of one shard, in Job's units: some ten seconds of one core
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

    def job(self, draws: range) -> Job:
        return Job(
            _lattice(self.size, self.law),
            _panel(self.radii, self.rotations),
            self.settings.replace(draws=len(draws)),
            origin=Origin(draws),
        )

    def split(self, missing: list[int]) -> Iterator["Shard"]:
        """Shards that cover the missing draws."""
        tasks, one = len(self.radii) * len(self.rotations), self.job(range(1))
        runs = min(_MOST_RUNS, 8 * _EFFORT / one.effort)
        most = max(int(runs / tasks), -(-8 // tasks))
        for stretch in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1):
            for first in stretch[::most].tolist():
                yield Shard(self, range(first, min(first + most, int(stretch[-1]) + 1)))


@dataclass(frozen=True)
class Shard:
    cell: Cell
    draws: range

    @property
    def name(self) -> str:
        return f"{self.cell.name}-{self.draws.start}-{self.draws.stop}"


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


def figures_of_merit(result: xr.Dataset) -> xr.Dataset:
    """The numbers that a ladder keeps of each run. `clln.train` gives the rest again."""
    return result.drop_dims(set(result.dims) - {"task", "draw"})
