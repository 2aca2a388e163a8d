"""What learners need of a network: its synapses, its hidden layers, and a loss."""

from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

Synapses: TypeAlias = nn.Linear | nn.Conv2d
Gradients: TypeAlias = dict[Tensor, Tensor]  # by parameter, summed over the batch


class Wiring:
    """How a forward pass is connected for the way back. This one is backpropagation's."""

    def through(self, synapses: Synapses, inputs: Tensor) -> Tensor:
        return synapses(inputs)

    def tap(self, layer: int, activity: Tensor) -> Tensor:
        """Called on each hidden layer's activity, in order."""
        return activity


PLAIN = Wiring()


class _Survey(Wiring):
    def __init__(self) -> None:
        self.synapses: list[Synapses] = []
        self.multiply_adds: list[int] = []
        self.shapes: list[tuple[int, ...]] = []

    def through(self, synapses: Synapses, inputs: Tensor) -> Tensor:
        outputs = synapses(inputs)
        self.synapses.append(synapses)
        self.multiply_adds.append(outputs[0].numel() * synapses.weight[0].numel())
        return outputs

    def tap(self, layer: int, activity: Tensor) -> Tensor:
        self.shapes.append(tuple(activity.shape[1:]))
        return activity


class Network(nn.Module):
    """A classifier. A subclass sends its weights and hidden layers through the `wiring` that
    `forward` takes, and calls `survey` at the end of `__init__`."""

    classes: int
    synapses: list[Synapses]
    hidden_shapes: list[tuple[int, ...]]
    multiply_adds: list[int]  # of each of the synapses, for one example's forward pass

    def survey(self, shape: tuple[int, ...]) -> None:
        found = _Survey()
        with torch.no_grad():
            self.classes = self.eval()(torch.zeros(1, *shape), found).shape[1]
        self.train()
        self.synapses, self.multiply_adds = found.synapses, found.multiply_adds
        self.hidden_shapes = found.shapes

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each example."""
        return functional.cross_entropy(outputs, labels, reduction="none")

    def error(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The derivative of `losses` by the outputs."""
        return outputs.softmax(1) - functional.one_hot(labels, self.classes)
