"""A network with its terminals chosen, in the form and the order that the engine takes."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from clln.circuit.elements import Fixed, Resistor
from clln.circuit.network import Network
from clln.engine.build import ensure_built
from clln.engine.circuit import Circuit, EdgeLaw
from clln.engine.fill_in import TooDenseError
from clln.engine.pattern import analyse
from clln.errors import InputError, listed
from clln.spec import FloatArray, IntArray

LEAK = 1e-9  # S across every edge of the network [A]
JUMPER = 0.1  # Ω [A]


@dataclass(frozen=True, eq=False)
class Wiring:
    """Edges are in the engine's order here: the learning ones first, then fixed parts by kind.

    A source or a clamp with a resistance drives a hidden node, joined to its own by a hidden
    resistor. Jumpers are hidden resistors too. Hidden nodes and edges are numbered after the
    network's.
    """

    network: Network
    circuit: Circuit
    driven: list[int]  # for each source, the node that is pinned
    behind: Mapping[int, int]  # the hidden node of each terminal that has one, in their order
    ends: IntArray
    place: IntArray  # of each edge in this order, hidden ones included
    fixed_values: FloatArray

    def engine_gates(self, gates: FloatArray) -> FloatArray:
        """From the gates of the learning edges."""
        fixed = np.broadcast_to(self.fixed_values, (*gates.shape[:-1], len(self.fixed_values)))
        return np.concatenate([gates, fixed], axis=-1) if fixed.size else gates

    def engine_mismatch(self, mismatch: FloatArray | None) -> FloatArray | None:
        if mismatch is None:
            return None
        exact = np.broadcast_to([0.0, 1.0], (*mismatch.shape[:-2], len(self.fixed_values), 2))
        return np.concatenate([mismatch, exact], axis=-2)

    def by_edge(self, of_learners: FloatArray) -> FloatArray:
        """Values for all the network's edges, in its order, with NaN at fixed parts."""
        network = self.network
        values = np.full((*of_learners.shape[:-1], len(network.edges)), np.nan)
        values[..., network.learners] = of_learners[..., : len(network.learners)]
        return values


@functools.lru_cache(maxsize=8)
def wire(
    network: Network,
    sources: tuple[int, ...],
    outputs: tuple[int, ...] = (),
    training: bool = False,
    jumpers: tuple[tuple[int, int], ...] = (),
    clamp_resistance: float = 0.0,
) -> Wiring:
    check_terminals(network, sources, outputs)
    soft = {n: network.source_resistance[n] for n in sources if n in network.source_resistance}
    soft |= dict.fromkeys(outputs if clamp_resistance else (), clamp_resistance)
    supply = {node: len(network.nodes) + number for number, node in enumerate(soft)}
    ends = np.vstack([network.edges, *([supply[node], node] for node in soft), *jumpers])
    fixed: dict[int, Fixed] = dict(network.fixed)
    for edge, node in enumerate(soft, len(network.edges)):
        fixed[edge] = _series(network.nodes[node], soft[node])
    fixed |= dict.fromkeys(range(len(ends) - len(jumpers), len(ends)), Resistor(resistance=JUMPER))

    by_kernel = defaultdict(list)
    for edge, part in sorted(fixed.items()):
        by_kernel[part.kernel()].append(edge)
    order = np.concatenate([network.learners, *by_kernel.values()])
    laws = [EdgeLaw(*network.law.kernel(), len(network.learners))]
    laws += [EdgeLaw(*kernel, len(edges)) for kernel, edges in by_kernel.items()]
    linear = network.law.proportional and all(isinstance(p, Resistor) for p in fixed.values())

    driven = [supply.get(node, node) for node in sources]
    clamped = [supply.get(node, node) for node in outputs]
    terminals = np.array(driven, dtype=np.int64), np.array(clamped, dtype=np.int64)
    try:
        layout = analyse(
            len(network.nodes) + len(soft), ends[order], *terminals, linear and training
        )
    except TooDenseError as error:
        raise InputError(f"{network!r} is too densely joined: {error}. Use fewer nodes.") from None
    ensure_built()
    return Wiring(
        network=network,
        circuit=Circuit(layout, laws, LEAK, linear),
        driven=driven,
        behind=supply,
        ends=ends[order],
        place=np.argsort(order),
        fixed_values=np.array([fixed[edge].value for edge in order[laws[0].count :].tolist()]),
    )


def _series(node: object, ohms: float) -> Resistor:
    """The engine puts its leak across this resistor too, so leave room for it."""
    if ohms * LEAK >= 1 or math.isinf(1 / ohms):
        raise InputError(f"The source at {node!r} has {ohms:g} Ω. The limit is {1 / LEAK:g} Ω.")
    return Resistor(resistance=1 / (1 / ohms - LEAK))


def check_terminals(network: Network, sources: Sequence[int], outputs: Sequence[int]) -> None:
    if not sources:
        raise InputError("No node is driven. Give at least one source.")
    count = len(network.nodes)
    uses = np.bincount([*sources, *outputs], minlength=count)
    if uses.max() > 1:
        node = int(uses.argmax())
        both = node in sources and node in outputs
        clash = "both a source and an output" if both else "given twice as a terminal"
        raise InputError(f"Node {network.nodes[node]!r} is {clash}. Give each its own node.")
    joined = sparse.coo_array((np.ones(len(network.edges)), network.edges.T), shape=(count, count))
    _, part = csgraph.connected_components(joined, directed=False)
    floating = [network.nodes[node] for node in np.flatnonzero(~np.isin(part, part[list(sources)]))]
    if floating:
        subject = "Node {} has" if len(floating) == 1 else "Nodes {} have"
        raise InputError(
            f"{subject.format(listed(floating))} no path to a driven node. "
            "Add an edge or a source, or remove that part."
        )
