"""Equilibrium Propagation on a layered Hopfield energy."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import pydantic
import torch
from torch import Tensor, nn
from torch.nn import functional

from clln.digital.corruption import Corruption
from clln.digital.learner import Learner, enough_sweeps
from clln.digital.network import Gradients, Network
from clln.digital.stack import Drive, Stack
from clln.errors import InputError
from clln.spec import Count, Positive, Spec


class Phases(Spec):
    """Centred phases nudge by +`beta` and -`beta`. One-sided ones contrast +`beta` with none."""

    beta: Annotated[Positive, pydantic.Field(le=1)] = 0.2
    nudged_sweeps: Count = 15
    centred: bool = True

    @pydantic.model_validator(mode="after")
    def _has_a_minimum(self) -> "Phases":
        if self.centred and self.beta == 1:
            raise InputError("At beta = 1 the negative phase has no minimum. Give less.")
        return self


class State(NamedTuple):
    activities: list[Tensor]
    drives: list[Drive]


class EnergyNetwork(Network):
    """A `Stack`'s layers, coupled both ways. Its output is the state after `sweeps` sweeps."""

    def __init__(
        self,
        shape: Sequence[int],
        classes: int = 10,
        *,
        stages: Sequence[Sequence[int]] = (),
        hidden: Sequence[int] = (256,),
        sweeps: int = 15,
    ) -> None:
        super().__init__()
        self.stack, self.sweeps = Stack(shape, classes, stages=stages, hidden=hidden), sweeps
        self.classes, self.synapses = classes, self.stack.synapses
        self.hidden_shapes, (first, *rest) = self.stack.hidden_shapes, self.stack.multiply_adds
        self.multiply_adds = [first, *((2 * sweeps + 1) * count for count in rest)]
        enough_sweeps("sweeps", sweeps, self)
        for synapses in self.synapses:
            bound = 0.7 / math.sqrt(synapses.weight[0].numel())
            nn.init.uniform_(synapses.weight, -bound, bound)

    def free(self, inputs: Tensor) -> State:
        layers = self.stack.layers
        drives = [layers[0].drive(inputs)]
        for layer in layers[1:]:
            drives.append(layer.drive(drives[-1].value.new_zeros(drives[-1].value.shape)))
        silent = [drive.value.new_zeros(drive.value.shape) for drive in drives]
        return self.relax(State(silent, drives), self.sweeps)

    def relax(
        self, start: State, sweeps: int, beta: float = 0, targets: Tensor | None = None
    ) -> State:
        """Minimises the energy plus `beta` times the cost, over odd and even layers in turn."""
        layers, activities, drives = self.stack.layers, list(start.activities), list(start.drives)
        top = len(layers) - 1
        for n in [*range(0, top + 1, 2), *range(1, top + 1, 2)] * sweeps:
            value = drives[n].value
            if n < top:
                from_above = layers[n + 1].adjoint(activities[n + 1], drives[n + 1])
                activities[n] = functional.hardtanh(from_above.add_(value), 0, 1)
                drives[n + 1] = layers[n + 1].drive(activities[n])
            else:
                activities[n] = value if targets is None else value.lerp(targets, beta / (1 + beta))
        return State(activities, drives)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.free(inputs).activities[-1]

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.error(outputs, labels).square().sum(1) / 2

    def error(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs - functional.one_hot(labels, self.classes)


@contextlib.contextmanager
def _whole_floats() -> Iterator[None]:
    """By default a GPU rounds a convolution's inputs to 10 bits, and the phases differ by less."""
    cudnn: Any = torch.backends.cudnn
    if hasattr(cudnn, "conv"):  # since torch 2.9
        owner, name, exact = cudnn.conv, "fp32_precision", "ieee"
    else:
        owner, name, exact = cudnn, "allow_tf32", False  # type: ignore[assignment]
    before = getattr(owner, name)
    setattr(owner, name, exact)
    try:
        yield
    finally:
        setattr(owner, name, before)


class EquilibriumPropagation(Learner[EnergyNetwork]):
    """The channel carries the difference between the phases, and their mean is the soma.
    Relaxation itself stays clean."""

    takes = EnergyNetwork

    def __init__(
        self,
        model: EnergyNetwork,
        phases: Phases | None = None,
        *,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, arm=arm, corruption=corruption, seed=seed)
        self.phases = phases or Phases()
        enough_sweeps("nudged_sweeps", self.phases.nudged_sweeps, model)

    @_whole_floats()
    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        model, beta, sweeps = self.model, self.phases.beta, self.phases.nudged_sweeps
        free, targets = model.free(inputs), functional.one_hot(labels, model.classes).to(inputs)
        plus = model.relax(free, sweeps, beta, targets)
        minus = model.relax(free, sweeps, -beta, targets) if self.phases.centred else free
        scale = -1 / (2 * beta if self.phases.centred else beta)
        gradients: Gradients = {}
        below = (inputs, inputs)
        for n, layer in enumerate(model.stack.layers):
            mean = (plus.activities[n] + minus.activities[n]) / 2
            difference = plus.activities[n] - minus.activities[n]
            if n < len(model.hidden_shapes):
                difference = self.channel(n, difference, mean, free.activities[n])
            # The phases as the synapses see them. Each keeps its own winners of the pooling.
            seen = (mean + difference / 2, mean - difference / 2)
            if n == 0:
                gradients |= layer.correlate(scale * difference, free.drives[0])
            else:
                high, low = (
                    layer.correlate(scale * activity, phase.drives[n]._replace(inputs=lower))
                    for activity, phase, lower in zip(seen, (plus, minus), below, strict=True)
                )
                gradients |= {parameter: high[parameter] - low[parameter] for parameter in high}
            below = seen
        return model.losses(free.activities[-1], labels), gradients

    def _multiply_adds(self) -> int:
        first, *rest = self.model.stack.multiply_adds
        sweeps = self.phases.nudged_sweeps * (2 if self.phases.centred else 1)
        return sum(self.model.multiply_adds) + first + (2 * sweeps + 2) * sum(rest)
