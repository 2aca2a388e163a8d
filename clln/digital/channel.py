"""The teaching channel that every track shares: corrupt a signal, then correct it."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from clln import seeds
from clln.digital.corruption import Cells, Corruption
from clln.digital.noise import Source, unit_noise
from clln.errors import InputError, remedy_for

ARMS = ("clean", "noise", "raw", "norm-matched", "static", "sdil", "sdil-fitted", "task-fitted")
# What each correction spends on one value of the signal.
_MULTIPLY_ADDS = {"norm-matched": 4, "static": 1, "sdil": 1, "sdil-fitted": 6, "task-fitted": 6}
_RIDGE = 1e-6  # of the layer's mean square soma, so that a silent cell gets no slope


@dataclasses.dataclass
class Counts:
    """What learning has cost. A read is of one value, and a query is of one example's loss."""

    updates: int = 0
    neutral_reads: int = 0
    loss_queries: int = 0
    multiply_adds: int = 0


def _sums(values: Tensor, soma: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's sums of `values` x (`soma` - `centre`) and of `values`, over examples and
    positions. BatchNorm's kernel takes both in one pass, several times faster than `sum`."""
    unit = torch.ones_like(centre)
    return torch.ops.aten.native_batch_norm_backward(
        values, soma, unit, None, None, centre, unit, True, 0.0, [False, True, True]
    )[1:]


def innovation(reading: Tensor, soma: Tensor, samples: Tensor, sampled_at: Tensor) -> Tensor:
    """Subtracts, in place, each cell's least-squares line through `samples` against the soma."""
    cells = soma.shape[1]
    count, shape = soma.numel() // cells, (cells,) + (1,) * (soma.ndim - 2)
    squares, total = _sums(sampled_at, sampled_at, soma.new_zeros(cells))
    centre = total / count
    products, level = _sums(samples, sampled_at, centre)
    floor = _RIDGE * squares.mean() + torch.finfo(soma.dtype).tiny
    slope = products / ((squares - total * centre).clamp_min(0) + floor)
    intercept = level / count - slope * centre
    return reading.addcmul_(soma, slope.view(shape), value=-1).sub_(intercept.view(shape))


class Channel(nn.Module):
    """`channel(layer, signal, soma)` is what that hidden layer learns from, under this arm."""

    def __init__(
        self,
        shapes: Sequence[tuple[int, ...]],
        like: Tensor,
        arm: str = "clean",
        corruption: Corruption | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if arm not in ARMS:
            raise InputError(f"Unknown arm {arm!r}. {remedy_for(arm, ARMS)}")
        self.arm, self.corruption, self.seed = arm, corruption or Corruption(), seed
        self.counts, self.calibrated, self._draws = Counts(), arm == "clean", 0
        self.noise: Source = unit_noise
        self._first_batch: dict[int, tuple[Tensor, Tensor, Tensor]] | None = None
        self._cells = [
            Cells(shape, like, self.corruption, seed, layer) for layer, shape in enumerate(shapes)
        ]
        self.cells = nn.ModuleList(self._cells)
        for layer, cells in enumerate(self._cells):
            self.register_buffer(f"static_{layer}", torch.zeros_like(cells.offset))

    @property
    def calibrating(self) -> bool:
        return self._first_batch is not None

    @contextlib.contextmanager
    def calibration(self) -> Iterator[None]:
        """Signals pass clean inside, and then set the faults' sizes: the same for every arm."""
        self._first_batch, counts = {}, dataclasses.replace(self.counts)
        try:
            yield
            seen = self._first_batch
        finally:
            self._first_batch, self.counts = None, counts
        for layer, (signal, soma, resting) in seen.items():
            self._cells[layer].calibrate(signal, soma)
            if self.arm == "static":
                held, neutral = self.get_buffer(f"static_{layer}"), self._neutral(layer, resting)
                held.copy_(neutral.sum_to_size(held.shape) * (held.numel() / neutral.numel()))
        self.calibrated = True

    def forward(
        self, layer: int, signal: Tensor, soma: Tensor, resting: Tensor | None = None
    ) -> Tensor:
        """`resting` is the soma with the instruction off, where that differs from `soma`."""
        resting = soma if resting is None else resting
        if self._first_batch is not None:
            self._first_batch[layer] = (signal.clone(), soma, resting)
        if self.arm == "clean" or self.calibrating:
            return signal
        self.counts.multiply_adds += _MULTIPLY_ADDS.get(self.arm, 0) * signal.numel()
        bias = self._cells[layer].bias(soma)
        if self.arm == "noise":
            bias.mul_(self.noise(bias, self._next_draw).sign())
        reading = self._read(layer, bias + signal)
        neutral = functools.partial(
            self._neutral, layer, resting, bias if resting is soma else None
        )
        match self.arm:
            case "static":
                return reading.sub_(self.get_buffer(f"static_{layer}"))
            case "sdil":
                return reading.sub_(neutral())
            case "sdil-fitted":
                return innovation(reading, soma, neutral(), resting)
            case "task-fitted":
                return innovation(reading, soma, reading, soma)
            case "norm-matched":
                axes = tuple(range(1, reading.ndim))
                wanted, own = (
                    torch.linalg.vector_norm(values, dim=axes, keepdim=True)
                    for values in (reading - neutral(), reading)
                )
                return reading.mul_(wanted / own.clamp_min(torch.finfo(own.dtype).tiny))
        return reading

    def _neutral(self, layer: int, resting: Tensor, bias: Tensor | None = None) -> Tensor:
        self.counts.neutral_reads += resting.numel()
        return self._read(layer, self._cells[layer].neutral_bias(resting, bias))

    def _read(self, layer: int, values: Tensor) -> Tensor:
        if self.corruption.read_noise:
            values.addcmul_(self.noise(values, self._next_draw), self._cells[layer].noise_rms)
        return values

    def _next_draw(self) -> tuple[int | str, ...]:
        self._draws += 1
        return "reading", self.seed, self._draws

    def _settings(self) -> int:
        """A digest, so that a state dict holds only numbers."""
        return int(seeds.key(self.arm, self.seed, repr(self.corruption)).view("<i8")[0])

    def get_extra_state(self) -> dict[str, Any]:
        state = {"calibrated": self.calibrated, "draws": self._draws, "settings": self._settings()}
        return state | {"counts": dataclasses.asdict(self.counts)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Another arm's or corruption's faults are not this one's, so the next batch sizes them."""
        self.counts, self._draws = Counts(**state["counts"]), state["draws"]
        same = state.get("settings", self._settings()) == self._settings()
        self.calibrated = self.arm == "clean" or (same and state["calibrated"])
