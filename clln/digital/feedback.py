"""Rules whose way back has weights of its own: Kolen-Pollack, FA and DFA.

Autograd supplies the adjoints of ReLU, BatchNorm, pooling and shortcuts, which have no synapses.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from clln.digital.channel import Channel
from clln.digital.corruption import Corruption, normal
from clln.digital.learner import Learner
from clln.digital.network import Gradients, Network, Synapses, Wiring
from clln.errors import InputError


class _Reciprocal(torch.autograd.Function):
    """Up through the forward weights and down through the feedback weights.

    The forward weights are not saved, so the way back cannot read them.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, feedback: Tensor, layer: Any
    ) -> Tensor:
        ctx.save_for_backward(inputs, feedback)
        dense = isinstance(layer, nn.Linear)
        geometry = () if dense else (layer.stride, layer.padding, layer.dilation)
        ctx.geometry = geometry and (*geometry, False, [0, 0], layer.groups)
        return layer(inputs)

    @staticmethod
    def backward(ctx: Any, signal: Tensor) -> tuple[Tensor | None, ...]:
        inputs, feedback = ctx.saved_tensors
        *wanted, learns, _ = ctx.needs_input_grad

        def products(down: bool, correlation: bool, bias: bool) -> Sequence[Tensor | None]:
            if ctx.geometry:
                shapes = ([len(feedback)], *ctx.geometry)
                mask = [down, correlation, bias]
                return torch.ops.aten.convolution_backward(signal, inputs, feedback, *shapes, mask)
            return (
                signal @ feedback if down else None,
                signal.T @ inputs if correlation else None,
                signal.sum(0) if bias else None,
            )

        # Feedback synapses correlate their own two ends. They get no copy of the forward update.
        return *products(*wanted), products(False, True, False)[1] if learns else None, None


class _FeedbackWiring(Wiring):
    def __init__(self, feedback: dict[Synapses, Tensor], channel: Channel) -> None:
        self.feedback, self.channel = feedback, channel

    def through(self, synapses: Synapses, inputs: Tensor) -> Tensor:
        if synapses not in self.feedback:
            return synapses(inputs)
        feedback = self.feedback[synapses]
        return _Reciprocal.apply(inputs, synapses.weight, synapses.bias, feedback, synapses)

    def tap(self, layer: int, activity: Tensor) -> Tensor:
        if activity.requires_grad:
            soma, channel = [activity.detach()], self.channel  # popped, to free it on the way down
            activity.register_hook(lambda signal: channel(layer, signal, soma.pop()))
        return activity


class KolenPollack(Learner[Network]):
    """Reciprocal Kolen-Pollack. `feedback[i]` stands in for `model.synapses[i + 1].weight` on the
    way down. It is a parameter of the same shape, and the optimizer's weight decay aligns them."""

    def __init__(
        self,
        model: Network,
        *,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, arm=arm, corruption=corruption, seed=seed)
        self.feedback = nn.ParameterList()
        for number, synapses in enumerate(model.synapses[1:], 2):
            if isinstance(synapses, nn.Conv2d) and (
                synapses.padding_mode != "zeros" or isinstance(synapses.padding, str)
            ):
                raise InputError(f"Feedback cannot mirror {synapses}. Pad by a number of zeros.")
            like = synapses.weight
            variance = (1 / 3 if number == len(model.synapses) else 2) / like[0].numel()  # as W's
            drawn = math.sqrt(variance) * normal(like.shape, like, "feedback", seed, number)
            self.feedback.append(nn.Parameter(torch.empty_like(like).copy_(drawn)))

    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        feedback = dict(zip(self.model.synapses[1:], self.feedback, strict=True))
        with torch.enable_grad():
            outputs = self.model(inputs, _FeedbackWiring(feedback, self.channel))
        error = self.model.error(outputs, labels)
        return self.model.losses(outputs, labels), self._pull_back([outputs], [error])

    def _multiply_adds(self) -> int:
        pairs = zip(self.model.multiply_adds[1:], self.feedback, strict=True)
        return super()._multiply_adds() + sum(n for n, weight in pairs if weight.requires_grad)


class FeedbackAlignment(KolenPollack):
    """Kolen-Pollack with the feedback weights frozen."""

    def __init__(self, model: Network, **channel: Any) -> None:
        super().__init__(model, **channel)
        self.feedback.requires_grad_(False)


class Direct(Learner[Network]):
    """The output error goes straight to each hidden layer, through `feedback[layer]`."""

    def __init__(
        self,
        model: Network,
        *,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, arm=arm, corruption=corruption, seed=seed)
        self.feedback = nn.ParameterList()
        for layer, shape in enumerate(model.hidden_shapes):
            size = (model.classes, math.prod(shape))
            drawn = normal(size, model.synapses[0].weight, "direct feedback", seed, layer)
            self.feedback.append(nn.Parameter(drawn / math.sqrt(3 * size[1]), requires_grad=False))

    def _signal(self, layer: int, error: Tensor, soma: Tensor) -> Tensor:
        return self.channel(layer, (error @ self.feedback[layer]).view(soma.shape), soma)

    def _multiply_adds(self) -> int:
        return 2 * sum(self.model.multiply_adds) + sum(weight.numel() for weight in self.feedback)


class _Cut(Wiring):
    def __init__(self) -> None:
        self.activities: list[Tensor] = []

    def tap(self, layer: int, activity: Tensor) -> Tensor:
        self.activities.append(activity)
        return activity.detach()


class DirectFeedbackAlignment(Direct):
    """Fixed random feedback. No signal passes from one hidden layer to another."""

    def _estimate(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Gradients]:
        wiring = _Cut()
        with torch.enable_grad():
            outputs = self.model(inputs, wiring)
        error = self.model.error(outputs, labels)
        signals = [self._signal(n, error, h.detach()) for n, h in enumerate(wiring.activities)]
        gradients = self._pull_back([*wiring.activities, outputs], [*signals, error])
        return self.model.losses(outputs, labels), gradients
