"""The base of every learning rule, and backpropagation."""

import copy
from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from clln.digital.channel import Channel, Counts
from clln.digital.corruption import Corruption
from clln.digital.network import Gradients, Network
from clln.errors import InputError

Model = TypeVar("Model", bound=Network)


class Learner(nn.Module, Generic[Model]):
    """A network and a rule. Call it to predict; call `teach` where you would call `backward`.

    `seed` fixes the channel's faults and noise, and any feedback weights.
    """

    takes: type[Network] = Network

    def __init__(
        self,
        model: Model,
        *,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if not isinstance(model, self.takes):
            raise InputError(
                f"{type(self).__name__} cannot train a {type(model).__name__}. "
                f"Give it a clln.digital.{self.takes.__name__}."
            )
        self.model: Model = model
        self.channel = Channel(model.hidden_shapes, model.synapses[0].weight, arm, corruption, seed)

    @property
    def counts(self) -> Counts:
        return self.channel.counts

    @property
    def probes(self) -> bool:
        """Whether the next step also probes the loss."""
        return False

    def forward(self, inputs: Tensor) -> Tensor:
        return self.model(inputs)

    def teach(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Adds the rule's estimate of the mean loss's gradient to `.grad`. Returns that loss."""
        if labels.shape != inputs.shape[:1] or labels.is_floating_point() or not len(labels):
            raise InputError(
                f"The labels are {labels.dtype} of shape {tuple(labels.shape)}, for "
                f"{len(inputs)} inputs. Give one class number for each input."
            )
        labels = labels.long()
        with torch.no_grad():
            if not self.channel.calibrated:
                self._calibrate(inputs, labels)
            losses, gradients = self._estimate(inputs, labels)
            for parameter, total in gradients.items():
                if not parameter.requires_grad:
                    continue
                if parameter.grad is None:
                    parameter.grad = torch.div(total, len(inputs), out=torch.empty_like(parameter))
                else:
                    parameter.grad.add_(total, alpha=1 / len(inputs))
            self.counts.updates += 1
            self.counts.multiply_adds += len(inputs) * self._multiply_adds()
            return losses.mean()

    def _calibrate(self, inputs: Tensor, labels: Tensor) -> None:
        statistics = [buffer.clone() for buffer in self.model.buffers()]  # BatchNorm's
        with self.channel.calibration():
            self._estimate(inputs, labels)
        for buffer, before in zip(self.model.buffers(), statistics, strict=True):
            buffer.copy_(before)

    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        """Each example's loss, and the rule's gradients. It is called with autograd off."""
        raise NotImplementedError

    def _multiply_adds(self) -> int:
        """For one example: up, down to the first hidden layer, and the correlations."""
        return 3 * sum(self.model.multiply_adds) - self.model.multiply_adds[0]

    def _pull_back(self, ends: Sequence[Tensor], signals: Sequence[Tensor]) -> Gradients:
        wanted = [parameter for parameter in self.parameters() if parameter.requires_grad]
        reached = [pair for pair in zip(ends, signals, strict=True) if pair[0].requires_grad]
        ends, signals = zip(*reached, strict=True)
        with torch.autograd.set_multithreading_enabled(False):  # the hooks are Python
            found = torch.autograd.grad(ends, wanted, signals, allow_unused=True)
        return {p: total for p, total in zip(wanted, found, strict=True) if total is not None}


class Backprop(Learner[Network]):
    """The true gradient, by autograd."""

    def __init__(self, model: Network) -> None:
        super().__init__(model)

    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        with torch.enable_grad():
            outputs = self.model(inputs)
        error = self.model.error(outputs, labels)
        return self.model.losses(outputs, labels), self._pull_back([outputs], [error])


def enough_sweeps(name: str, sweeps: int, model: Network) -> None:
    if sweeps < (layers := len(model.synapses)):
        raise InputError(
            f"{name} = {sweeps} may leave the first layer untaught. "
            f"Give at least {layers}, the number of layers."
        )


def alignment(learner: Learner[Model], inputs: Tensor, labels: Tensor) -> list[float]:
    """The cosine between the rule's update and the true gradient, for each layer of weights from
    the input up. The learner is left as it was."""
    twin = copy.deepcopy(learner).train()
    twin.model.requires_grad_()
    updates = []
    for rule in (Backprop(twin.model), twin):
        twin.zero_grad()
        rule.teach(inputs, labels)
        updates.append([layer.weight.grad for layer in twin.model.synapses])
    return [
        float(torch.cosine_similarity(true.double().flatten(), own.double().flatten(), 0, 1e-150))
        for true, own in zip(*updates, strict=True)
    ]
