"""What a ladder will take, found by timing a moment of its work."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from clln.ladder.shards import Cell, Shard
from clln.resources import GIGABYTE, memory_in_use, memory_to_spare, require_memory

_BYTES_PER_RUN = 3 * 13 * 8  # its figures in the result, and in two copies while that is stored
_TIMED_SECONDS = 0.02


@dataclass(frozen=True)
class Estimate:
    runs: int
    runs_left: int
    shards: int
    workers: int  # as many as the memory holds at the largest size
    seconds: float  # at the pace of the first epochs; runs that finish early take less
    gigabytes: float


def check_memory(shards: Sequence[Shard], runs: int, memory: float | None) -> tuple[float, float]:
    """Returns the bytes of the largest workspace, and those to spare for workspaces."""
    require_memory(f"A ladder of {runs:,} runs", runs * _BYTES_PER_RUN, memory_to_spare(memory))
    largest = max((shard.cell.size for shard in shards), default=0)
    cells = {shard.cell for shard in shards if shard.cell.size == largest}
    needed = max((Shard(cell, range(1)).job().group(0).nbytes for cell in cells), default=1)
    spare = memory_to_spare(memory) - runs * _BYTES_PER_RUN
    require_memory(f"A {largest} x {largest} lattice", needed, spare)
    return needed, spare


def estimate(shards: Sequence[Shard], runs: int, workers: int, memory: float | None) -> Estimate:
    needed, spare = check_memory(shards, runs, memory)
    workers, base = min(workers, int(spare // needed)), memory_in_use()
    groups = Counter[Cell]()
    for shard in shards:
        groups[shard.cell] += shard.groups
    paces: dict[object, float] = {}
    seconds = 0.0
    for cell, count in groups.items():
        settings = cell.settings
        kind = (
            cell.size,
            cell.law,
            settings.update,
            settings.correction,
            settings.device.read_noise > 0,
        )
        if kind not in paces:
            paces[kind] = _seconds_for_an_epoch(cell)
        seconds += count * settings.epochs * paces[kind]
    return Estimate(
        runs=runs,
        runs_left=sum(shard.cell.tasks * len(shard.draws) for shard in shards),
        shards=len(shards),
        workers=workers,
        seconds=seconds / max(min(workers, groups.total()), 1),
        gigabytes=(base + workers * needed + runs * _BYTES_PER_RUN) / GIGABYTE,
    )


def _seconds_for_an_epoch(cell: Cell) -> float:
    def timed(epochs: int) -> float:
        group = Shard(cell, range(1)).job(epochs=epochs).group(0)
        start = time.perf_counter()
        group.finish()
        return time.perf_counter() - start

    epochs, first = 4, min(timed(1), timed(1))  # which has the cold start and any calibration
    while (rest := timed(1 + epochs) - first) < _TIMED_SECONDS and epochs < cell.settings.epochs:
        epochs *= 4
    return max(rest, 0) / epochs
