"""What spoils a teaching signal: a fixed bias in every cell, and read noise."""

import functools
from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from clln import seeds
from clln.errors import InputError
from clln.spec import NonNegative, Spec

Bias: TypeAlias = Literal["affine", "curved", "crosstalk", "task-only"]
_SMALLEST_POOL = 2**21


class Corruption(Spec):
    """Both sizes are multiples of the clean signal's RMS on the first batch, layer by layer."""

    strength: NonNegative = 4.0
    read_noise: NonNegative = 0.1
    bias: Bias = "affine"


def normal(shape: tuple[int, ...], like: Tensor, *identity: int | str) -> Tensor:
    """Drawn on the CPU, so that every device and precision gets the same values."""
    return torch.from_numpy(seeds.generator(*identity).standard_normal(shape)).to(like)


def rms(values: Tensor) -> Tensor:
    return values.square().mean().sqrt()


@functools.lru_cache(maxsize=8)
def _pool(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    values = seeds.generator("read noise").standard_normal(size)
    return torch.from_numpy((values - values.mean()) / values.std()).to(device, dtype)


def unit_noise(like: Tensor, *identity: int | str) -> Tensor:
    """A read-only window, at a random place, on a pool of Gaussian values.

    Drawing a new value for every reading would cost a small ResNet half a step.
    """
    size = max(_SMALLEST_POOL, 2 << like.numel().bit_length())
    start = int(seeds.key(*identity).view("<u8")[0]) % (size - like.numel())
    window = _pool(size, like.dtype, like.device)[start : start + like.numel()]
    return window.view(like.movedim(1, -1).shape).movedim(-1, 1)  # channels last, on any device


class Cells(nn.Module):
    """One layer's faults, which no correction may read. A convolution has one cell a channel."""

    slope: Tensor
    offset: Tensor
    soma_rms: Tensor
    noise_rms: Tensor

    def __init__(
        self, shape: tuple[int, ...], like: Tensor, corruption: Corruption, seed: int, layer: int
    ) -> None:
        super().__init__()
        self.corruption, self.layer = corruption, layer
        cells = (1, shape[0]) + (1,) * (len(shape) - 1)
        for name in ("slope", "offset"):
            self.register_buffer(name, normal(cells, like, "cells", seed, layer, name))
        self.register_buffer("soma_rms", like.new_ones(()))
        self.register_buffer("noise_rms", like.new_zeros(()))

    def calibrate(self, signal: Tensor, soma: Tensor) -> None:
        size = rms(signal)
        if not 0 < size < torch.inf:
            raise InputError(
                f"The teaching signal of hidden layer {self.layer + 1} has an RMS of {size:g} on "
                "the first batch, so its bias has no scale. Check the inputs and the weights."
            )
        self.soma_rms.copy_(rms(soma).clamp_min(torch.finfo(soma.dtype).eps))
        self.noise_rms.copy_(self.corruption.read_noise * size)
        if self.corruption.strength:
            gain = self.corruption.strength * size / rms(self.bias(soma, instructed=True))
        else:
            gain = torch.zeros_like(size)
        self.slope.mul_(gain)
        self.offset.mul_(gain)

    def bias(self, soma: Tensor, *, instructed: bool) -> Tensor:
        """A new tensor. `instructed` says whether this is a task reading or a neutral one."""
        kind = self.corruption.bias
        if kind == "task-only" and not instructed:
            return torch.zeros_like(soma)
        if kind == "curved":
            soma = (soma * (2 / self.soma_rms)).sin_().mul_(self.soma_rms)
        elif kind != "affine":
            soma = torch.cat([soma[:, -1:], soma[:, :-1]], dim=1)  # the neighbouring cell's
        return torch.addcmul(self.offset, soma, self.slope)
