"""What a network does with given gates."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from clln.circuit.network import Network
from clln.circuit.solution import Solution, learning_gates, solve, solve_wired
from clln.circuit.wiring import wire
from clln.devices.device import Device
from clln.errors import InputError
from clln.spec import FloatArray, IntArray, finite_array
from clln.tasks.task import Task

_SMALL_SIGNAL = 1e-4  # V


def states(
    network: Network,
    task: Task,
    gates: ArrayLike,
    inputs: ArrayLike | None = None,
    mismatch: ArrayLike | None = None,
) -> Solution:
    """The free state for each of the task's samples, or for each row of other `inputs`.

    Arrays are (..., sample, node or edge), after any leading axes of `gates`.
    """
    if not isinstance(task, Task):
        raise InputError(f"task is a {type(task).__name__}. Give one task, after the network.")
    sources, outputs = task.terminals(network)
    volts = task.inputs if inputs is None else finite_array("inputs", inputs)
    if volts.shape[1:] != (len(sources),):
        raise InputError(
            f"inputs has shape {volts.shape}. Give a row for each sample, and a column for each of "
            f"the {len(sources)} sources, constants included."
        )
    wiring = wire(network, tuple(sources), tuple(outputs[outputs >= 0].tolist()))
    return solve_wired(wiring, learning_gates(network, gates)[..., None, :], volts, mismatch)


def output_matrix(outputs: IntArray, nodes: int) -> FloatArray:
    """(output, node): from node voltages to outputs."""
    touching = outputs[:, :, None] == np.arange(nodes)
    return touching[:, 0] * 1.0 - touching[:, 1]


def predict(
    network: Network,
    task: Task,
    gates: ArrayLike,
    inputs: ArrayLike | None = None,
    mismatch: ArrayLike | None = None,
) -> FloatArray:
    """Output voltages, as (..., sample, output)."""
    voltages = states(network, task, gates, inputs, mismatch).voltages
    return voltages @ output_matrix(task.terminals(network)[1], len(network.nodes)).T


def inference_energy(
    network: Network,
    task: Task,
    gates: ArrayLike,
    duration: float | None = None,
    mismatch: ArrayLike | None = None,
) -> FloatArray:
    """Joules that the sources supply for each sample, shown for one read period by default."""
    seconds = Device().read_period if duration is None else finite_array("duration", duration)
    return states(network, task, gates, None, mismatch).supplied_power * seconds


def effective_conductance(
    network: Network,
    gates: ArrayLike,
    first: Hashable,
    second: Hashable,
    level: float = 0.0,
    mismatch: ArrayLike | None = None,
) -> FloatArray:
    """Siemens between two nodes, for a small signal about `level` volts, with all others free."""
    if network.index(first) == network.index(second):
        raise InputError(f"Both nodes are {first!r}. Give two different ones.")
    stiff = network.replace(source_resistance={}) if network.source_resistance else network
    sources = {first: level + _SMALL_SIGNAL / 2, second: level - _SMALL_SIGNAL / 2}
    # Power is stationary at the solution, so the solver's own error hardly enters.
    return solve(stiff, gates, sources, mismatch).edge_power.sum(axis=-1) / _SMALL_SIGNAL**2
