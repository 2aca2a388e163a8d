"""What spoils a teaching signal: a fixed bias in every cell, and the size of its read noise."""

from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from clln import seeds
from clln.errors import InputError
from clln.spec import NonNegative, Spec

Bias: TypeAlias = Literal["affine", "curved", "crosstalk", "task-only"]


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
        self.corruption, self.seed, self.layer = corruption, seed, layer
        for name in ("slope", "offset"):
            self.register_buffer(name, like.new_zeros((1, shape[0]) + (1,) * (len(shape) - 1)))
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
        for name, values in (("slope", self.slope), ("offset", self.offset)):
            values.copy_(normal(values.shape, values, "cells", self.seed, self.layer, name))
        gain = self.corruption.strength * size / rms(self.bias(soma))
        self.slope.mul_(gain)
        self.offset.mul_(gain)

    def bias(self, soma: Tensor) -> Tensor:
        """In a task reading. It is a new tensor."""
        kind = self.corruption.bias
        if kind == "curved":
            soma = (soma * (2 / self.soma_rms)).sin_().mul_(self.soma_rms)
        elif kind != "affine":
            soma = torch.cat([soma[:, -1:], soma[:, :-1]], dim=1)  # the neighbouring cell's
        return torch.addcmul(self.offset, soma, self.slope)

    def neutral_bias(self, resting: Tensor, known: Tensor | None = None) -> Tensor:
        """`known` is `bias(resting)`, if the caller has it to spare."""
        if self.corruption.bias == "task-only":
            return torch.zeros_like(resting)
        return self.bias(resting) if known is None else known
