"""What a network does with given gates. Those of a result bring the parts of their own run."""

from collections.abc import Hashable, Mapping

from numpy.typing import ArrayLike

from clln.analysis.bench import runs_behind, set_up
from clln.circuit import solution
from clln.circuit.network import Network
from clln.devices.device import Device
from clln.errors import InputError
from clln.spec import FloatArray, finite_array
from clln.tasks.task import Task

_SMALL_SIGNAL = 1e-4  # V


def solve(
    network: Network,
    gates: ArrayLike,
    sources: Mapping[Hashable, ArrayLike],
    mismatch: ArrayLike | None = None,
) -> solution.Solution:
    """The voltage of every node, to 1e-9 V, with `sources` pinned.

    Leading axes of `gates` broadcast against arrays of source voltages, to solve many at once.
    `mismatch` gives each learning edge a shift of its threshold and a factor on its strength.
    The gates of a result bring their run's own.
    """
    if mismatch is None and isinstance(network, Network) and (runs := runs_behind(gates)):
        if runs.device.board:
            raise InputError(
                "These gates are a twin's, whose circuit depends on the task's terminals. Use "
                "analysis.states, or give `gates.values` to put them on the network as it is."
            )
        mismatch = runs.mismatch(len(network.learners))
    return solution.solve(network, gates, sources, mismatch)


def states(
    network: Network,
    task: Task,
    gates: ArrayLike,
    inputs: ArrayLike | None = None,
    mismatch: ArrayLike | None = None,
) -> solution.Solution:
    """The free state for each of the task's samples, or for each row of other `inputs`.

    Arrays are (..., sample, node or edge), after any leading axes of `gates`.
    """
    return set_up(network, task, gates, mismatch, inputs).states()


def predict(
    network: Network,
    task: Task,
    gates: ArrayLike,
    inputs: ArrayLike | None = None,
    mismatch: ArrayLike | None = None,
) -> FloatArray:
    """Output voltages, as (..., sample, output)."""
    bench = set_up(network, task, gates, mismatch, inputs)
    return bench.outputs(bench.states())


def inference_energy(
    network: Network,
    task: Task,
    gates: ArrayLike,
    duration: float | None = None,
    mismatch: ArrayLike | None = None,
) -> FloatArray:
    """Joules that the sources supply for each sample, shown for one read period by default."""
    if duration is None:
        duration = (runs.device if (runs := runs_behind(gates)) else Device()).read_period
    seconds = finite_array("duration", duration)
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
