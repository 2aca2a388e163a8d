"""CIFAR-style residual networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from clln.digital.network import PLAIN, Network, Wiring
from clln.errors import InputError


def blocks_in_stage(depth: int) -> int:
    blocks, rest = divmod(depth - 2, 6)
    if rest or blocks < 1:
        raise InputError(f"A ResNet's depth is 6n + 2, and {depth} is not. Try 8, 20, 32 or 56.")
    return blocks


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.synapses = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.kaiming_normal_(self.synapses.weight, nonlinearity="relu")

    def forward(self, inputs: Tensor, wiring: Wiring) -> Tensor:
        return self.norm(wiring.through(self.synapses, inputs))


class ResNet(Network):
    """Three stages of `width`, twice and four times as many channels, with BatchNorm.

    Shortcuts have no weights: where the shape changes, they subsample and pad with zeros.
    """

    def __init__(
        self, shape: Sequence[int], classes: int = 10, *, depth: int = 20, width: int = 16
    ) -> None:
        super().__init__()
        units, channels = [_Unit(shape[0], width)], width
        for wanted in (width, 2 * width, 4 * width):
            for _ in range(blocks_in_stage(depth)):
                units += [_Unit(channels, wanted, wanted // channels), _Unit(wanted, wanted)]
                channels = wanted
        self.units, self.readout = nn.ModuleList(units), nn.Linear(channels, classes)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.survey(tuple(shape))

    def forward(self, inputs: Tensor, wiring: Wiring = PLAIN) -> Tensor:
        stem = self.units[0](inputs, wiring).contiguous(memory_format=torch.channels_last)
        activity = wiring.tap(0, stem.relu_())
        for first in range(1, len(self.units), 2):
            inner = wiring.tap(first, self.units[first](activity, wiring).relu_())
            branch = self.units[first + 1](inner, wiring)
            if added := branch.shape[1] - activity.shape[1]:
                activity = functional.pad(activity[:, :, ::2, ::2], (0, 0, 0, 0, 0, added))
            activity = wiring.tap(first + 1, branch.add_(activity).relu_())
        return wiring.through(self.readout, activity.mean((2, 3)))
