"""Read noise: windows, at random places, on a pool of Gaussian values.

Drawing a new value for every reading would cost a small ResNet half a step.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from clln import seeds

Name: TypeAlias = Callable[[], tuple[int | str, ...]]  # gives the next draw's identity
Source: TypeAlias = Callable[[Tensor, Name], Tensor]
_SMALLEST_POOL = 2**21


@functools.lru_cache(maxsize=8)
def _pool(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    values = seeds.generator("read noise").standard_normal(size)
    return torch.from_numpy((values - values.mean()) / values.std()).to(device, dtype)


def windows(like: Tensor) -> Tensor:
    """A view of the pool with a row for each place, each row shaped as `like`."""
    count, shape = like.numel(), like.movedim(1, -1).shape  # channels last, on any device
    pool = _pool(max(_SMALLEST_POOL, 2 << count.bit_length()), like.dtype, like.device)
    return pool.unfold(0, count, 1)[:-1].unflatten(1, shape).movedim(-1, 2)


def place(rows: Tensor, name: Name) -> int:
    return int(seeds.key(*name()).view("<u8")[0]) % len(rows)


def unit_noise(like: Tensor, name: Name) -> Tensor:
    """It is read-only."""
    rows = windows(like)
    return rows[place(rows, name)]
