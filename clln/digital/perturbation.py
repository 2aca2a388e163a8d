"""SDIL's own rule: direct feedback that node perturbation teaches, with no autograd."""

from collections.abc import Callable

import torch
from torch import Tensor

from clln.digital.corruption import Corruption
from clln.digital.feedback import Direct
from clln.digital.network import Gradients
from clln.digital.stack import Stack
from clln.spec import Count, NonNegative, Positive, Spec


class Probing(Spec):
    """One antithetic pair of probes, of amplitude `sigma`, on every `interval`-th batch."""

    sigma: Positive = 0.01
    interval: Count = 4
    feedback_rate: NonNegative = 0.3


def antithetic(
    losses: Callable[[Tensor], Tensor], activity: Tensor, probe: Tensor, sigma: float
) -> Tensor:
    """An estimate of each example's gradient, from two queries of its own loss."""
    change = losses(activity + sigma * probe) - losses(activity - sigma * probe)
    return probe * (change / (2 * sigma)).view(-1, *[1] * (probe.ndim - 1))


class LearnedFeedback(Direct):
    """`teach` also moves the feedback weights, which the optimizer leaves alone."""

    takes = Stack
    model: Stack

    def __init__(
        self,
        model: Stack,
        probing: Probing | None = None,
        *,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, arm=arm, corruption=corruption, seed=seed)
        self.probing = probing or Probing()

    @property
    def probes(self) -> bool:
        return not self.channel.calibrating and self.counts.updates % self.probing.interval == 0

    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        model, drives = self.model, self.model.drives(inputs)
        error = model.error(drives[-1].value, labels)
        gradients = model.layers[-1].correlate(error, drives[-1])
        for number, layer in enumerate(model.layers[:-1]):
            soma = drives[number + 1].inputs
            signal = self._signal(number, error, soma) * model.activation.slope(soma)
            gradients |= layer.correlate(signal, drives[number])
            if self.probes:
                self._probe(number, soma, error, labels)
        return model.losses(drives[-1].value, labels), gradients

    def _probe(self, layer: int, soma: Tensor, error: Tensor, labels: Tensor) -> None:
        def losses(activity: Tensor) -> Tensor:
            return self.model.losses(self.model.drives(activity, start=layer + 1)[-1].value, labels)

        noise = self.channel.noise(
            soma, lambda: ("probe", self.channel.seed, self.counts.updates, layer)
        )
        target = antithetic(losses, soma, torch.sign(noise), self.probing.sigma)
        feedback, examples = self.feedback[layer], len(soma)
        missed = target.flatten(1) - error @ feedback
        feedback.addmm_(error.T, missed, alpha=self.probing.feedback_rate / examples)
        above = sum(self.model.multiply_adds[layer + 1 :])
        self.counts.loss_queries += 2 * examples
        self.counts.multiply_adds += 2 * examples * (above + feedback.numel())
