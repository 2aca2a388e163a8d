"""`teach` as a CUDA graph. A GPU finishes a step's small kernels faster than Python issues them."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from clln.digital import noise
from clln.digital.learner import Learner

_DRAWS_A_LAYER = 3  # a reading, its neutral reading or the noise arm's signs, and a probe


class _Graph:
    """Recording runs `teach`'s Python and none of its kernels. A replay does the reverse, so it
    moves the noise's windows and adds to the counts itself."""

    def __init__(self, learner: Learner[Any], inputs: Tensor, labels: Tensor) -> None:
        self._channel, self._batch = learner.channel, (inputs.clone(), labels.clone())
        most = _DRAWS_A_LAYER * len(learner.model.hidden_shapes)
        self._places = torch.zeros(most, 1, dtype=torch.int64, device=inputs.device)
        self._draws: list[tuple[Tensor, noise.Name]] = []
        self._graph, before = torch.cuda.CUDAGraph(), self._channel.get_extra_state()
        learner.zero_grad()
        self._channel.noise = self._window
        try:
            with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
                self._loss = learner.teach(*self._batch)
            counts = dataclasses.asdict(learner.counts)
        finally:
            self._channel.noise = noise.unit_noise
            self._channel.set_extra_state(before)
        self._costs = {name: counts[name] - start for name, start in before["counts"].items()}
        self._gradients = [(parameter, parameter.grad) for parameter in learner.parameters()]

    def _window(self, like: Tensor, name: noise.Name) -> Tensor:
        rows, place = noise.windows(like), self._places[len(self._draws)]
        self._draws.append((rows, name))
        return rows[place][0]

    def replay(self, inputs: Tensor, labels: Tensor) -> Tensor:
        places = torch.tensor([noise.place(*draw) for draw in self._draws], dtype=torch.int64)
        self._places[: len(places), 0].copy_(places, non_blocking=True)
        for held, given in zip(self._batch, (inputs, labels), strict=True):
            held.copy_(given)
        self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        for name, cost in self._costs.items():
            setattr(self._channel.counts, name, getattr(self._channel.counts, name) + cost)
        return self._loss.clone()


class Graphed:
    """`teach` here is the learner's `zero_grad` and `teach`, with the same noise and counts. On
    CUDA, each kind of step is recorded when it comes a second time, and replayed from then on."""

    def __init__(self, learner: Learner[Any]) -> None:
        self.learner, self._parameters = learner, list(learner.parameters())
        self._graphs: dict[Hashable, _Graph | None] = {}

    def teach(self, inputs: Tensor, labels: Tensor) -> Tensor:
        if inputs.is_cuda:
            kind = self._kind(inputs, labels)
            if kind in self._graphs and self.learner.channel.calibrated:
                with torch.cuda.device(inputs.device):
                    graph = self._graphs[kind] or _Graph(self.learner, inputs, labels)
                    self._graphs[kind] = graph
                    return graph.replay(inputs, labels)
            self._graphs[kind] = None
        for parameter in self._parameters:
            parameter.grad = None
        return self.learner.teach(inputs, labels)

    def _kind(self, *batch: Tensor) -> Hashable:
        """All that a recording takes as fixed."""
        return (
            self.learner.training,
            self.learner.probes,
            *((values.shape, values.dtype) for values in batch),
            *((weights.data_ptr(), weights.requires_grad) for weights in self._parameters),
        )
