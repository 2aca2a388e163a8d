"""The cores and the memory that this process may use."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import psutil
from pydantic import Field

from clln.errors import InputError
from clln.spec import Count, Positive, checked

GIGABYTE = 1e9


@checked
def worker_count(workers: Annotated[Count, Field(le=4096)] | None) -> int:
    if workers is not None:
        return workers
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_in_use() -> int:
    return psutil.Process().memory_info().rss


@checked
def memory_to_spare(memory: Positive | None = None) -> float:
    """Bytes more that may be used: within `memory` GB in all, the machine, and any job's limit."""
    limits = [] if memory is None else [memory * GIGABYTE]
    with contextlib.suppress(OSError):  # Linux's control groups, through which SLURM limits a job
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        files = [Path("/sys/fs/cgroup") / level / "memory.max" for level in (group, *group.parents)]
        texts = [file.read_text().strip() for file in files if file.exists()]
        limits += [int(text) for text in texts if text.isdecimal()]
    return min([psutil.virtual_memory().available, *(limit - memory_in_use() for limit in limits)])


def require_memory(what: str, needed: float, spare: float) -> None:
    if needed > spare:
        raise InputError(
            f"{what} needs {needed / GIGABYTE:.3g} GB of memory, and "
            f"{max(spare, 0) / GIGABYTE:.3g} GB is to spare. Ask for less, or allow more memory."
        )
