"""MLPs and plain CNNs, with each layer's adjoint and correlation written out."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from clln.digital.network import PLAIN, Gradients, Network, Synapses, Wiring
from clln.errors import InputError, remedy_for


class Activation(NamedTuple):
    function: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Tensor]  # as a function of the activity


ACTIVATIONS = {
    "relu": Activation(torch.relu, torch.sign),
    "tanh": Activation(torch.tanh, lambda activity: 1 - activity.square()),
}


class Drive(NamedTuple):
    """A layer's input from below, with what its adjoint needs to know."""

    value: Tensor
    inputs: Tensor
    winners: Tensor | None  # of the max-pooling


class Layer(nn.Module):
    """A dense layer, or a 3 x 3 convolution that may end in 2 x 2 max-pooling."""

    def __init__(self, synapses: Synapses, pooled: bool = False) -> None:
        super().__init__()
        self.synapses, self.pooled = synapses, pooled
        self.dense = isinstance(synapses, nn.Linear)

    def drive(self, inputs: Tensor, wiring: Wiring = PLAIN) -> Drive:
        value = wiring.through(self.synapses, inputs.flatten(1) if self.dense else inputs)
        if not self.pooled:
            return Drive(value, inputs, None)
        value, winners = functional.max_pool2d_with_indices(value, (2, 2))
        return Drive(value, inputs, winners)

    def _unpooled(self, signal: Tensor, drive: Drive) -> Tensor:
        if drive.winners is None:
            return signal
        size = drive.inputs.shape[2:]
        return functional.max_unpool2d(signal, drive.winners, (2, 2), output_size=size)

    def adjoint(self, signal: Tensor, drive: Drive) -> Tensor:
        """Sends a signal down through the forward weights."""
        if self.dense:
            return (signal @ self.synapses.weight).view(drive.inputs.shape)
        unpooled = self._unpooled(signal, drive)
        return functional.conv_transpose2d(unpooled, self.synapses.weight, padding=1)

    def correlate(self, signal: Tensor, drive: Drive) -> Gradients:
        """The local product of a signal with the layer's inputs. It reads no weight."""
        weight, bias = self.synapses.weight, self.synapses.bias
        assert bias is not None
        if self.dense:
            return {weight: signal.T @ drive.inputs.flatten(1), bias: signal.sum(0)}
        unpooled = self._unpooled(signal, drive)
        return {
            weight: conv2d_weight(drive.inputs, weight.shape, unpooled, padding=1),
            bias: signal.sum((0, 2, 3)),
        }


class Stack(Network):
    """Convolutional stages, then dense hidden layers, then a linear readout.

    A stage lists the channels of its convolutions, and ends in pooling. With none, it is an MLP.
    """

    def __init__(
        self,
        shape: Sequence[int],
        classes: int = 10,
        *,
        stages: Sequence[Sequence[int]] = (),
        hidden: Sequence[int] = (256, 256),
        activation: str = "relu",
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            remedy = remedy_for(activation, ACTIVATIONS)
            raise InputError(f"Unknown activation {activation!r}. {remedy}")
        if stages and (len(shape) != 3 or min(shape[1:]) < 2 ** len(stages)):
            raise InputError(
                f"Inputs of shape {tuple(shape)} cannot be pooled {len(stages)} times. "
                "Give (channels, height, width), or fewer stages."
            )
        self._activation, self.layers = activation, list[Layer]()
        channels, *sides = shape
        for stage in stages:
            for place, width in enumerate(stage, 1):
                convolution = nn.Conv2d(channels, width, 3, padding=1)
                self.layers.append(Layer(convolution, pooled=place == len(stage)))
                channels = width
            sides = [side // 2 for side in sides]
        features = channels * math.prod(sides)
        for width in (*hidden, classes):
            self.layers.append(Layer(nn.Linear(features, width)))
            features = width
        for layer in self.layers[:-1]:  # torch's own start leaves a deep stack silent
            nn.init.kaiming_normal_(layer.synapses.weight, nonlinearity="relu")
        self.stack = nn.ModuleList(self.layers)
        self.survey(tuple(shape))

    @property
    def activation(self) -> Activation:
        return ACTIVATIONS[self._activation]

    def drives(self, inputs: Tensor, wiring: Wiring = PLAIN, start: int = 0) -> list[Drive]:
        """The forward pass, from the inputs of layer `start` upward."""
        drives = [self.layers[start].drive(inputs, wiring)]
        for number, layer in enumerate(self.layers[start + 1 :], start):
            activity = wiring.tap(number, self.activation.function(drives[-1].value))
            drives.append(layer.drive(activity, wiring))
        return drives

    def forward(self, inputs: Tensor, wiring: Wiring = PLAIN) -> Tensor:
        return self.drives(inputs, wiring)[-1].value
