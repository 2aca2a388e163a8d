"""One experiment on a physical board, in volts and seconds."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from clln.circuit.network import Network
from clln.engine.instruction import judge
from clln.learning.clamps import Clamp
from clln.learning.course import GOALS
from clln.spec import FloatArray, IntArray
from clln.tasks.task import Task

Terminals: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]  # source and output nodes


@dataclass(frozen=True, kw_only=True, eq=False)
class Protocol:
    """What the controller did. Entry k of an array covers the way from snapshot k to the next."""

    order: IntArray  # one cycle of samples, which repeats
    steps: IntArray  # samples shown
    learning_time: FloatArray  # s
    clock_time: FloatArray  # s
    clamps: tuple[Clamp, ...]
    pulse: float  # s, of one physical pulse
    floor: float = 0.0  # V; the lower rails follow this setting

    @property
    def times(self) -> FloatArray:
        """Seconds of learning before each snapshot."""
        return np.append(0.0, self.learning_time.cumsum())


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

    def error_of(self, outputs: FloatArray) -> FloatArray:
        """The share of wrong samples, for outputs (..., sample, output)."""
        task, by_output = self.task, np.moveaxis(outputs, -1, 0)
        margin = np.full(by_output.shape[1:], task.margin)
        wanted = np.empty_like(by_output)
        on_arrays = judge.py_func  # type: ignore[attr-defined]
        wrong, _ = on_arrays(
            GOALS[task.goal], by_output, task.labels.T, len(wanted), margin, wanted
        )
        return np.where(np.isnan(outputs).any(axis=(-2, -1)), np.nan, wrong.mean(axis=-1))

    def __repr__(self) -> str:
        return (
            f"Recording({self.file.name}: {len(self.gates)} snapshots, "
            f"{self.protocol.steps.sum():,} steps, {self.protocol.times[-1]:.3g} s of learning)"
        )
