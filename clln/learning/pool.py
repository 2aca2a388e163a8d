"""Running the groups of many jobs on threads."""

import itertools
import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Annotated, TypeAlias

from pydantic import Field

from clln.engine.course import Outcome
from clln.engine.group import Group
from clln.learning.job import Job
from clln.spec import Spec, Whole

Progress: TypeAlias = Callable[[float], None]  # told the share of the work that is done
_POLL_SECONDS = 0.1


class _Threads(Spec):
    workers: Annotated[Whole, Field(ge=1, le=4096)]


def worker_count(workers: int | None) -> int:
    if workers is not None:
        return _Threads(workers=workers).workers
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(
    jobs: Sequence[Job], workers: int | None, progress: Progress | None = None
) -> Generator[tuple[Job, list[Outcome]], None, None]:
    """Yield each job as it ends. An exception, such as Ctrl-C, stops the kernels at once."""
    workers = worker_count(workers)
    waiting = ((job, number) for job in jobs for number in range(job.groups))
    outcomes: dict[Job, dict[int, Outcome]] = {job: {} for job in jobs}
    running: dict[Future[Outcome], tuple[Job, int, Group]] = {}
    total, ended = sum(job.groups * job.effort for job in jobs), 0.0
    with ThreadPoolExecutor(workers) as pool:
        try:
            while True:
                # Groups are built here, a few ahead: memory stays flat and no worker waits.
                for job, number in itertools.islice(waiting, 2 * workers - len(running)):
                    group = job.group(number)
                    running[pool.submit(group.finish)] = job, number, group
                if not running:
                    return
                for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    job, number, _ = running.pop(future)
                    outcomes[job][number] = future.result()
                    ended += job.effort
                    if len(outcomes[job]) == job.groups:
                        yield job, [outcome for _, outcome in sorted(outcomes.pop(job).items())]
                if progress:
                    partly = sum(
                        job.effort * group.share_done for job, _, group in running.values()
                    )
                    progress((ended + partly) / total)
        finally:
            for _, _, group in running.values():
                group.stop()
