"""Read noise: windows, at random places, on a pool of Gaussian values.

Drawing a new value for every reading would cost a small ResNet half a step.
"""

import functools

import torch
from torch import Tensor

from clln import seeds

_SMALLEST_POOL = 2**21


@functools.lru_cache(maxsize=8)
def _pool(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    values = seeds.generator("read noise").standard_normal(size)
    return torch.from_numpy((values - values.mean()) / values.std()).to(device, dtype)


def unit_noise(like: Tensor, *identity: int | str) -> Tensor:
    """It is read-only."""
    size = max(_SMALLEST_POOL, 2 << like.numel().bit_length())
    start = int(seeds.key(*identity).view("<u8")[0]) % (size - like.numel())
    window = _pool(size, like.dtype, like.device)[start : start + like.numel()]
    return window.view(like.movedim(1, -1).shape).movedim(-1, 1)  # channels last, on any device
