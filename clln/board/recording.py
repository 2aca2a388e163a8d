"""One experiment on a physical board, in volts and seconds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from clln.circuit.elements import Law
from clln.circuit.network import Network
from clln.learning.clamps import Clamp
from clln.learning.course import judged
from clln.spec import FloatArray, IntArray
from clln.tasks.task import Task

Terminals: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]  # source and output nodes


@dataclass(frozen=True, kw_only=True, eq=False)
class Protocol:
    """What the controller did. Entry k of an array covers the way from snapshot k to the next."""

    order: IntArray  # one cycle of samples, which repeats
    steps: IntArray  # samples shown
    learning_time: FloatArray  # s
    clock_time: FloatArray | None  # s; if unknown, a twin keeps the pace at which it was fitted
    clamps: tuple[Clamp, ...]
    pulse: float  # s, of one physical pulse
    floor: float | None = None  # V; the lower rails follow this setting, where there is one

    @property
    def times(self) -> FloatArray:
        """Seconds of learning before each snapshot."""
        return np.append(0.0, self.learning_time.cumsum())

    def rail_shift(self, floor: float) -> float:
        """How far the lower rails lie above those at that setting."""
        return 0.0 if self.floor is None else self.floor - floor


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeStates:
    """Readings of all nodes, a row for each pattern of inputs at each snapshot."""

    snapshot: IntArray
    inputs: FloatArray  # (state, source), as requested
    free: FloatArray  # (state, node)
    clamped: FloatArray | None = None  # the other copy


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Recording:
    file: Path
    network: Network
    task: Task
    protocol: Protocol
    gates: FloatArray  # (snapshot, edge)
    states: NodeStates
    outputs: FloatArray  # (snapshot, sample, output), as read; NaN where not measured
    nudges: FloatArray | None = None  # likewise: the clamped copy's outputs less the free ones

    @property
    def terminals(self) -> Terminals:
        sources, outputs = self.task.terminals(self.network)
        return tuple(sources), tuple(outputs[outputs >= 0].tolist())

    def with_law(self, law: Law) -> Self:
        """For a twin, whose law and source resistances replace those that were assumed."""
        return replace(self, network=self.network.replace(law=law, source_resistance={}))

    def error_of(self, outputs: FloatArray) -> FloatArray:
        """The share of wrong training samples, for outputs (..., sample, output)."""
        outputs = outputs[..., : self.task.training_samples, :]
        wrong, _, _ = judged(self.task, outputs)
        return np.where(np.isnan(outputs).any(axis=(-2, -1)), np.nan, wrong.mean(axis=-1))

    def __repr__(self) -> str:
        return (
            f"Recording({self.file.name}: {len(self.gates)} snapshots, "
            f"{self.protocol.steps.sum():,} steps, {self.protocol.times[-1]:.3g} s of learning)"
        )
