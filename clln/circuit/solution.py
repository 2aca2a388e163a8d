"""Operating points."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clln.circuit.network import LEAK, Network
from clln.engine.circuit import operating_points
from clln.errors import ConvergenceError, InputError
from clln.spec import FloatArray, finite_array


@dataclass(frozen=True, eq=False)
class Solution:
    """The last axis of each array is the node or the edge, in the network's order."""

    network: Network
    gates: FloatArray
    voltages: FloatArray

    def voltage(self, node: Hashable) -> FloatArray:
        """One node's voltage, by its name."""
        return self.voltages[..., self.network.index(node)][()]

    @property
    def drops(self) -> FloatArray:
        return np.subtract(*self._ends)

    @property
    def currents(self) -> FloatArray:
        """In amperes, from each edge's first node to its second."""
        return self.network.law.response(self.gates, *self._ends)[0] + LEAK * self.drops

    @property
    def _ends(self) -> tuple[FloatArray, FloatArray]:
        first, second = self.network.edges.T
        return self.voltages[..., first], self.voltages[..., second]


def gate_array(network: Network, gates: ArrayLike) -> FloatArray:
    """Checked gates whose last axis is the edge. One number stands for all."""
    values, edges = finite_array("gates", gates), len(network.edges)
    if values.ndim and values.shape[-1] != edges:
        raise InputError(
            f"gates has shape {values.shape}, but the network has {edges:,} edges. "
            "Give one gate voltage for each edge."
        )
    return np.broadcast_to(values, (*values.shape[:-1], edges))


def solve(network: Network, gates: ArrayLike, sources: Mapping[Hashable, ArrayLike]) -> Solution:
    """The voltage of every node, to 1e-9 V, with `sources` pinned.

    Leading axes of `gates` broadcast against arrays of source voltages, to solve many at once.
    """
    if not isinstance(sources, Mapping):
        raise InputError("sources must map nodes to volts, such as {0: 0.4, 5: 0.0}.")
    gates = gate_array(network, gates)
    volts = [finite_array(f"sources[{node!r}]", value) for node, value in sources.items()]
    shapes = [gates.shape[:-1], *(value.shape for value in volts)]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(
            f"The gates and sources come in batches of shapes {shapes}. Make them broadcast."
        ) from None
    circuit = network.circuit(map(network.index, sources))
    inputs = np.stack([np.broadcast_to(value, shape).ravel() for value in volts], axis=1)
    each = np.broadcast_to(gates, (*shape, circuit.edges)).reshape(-1, circuit.edges)
    voltages = operating_points(circuit, each, inputs).reshape(*shape, circuit.nodes)
    if not np.isfinite(voltages).all():
        case = np.argwhere(~np.isfinite(voltages))[0, :-1].tolist()
        raise ConvergenceError(
            f"No operating point was found{f' for case {case}' if case else ''}. "
            "Check that the gates and sources are in volts."
        )
    return Solution(network, gates, voltages)
