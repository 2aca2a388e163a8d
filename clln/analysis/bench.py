"""A network set up for a task, with given gates and the parts that go with them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from clln.circuit.network import Network
from clln.circuit.solution import Solution, checked_mismatch, learning_gates, solve_wired
from clln.circuit.wiring import Wiring, wire
from clln.devices.mount import mount
from clln.errors import InputError
from clln.spec import FloatArray, finite_array
from clln.tasks.task import Task

if TYPE_CHECKING:
    from clln.analysis.parts import Runs

_VALUES_AT_ONCE = 2**20


def runs_behind(gates: Any) -> "Runs | None":
    """None for gates that are not from a result."""
    if not hasattr(gates, "coords"):
        return None
    from clln.analysis.parts import Runs  # with xarray, which plain arrays need not wait for

    return Runs.of(gates)


@dataclass(frozen=True, eq=False)
class Bench:
    wiring: Wiring
    gates: FloatArray  # (..., learning edge)
    mismatch: FloatArray | None  # (..., learning edge, 2)
    inputs: FloatArray  # (sample, source), as the sources give them
    nodes: list[int]  # of the outputs
    reading: FloatArray  # (output, one of those nodes)
    zero: FloatArray  # each output's reading at 0 V
    rails: FloatArray | None = None  # a twin's, as (low or high, ..., learning edge)

    def states(self) -> Solution:
        """Arrays are (..., sample, node or edge)."""
        mismatch = None if self.mismatch is None else self.mismatch[..., None, :, :]
        return solve_wired(self.wiring, self.gates[..., None, :], self.inputs, mismatch)

    def outputs(self, states: Solution) -> FloatArray:
        return states.all_voltages[..., self.nodes] @ self.reading.T + self.zero

    @property
    def shape(self) -> tuple[int, ...]:
        of_parts = () if self.mismatch is None else self.mismatch.shape[:-2]
        return np.broadcast_shapes(self.gates.shape[:-1], of_parts)

    def pieces(self) -> Iterator[tuple[slice, slice, "Bench"]]:
        """Some sets of gates, numbered along one axis, and some samples: few enough to hold."""
        shape, cases = self.shape or (1,), max(1, _VALUES_AT_ONCE // len(self.wiring.ends))
        numbers, step = np.arange(np.prod(shape)), max(1, cases // max(len(self.inputs), 1))
        for first in numbers[::step].tolist():
            sets = slice(first, first + step)
            places = np.unravel_index(numbers[sets], shape)
            gates = np.broadcast_to(self.gates, (*shape, self.gates.shape[-1]))[places]
            if (mismatch := self.mismatch) is not None:
                mismatch = np.broadcast_to(mismatch, (*shape, *mismatch.shape[-2:]))[places]
            for rows in (slice(row, row + cases) for row in range(0, len(self.inputs), cases)):
                changes = {"gates": gates, "mismatch": mismatch, "inputs": self.inputs[rows]}
                yield sets, rows, dataclasses.replace(self, **changes)  # type: ignore[arg-type]


def set_up(
    network: Network,
    task: Task,
    gates: ArrayLike,
    mismatch: ArrayLike | None,
    inputs: ArrayLike | None = None,
    training: bool = False,
) -> Bench:
    """For the task's samples, only its `training` ones, or other `inputs`."""
    if not isinstance(task, Task):
        raise InputError(f"task is a {type(task).__name__}. Give one task, after the network.")
    sources, outputs = task.terminals(network)
    volts = task.inputs if inputs is None else finite_array("inputs", inputs)
    if volts.shape[1:] != (len(sources),):
        raise InputError(
            f"inputs has shape {volts.shape}. Give a row for each sample, and a column for each of "
            f"the {len(sources)} sources, constants included."
        )
    volts = volts[: task.training_samples] if training else volts
    values, used = learning_gates(network, gates), outputs >= 0
    nodes, signs = outputs[used].tolist(), used * [1.0, -1.0]
    owns = np.arange(len(outputs))[:, None] == np.nonzero(used)[0]
    runs = runs_behind(gates) if mismatch is None else None
    if not (runs and runs.device.board):
        wiring = wire(network, tuple(sources), tuple(nodes))
        mismatch = runs.mismatch(values.shape[-1]) if runs else checked_mismatch(mismatch, values)
        return Bench(wiring, values, mismatch, volts, nodes, owns * signs[used], np.zeros(1))
    twin = mount(runs.device, network, sources, outputs)
    parts = twin.draw(runs.identities())
    assert parts.flaws
    assert parts.mismatch is not None
    gain, offset, _ = np.moveaxis(parts.flaws.terminals[0], -1, 0) * signs
    return Bench(
        twin.wire(training=False),
        values,
        runs.along_axes(parts.mismatch[:, 0]),
        volts + twin.source_offset,
        nodes,
        owns * gain[used],
        offset.sum(axis=1),
        np.array([runs.along_axes(x) for x in (parts.flaws.lowest_gate, parts.flaws.highest_gate)]),
    )
