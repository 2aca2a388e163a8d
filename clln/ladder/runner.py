"""Running a ladder."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from clln.errors import InputError
from clln.ladder import estimates
from clln.ladder.executors import Cluster, Threads, executor_for
from clln.ladder.folder import Folder, claim, inspect
from clln.ladder.protocol import Protocol
from clln.ladder.shards import Cell, Shard, cells_of
from clln.learning.pool import Progress
from clln.resources import worker_count
from clln.spec import Place
from clln.store import provenance

MOST_RUNS = 20_000_000


def run(
    protocol: Protocol | Place = "scaling",
    out: Place | None = None,
    *,
    workers: int | None = None,
    memory: float | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Run a ladder, by name, file or object. Returns (variant, arm, edges, task, draw), where an
    arm is a method.

    Args:
        out: a folder that keeps finished work. What is found there is not done again.
        workers: threads; all cores by default.
        memory: GB that this process may use; what is free by default.
        client: a `dask.distributed.Client`, or a scheduler's address, in place of threads.
    """
    ladder = Ladder(Protocol.resolve(protocol))
    with campaign(ladder.protocol.describe(), out, workers, memory, client) as (folder, executor):
        result = ladder.complete(folder, executor, progress)
        if folder:
            folder.conclude(result)
    return result


@contextlib.contextmanager
def campaign(
    described: dict[str, Any],
    out: Place | None,
    workers: int | None,
    memory: float | None,
    client: Any,
) -> Iterator[tuple[Folder | None, Threads | Cluster]]:
    """Where the work is kept, and where it runs."""
    with (
        executor_for(workers, memory, client) as executor,
        contextlib.nullcontext() if out is None else claim(out, described) as folder,
    ):
        yield folder, executor


def estimate(
    protocol: Protocol | Place = "scaling",
    out: Place | None = None,
    *,
    workers: int | None = None,
    memory: float | None = None,
) -> estimates.Estimate:
    """The time and memory that `run` would take on this machine. It writes nothing."""
    ladder = Ladder(Protocol.resolve(protocol))
    shards = ladder.missing(None if out is None else inspect(out, ladder.protocol.describe()))
    return estimates.estimate(shards, ladder.runs, worker_count(workers), memory)


class Ladder:
    """A result that fills as shards arrive, in any order."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol, sizes = protocol, sorted(protocol.sizes)
        variants, tasks = list(protocol.conditions), len(protocol.radii) * len(protocol.rotations)
        self._shape = len(variants), len(protocol.methods), len(sizes), tasks, protocol.draws
        self.runs = int(np.prod(self._shape, dtype=object))
        if self.runs > MOST_RUNS:
            raise InputError(
                f"The ladder has {self.runs:,} runs. The limit is {MOST_RUNS:,}: split it."
            )
        self._places = defaultdict[Cell, list[tuple[int, int, int]]](list)
        for (variant, method, size), cell in cells_of(protocol).items():
            place = variants.index(variant), protocol.methods.index(method), sizes.index(size)
            self._places[cell].append(place)
        self._variables: dict[str, xr.Variable] = {}
        self._coords: dict[str, Any] = {
            "variant": variants,
            "arm": list(protocol.methods),  # `method` is taken: it is an argument of xarray's sel()
            "edges": [2 * size**2 for size in sizes],
            "task": [],
            "draw": np.arange(protocol.draws),
        }

    def missing(self, folder: Folder | None) -> list[Shard]:
        """Takes in what the folder has. The rest comes largest first, so workers end together."""
        shards: list[Shard] = []
        for cell in reversed(self._places):
            draws = set(range(self.protocol.draws))
            for piece in folder.finished(cell.name) if folder else []:
                draws -= set(self._add(cell, piece))
            shards += cell.split(sorted(draws)) if draws else []
        return shards

    def complete(
        self, folder: Folder | None, executor: Threads | Cluster, progress: Progress | None
    ) -> xr.Dataset:
        shards = self.missing(folder)
        if isinstance(executor, Threads):
            estimates.check_memory(shards, self.runs, executor.memory)
        total, tell = sum(shard.effort for shard in shards) or 1, progress or (lambda share: None)
        with contextlib.closing(executor.run(shards, lambda spent: tell(spent / total))) as ended:
            for shard, piece in ended:
                if folder:
                    folder.keep(shard.cell.name, shard.draws, piece)
                self._add(shard.cell, piece)
        swept = {key: ("variant", np.array(values)) for key, values in self.protocol.swept.items()}
        coords = {**self._coords, "size": ("edges", sorted(self.protocol.sizes)), **swept}
        return xr.Dataset(self._variables, coords, provenance("ladder", self.protocol.describe()))

    def _add(self, cell: Cell, piece: xr.Dataset) -> list[int]:
        self._coords["task"], draws = piece["task"].values.tolist(), piece["draw"].values
        wanted = draws < self.protocol.draws
        for name in map(str, piece.data_vars):
            found = piece.variables[name]
            if name not in self._variables:
                empty = np.zeros(self._shape, found.dtype)
                self._variables[name] = xr.Variable(list(self._coords), empty, found.attrs)
            for place in self._places[cell]:
                self._variables[name].values[place][:, draws[wanted]] = found.values[:, wanted]
        return draws.tolist()
