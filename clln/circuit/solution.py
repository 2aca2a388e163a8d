"""Operating points."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from clln.circuit.elements import Response
from clln.circuit.network import Network
from clln.circuit.wiring import Wiring, wire
from clln.engine.circuit import operating_points
from clln.errors import ConvergenceError, InputError
from clln.resources import memory_to_spare, require_memory
from clln.spec import FloatArray, finite_array, real_array

_BYTES_WORTH_CHECKING = 2**26


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The last axis of each array is the node, the edge or the source, in the order given."""

    wiring: Wiring
    learning_gates: FloatArray
    mismatch: FloatArray | None
    all_voltages: FloatArray  # those behind source resistances too

    @property
    def voltages(self) -> FloatArray:
        return self.all_voltages[..., : len(self.wiring.network.nodes)]

    def voltage(self, node: Hashable) -> FloatArray:
        """One node's voltage, by its name."""
        return self.voltages[..., self.wiring.network.index(node)][()]

    @property
    def drops(self) -> FloatArray:
        return self._visible(np.subtract(*self.end_voltages))

    @property
    def currents(self) -> FloatArray:
        """In amperes, from each edge's first node to its second."""
        return self._visible(self.response[0])

    @property
    def conductances(self) -> FloatArray:
        """Each edge's current over its drop, in siemens; the slope where there is no drop."""
        drops = self.drops
        slopes = self._visible(self.response[1])
        return np.divide(self.currents, drops, out=slopes, where=abs(drops) > 1e-8)

    @property
    def edge_power(self) -> FloatArray:
        """Watts dissipated in each edge."""
        return self.currents * self.drops

    @property
    def source_currents(self) -> FloatArray:
        """Amperes out of each source."""
        ends, currents = self.wiring.ends, self.response[0]
        entries = np.tile([1.0, -1.0], len(ends)), (ends.ravel(), np.arange(ends.size) // 2)
        leaving = (
            sparse.csr_array(entries, (self.all_voltages.shape[-1], len(ends)))[self.wiring.driven]
            @ currents.reshape(-1, len(ends)).T
        )
        return leaving.T.reshape(*currents.shape[:-1], len(self.wiring.driven))

    @property
    def supplied_power(self) -> FloatArray:
        """Watts from all sources: those in the edges, and in any source resistances."""
        return (self.source_currents * self.all_voltages[..., self.wiring.driven]).sum(axis=-1)

    @property
    def end_voltages(self) -> tuple[FloatArray, FloatArray]:
        """In the wiring's order of edges, as is `response`."""
        first, second = self.wiring.ends.T
        return self.all_voltages[..., first], self.all_voltages[..., second]

    @functools.cached_property
    def response(self) -> Response:
        return self.wiring.response(self.learning_gates, *self.end_voltages, self.mismatch)

    def _visible(self, values: FloatArray) -> FloatArray:
        return values[..., self.wiring.place[: len(self.wiring.network.edges)]]

    def __repr__(self) -> str:
        return f"Solution(voltages={self.voltages!r})"


def learning_gates(network: Network, gates: ArrayLike) -> FloatArray:
    """The checked gates of the learning edges, from those of all edges or from one number."""
    values, edges = real_array("gates", gates), len(network.edges)
    if values.ndim and values.shape[-1] != edges:
        raise InputError(
            f"gates has shape {values.shape}, but the network has {edges:,} edges. "
            "Give one gate voltage for each edge."
        )
    if values.ndim:
        values[..., list(network.fixed)] = 0  # they have no gate, and results hold NaN there
    values = np.broadcast_to(finite_array("gates", values), (*values.shape[:-1], edges))
    return values[..., network.learners]


def solve(
    network: Network,
    gates: ArrayLike,
    sources: Mapping[Hashable, ArrayLike],
    mismatch: ArrayLike | None = None,
) -> Solution:
    """The voltage of every node, to 1e-9 V, with `sources` pinned.

    Leading axes of `gates` broadcast against arrays of source voltages, to solve many at once.
    `mismatch` gives each learning edge a shift of its threshold and a factor on its strength.
    """
    if not isinstance(network, Network):
        raise InputError(f"network is a {type(network).__name__}. Use clln.Network.from_networkx.")
    if not isinstance(sources, Mapping):
        raise InputError("sources must map nodes to volts, such as {0: 0.4, 5: 0.0}.")
    volts = [finite_array(f"sources[{node!r}]", value) for node, value in sources.items()]
    wiring = wire(network, tuple(map(network.index, sources)))
    gates = learning_gates(network, gates)
    shapes = [gates.shape[:-1], *(value.shape for value in volts)]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(
            f"The gates and sources come in batches of shapes {shapes}. Make them broadcast."
        ) from None
    return solve_wired(wiring, gates, np.stack(np.broadcast_arrays(*volts), axis=-1), mismatch)


def solve_wired(
    wiring: Wiring, gates: FloatArray, inputs: FloatArray, mismatch: ArrayLike | None = None
) -> Solution:
    """From checked gates (..., learning edge) and inputs (..., source)."""
    errors = None if mismatch is None else finite_array("mismatch", mismatch)
    if errors is not None and (errors.shape != (gates.shape[-1], 2) or errors[:, 1].min() < 0):
        raise InputError(
            f"mismatch must have shape {(gates.shape[-1], 2)}, with factors from 0 up."
        )
    if gates.size and inputs.size:
        wiring.network.law.check_range((gates.min(), gates.max()), (inputs.min(), inputs.max()))
    shape, circuit = np.broadcast_shapes(gates.shape[:-1], inputs.shape[:-1]), wiring.circuit
    if (needed := 2 * circuit.factor_bytes) > _BYTES_WORTH_CHECKING:
        require_memory(f"Solving {wiring.network!r}", needed, memory_to_spare())

    def each(values: FloatArray) -> FloatArray:
        return np.broadcast_to(values, (*shape, values.shape[-1])).reshape(-1, values.shape[-1])

    found = operating_points(
        circuit, each(wiring.engine_gates(gates)), each(inputs), wiring.engine_mismatch(errors)
    ).reshape(*shape, circuit.nodes)
    if not np.isfinite(found).all():
        case = np.argwhere(~np.isfinite(found))[0, :-1].tolist()
        raise ConvergenceError(
            f"No operating point was found{f' for case {case}' if case else ''}. "
            "Check that the gates and sources are in volts."
        )
    return Solution(wiring, gates, errors, found)
