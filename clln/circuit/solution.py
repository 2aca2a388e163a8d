"""Operating points."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clln.circuit.elements import Response
from clln.circuit.network import Network
from clln.circuit.wiring import Wiring, wire
from clln.engine.cases import Cases
from clln.errors import ConvergenceError, InputError
from clln.resources import memory_to_spare, require_memory
from clln.spec import FloatArray, finite_array, real_array

_BYTES_WORTH_CHECKING = 2**26


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The last axis of each array is the node, the edge or the source, in the order given."""

    wiring: Wiring
    cases: Cases
    all_voltages: FloatArray  # those behind source resistances too

    @property
    def voltages(self) -> FloatArray:
        return self.all_voltages[..., : len(self.wiring.network.nodes)]

    def voltage(self, node: Hashable) -> FloatArray:
        """One node's voltage, by its name."""
        return self.voltages[..., self.wiring.network.index(node)][()]

    @property
    def drops(self) -> FloatArray:
        first, second = self.wiring.network.edges.T
        return self.all_voltages.take(first, -1) - self.all_voltages.take(second, -1)

    @property
    def currents(self) -> FloatArray:
        """In amperes, from each edge's first node to its second."""
        return self._visible(0)

    @property
    def conductances(self) -> FloatArray:
        """Each edge's current over its drop, in siemens; the slope where there is no drop."""
        drops = self.drops
        slopes = self._visible(1)
        return np.divide(self.currents, drops, out=slopes, where=abs(drops) > 1e-8)

    @property
    def edge_power(self) -> FloatArray:
        """Watts dissipated in each edge."""
        return self.currents * self.drops

    @property
    def source_currents(self) -> FloatArray:
        """Amperes out of each source."""
        return self.cases.source_currents(self.all_voltages)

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
        current, by_a, by_b = self.cases.responses(self.all_voltages)
        return current, by_a, by_b

    def _visible(self, which: int) -> FloatArray:
        edges = self.wiring.place[: len(self.wiring.network.edges)]
        return self.cases.response(self.all_voltages, edges, which)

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
    """`clln.solve`, for gates that are only numbers."""
    if not isinstance(network, Network):
        raise InputError(f"network is a {type(network).__name__}. Use clln.Network.from_networkx.")
    if not isinstance(sources, Mapping):
        raise InputError("sources must map nodes to volts, such as {0: 0.4, 5: 0.0}.")
    volts = [finite_array(f"sources[{node!r}]", value) for node, value in sources.items()]
    wiring = wire(network, tuple(map(network.index, sources)))
    gates = learning_gates(network, gates)
    mismatch = checked_mismatch(mismatch, gates)
    shapes = [gates.shape[:-1], *(value.shape for value in volts)]
    shapes += [] if mismatch is None else [mismatch.shape[:-2]]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(
            f"The gates and sources come in batches of shapes {shapes}. Make them broadcast."
        ) from None
    return solve_wired(wiring, gates, np.stack(np.broadcast_arrays(*volts), axis=-1), mismatch)


def checked_mismatch(mismatch: ArrayLike | None, gates: FloatArray) -> FloatArray | None:
    if mismatch is None:
        return None
    errors, shape = finite_array("mismatch", mismatch), (gates.shape[-1], 2)
    sizes = zip(errors.shape[-3::-1], gates.shape[-2::-1], strict=False)
    fits = errors.shape[-2:] == shape and all(1 in pair or pair[0] == pair[1] for pair in sizes)
    if not fits or (errors[..., 1] < 0).any():
        raise InputError(
            f"mismatch must have shape {shape}, after any axes that broadcast against those of "
            "the gates, with factors from 0 up."
        )
    return errors


def solve_wired(
    wiring: Wiring, gates: FloatArray, inputs: FloatArray, mismatch: FloatArray | None = None
) -> Solution:
    """From checked gates (..., learning edge), inputs (..., source) and mismatch."""
    if gates.size and inputs.size:
        wiring.network.law.check_range((gates.min(), gates.max()), (inputs.min(), inputs.max()))
    if (needed := 2 * wiring.circuit.factor_bytes) > _BYTES_WORTH_CHECKING:
        require_memory(f"Solving {wiring.network!r}", needed, memory_to_spare())
    of_parts = () if mismatch is None else mismatch.shape[:-2]
    shape = np.broadcast_shapes(gates.shape[:-1], inputs.shape[:-1], of_parts)
    cases = Cases(
        wiring.circuit, shape, wiring.engine_gates(gates), wiring.engine_mismatch(mismatch)
    )
    found = cases.voltages(inputs)
    if not np.isfinite(found).all():
        case = np.argwhere(~np.isfinite(found))[0, :-1].tolist()
        raise ConvergenceError(
            f"No operating point was found{f' for case {case}' if case else ''}. "
            "Check that the gates and sources are in volts."
        )
    return Solution(wiring, cases, found)
