"""Dual Propagation, in its adjoint form of 2024."""

from typing import Annotated

import pydantic
from torch import Tensor

from clln.digital.corruption import Corruption
from clln.digital.learner import Learner, enough_sweeps
from clln.digital.network import Gradients
from clln.digital.stack import Stack
from clln.spec import Count, NonNegative, Positive, Spec


class Dyads(Spec):
    """`alpha` splits the nudge between a neuron's two states. Layers are visited top-down once,
    or bottom-up `sweeps` times."""

    alpha: Annotated[NonNegative, pydantic.Field(le=1)] = 0.0
    beta: Positive = 0.1
    sweeps: Count | None = None


class DualPropagation(Learner[Stack]):
    """The channel carries the difference of each hidden neuron's states. Their mean is its soma."""

    takes = Stack

    def __init__(
        self,
        model: Stack,
        dyads: Dyads | None = None,
        *,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, arm=arm, corruption=corruption, seed=seed)
        self.dyads = dyads or Dyads()
        if self.dyads.sweeps is not None:
            enough_sweeps("sweeps", self.dyads.sweeps, model)

    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        layers, function = self.model.layers, self.model.activation.function
        alpha, beta, sweeps = self.dyads.alpha, self.dyads.beta, self.dyads.sweeps
        drives = self.model.drives(inputs)
        outputs, top = drives[-1].value, len(layers) - 1
        resting = [drive.inputs for drive in drives[1:]]
        means, differences = list(resting), dict[int, Tensor]()
        error = self.model.error(outputs, labels)
        for n in range(top, -1, -1) if sweeps is None else list(range(top + 1)) * sweeps:
            if n and means[n - 1] is not drives[n].inputs and sweeps is not None:
                drives[n] = layers[n].drive(means[n - 1])
                self.counts.multiply_adds += len(inputs) * self.model.multiply_adds[n]
            if n == top:
                differences[n] = -beta * error
            elif n + 1 in differences:  # until then no instruction has come down this far
                nudge = layers[n + 1].adjoint(differences[n + 1], drives[n + 1])
                self.counts.multiply_adds += len(inputs) * self.model.multiply_adds[n + 1]
                plus = function(drives[n].value.add(nudge, alpha=1 - alpha))
                minus = function(drives[n].value.add(nudge, alpha=-alpha)) if alpha else resting[n]
                means[n] = minus.lerp(plus, alpha) if alpha else minus
                differences[n] = self.channel(n, plus - minus, means[n], resting[n])
        gradients: Gradients = {}
        for n, below in enumerate([inputs, *means]):
            drive = drives[n]._replace(inputs=below)
            gradients |= layers[n].correlate(differences[n] / -beta, drive)
        return self.model.losses(outputs, labels), gradients

    def _multiply_adds(self) -> int:
        return 2 * sum(self.model.multiply_adds)  # the visits count their own
