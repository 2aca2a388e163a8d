"""Where shards run: on this machine's threads, or on a Dask cluster."""

import contextlib
import logging
import queue
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import xarray as xr

from clln import __version__
from clln.errors import CllnError, InputError
from clln.ladder.shards import Shard, figures_of_merit
from clln.learning.job import Job
from clln.learning.pool import run_jobs
from clln.resources import worker_count
from clln.store import MODEL_VERSION

Finished: TypeAlias = Generator[tuple[Shard, xr.Dataset], None, None]
Spent: TypeAlias = Callable[[float], None]  # told the effort spent so far
_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 10
_log = logging.getLogger("clln")


class ClusterError(CllnError, RuntimeError):
    """The cluster could not be reached, or could not run a shard."""


@dataclass(frozen=True)
class Threads:
    workers: int
    memory: float | None = None  # GB

    def run(self, shards: Sequence[Shard], spent: Spent | None = None) -> Finished:
        shard_of: dict[Job, Shard] = {}

        def jobs() -> Iterator[Job]:
            for shard in shards:
                shard_of[job := shard.job()] = shard
                yield job

        with contextlib.closing(run_jobs(jobs(), self.workers, spent, self.memory)) as ended:
            for job, outcomes in ended:
                yield shard_of.pop(job), figures_of_merit(job, outcomes)


@dataclass(frozen=True)
class Cluster:
    """Results come back through Dask, so the workers need no shared file system."""

    client: Any

    def run(self, shards: Sequence[Shard], spent: Spent) -> Finished:
        if shards and not self.client.nthreads():
            _log.warning("The cluster has no workers yet. Waiting for some to join.")
        arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending, effort = {}, 0.0
        try:
            for rank, shard in enumerate(shards):
                future = self.client.submit(
                    _run_on_worker, shard, _versions(), priority=-rank, pure=False
                )
                pending[future] = shard
                future.add_done_callback(arrived.put)
            while pending:
                spent(effort)
                with contextlib.suppress(queue.Empty):
                    future = arrived.get(timeout=_POLL_SECONDS)
                    piece, shard = _result_of(future, pending[future]), pending.pop(future)
                    future.release()
                    effort += shard.effort
                    yield shard, piece
            spent(effort)
        finally:
            for future in pending:
                future.release()


def _versions() -> tuple[str, int]:
    return __version__, MODEL_VERSION


def _run_on_worker(shard: Shard, versions: tuple[str, int]) -> xr.Dataset:
    if versions != _versions():
        raise ClusterError(f"a worker has clln {__version__}, and this is {versions[0]}")
    [(_, piece)] = Threads(workers=1).run([shard])
    return piece


def _result_of(future: Any, shard: Shard) -> xr.Dataset:
    try:
        return future.result()
    except Exception as error:  # whatever a worker raised, or Dask's word that workers died
        raise ClusterError(
            f"The cluster could not run the shard {shard.cell.name}-{shard.draws.start} "
            f"({type(error).__name__}: {error}). Finished shards are kept. Check the workers, and "
            "run again."
        ) from error


@contextlib.contextmanager
def executor_for(
    workers: int | None, memory: float | None, client: Any
) -> Iterator[Threads | Cluster]:
    """`client` is a Dask client, a scheduler's address, or None for threads."""
    if client is None:
        yield Threads(worker_count(workers), memory)
    elif workers is not None or memory is not None:
        raise InputError("A cluster sets its own workers and memory. Leave those two out.")
    elif not isinstance(client, str):
        yield Cluster(client)
    else:
        with _connect(client) as connected:
            yield Cluster(connected)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask. In the clone: pip install '.[cluster]'") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address} ({error}). Check the address."
        ) from None
