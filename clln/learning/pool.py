"""Running the groups of many jobs on threads."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeAlias

from clln.engine.course import Outcome
from clln.engine.group import Group
from clln.learning.job import Job
from clln.resources import memory_to_spare, require_memory, worker_count

Progress: TypeAlias = Callable[[float], None]  # told the share of the work that is done
_POLL_SECONDS = 0.1
_SMALL_BYTES = 2**25  # such groups are quick, so more wait in line while a result is stored
_WAITING_PER_WORKER = 8


class _Started(NamedTuple):
    job: Job
    number: int
    group: Group
    nbytes: int


def run_jobs(
    jobs: Iterable[Job],
    workers: int | None,
    progress: Callable[[float], None] | None = None,
    memory: float | None = None,
) -> Generator[tuple[Job, list[Outcome]], None, None]:
    """Yield each job as it ends, running no more groups at once than the memory holds.

    `progress` is told the effort spent. An exception, such as Ctrl-C, stops the kernels at once.
    """
    workers, spare = worker_count(workers), memory_to_spare(memory)
    waiting = _groups(jobs, spare)
    outcomes: dict[Job, dict[int, Outcome]] = {}
    running: dict[Future[Outcome], _Started] = {}

    def has_room(item: _Started) -> bool:
        most = workers * (1 + _WAITING_PER_WORKER * (item.nbytes < _SMALL_BYTES))
        return (
            len(running) < most and sum(x.nbytes for x in running.values()) + item.nbytes <= spare
        )

    with ThreadPoolExecutor(workers) as pool:
        try:
            spent, upcoming = 0.0, next(waiting, None)
            while upcoming or running:
                while upcoming and has_room(upcoming):
                    running[pool.submit(upcoming.group.finish)] = upcoming
                    upcoming = next(waiting, None)
                for job, number, outcome in _reap(running):
                    outcomes.setdefault(job, {})[number] = outcome
                    spent += job.effort
                    if len(outcomes[job]) == job.groups:
                        yield job, [outcome for _, outcome in sorted(outcomes.pop(job).items())]
                if progress:
                    progress(
                        spent + sum(x.job.effort * x.group.share_done for x in running.values())
                    )
        finally:
            for item in running.values():
                item.group.stop()


def _groups(jobs: Iterable[Job], spare: float) -> Generator[_Started, None, None]:
    for job in jobs:
        for number in range(job.groups):
            group = job.group(number)
            if number == 0:
                nbytes = group.nbytes
                require_memory(f"Training {job.network!r}", nbytes, spare)
            yield _Started(job, number, group, nbytes)


def _reap(running: dict[Future[Outcome], _Started]) -> list[tuple[Job, int, Outcome]]:
    """Takes ended groups out of `running`, and so frees their workspaces."""
    ended = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
    return [(*running.pop(future)[:2], future.result()) for future in ended]
