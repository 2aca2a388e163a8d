"""A graph of learning edges."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from clln.circuit import laws
from clln.engine.build import ensure_built
from clln.engine.circuit import Circuit, EdgeLaw
from clln.engine.pattern import analyse
from clln.errors import InputError, listed
from clln.spec import IntArray

LEAK = 1e-9  # S across every edge [A]
MOST_NODES = 512 * 512


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """Build one with `clln.lattice` or `Network.from_networkx`."""

    nodes: tuple[Hashable, ...]  # names
    edges: IntArray  # (edge, 2) node indices; current counts from the first to the second
    law: laws.Law
    grid: tuple[int, int] | None = None  # a lattice's rows and columns

    def __post_init__(self) -> None:
        nodes, edges = tuple(self.nodes), np.array(self.edges)
        if len(nodes) > MOST_NODES:
            raise InputError(f"The network has {len(nodes):,} nodes. The limit is {MOST_NODES:,}.")
        if len(set(nodes)) < len(nodes):
            raise InputError("Two nodes have the same name. Give each node its own.")
        if edges.size == 0:
            raise InputError("The network has no edges. Add at least one.")
        indices = edges.ndim == 2 and edges.shape[1] == 2 and edges.dtype.kind in "iu"
        if not (indices and edges.min() >= 0 and edges.max() < len(nodes)):
            raise InputError(f"edges must be pairs of node indices from 0 to {len(nodes) - 1}.")
        if len(loops := np.flatnonzero(edges[:, 0] == edges[:, 1])):
            raise InputError(
                f"Edge {loops[0]} joins node {nodes[edges[loops[0], 0]]!r} to itself, and can "
                "carry no current. Remove it."
            )
        edges = edges.astype(np.int64)
        edges.flags.writeable = False
        vars(self).update(nodes=nodes, edges=edges, law=laws.resolve(self.law))

    @classmethod
    def from_networkx(cls, graph: Any, law: str | laws.Law = "mosfet") -> "Network":
        """Nodes and edges keep the graph's names and order."""
        index = {name: number for number, name in enumerate(graph.nodes)}
        edges = np.array([(index[a], index[b]) for a, b in graph.edges()])
        return cls(nodes=tuple(index), edges=edges, law=laws.resolve(law))

    def __repr__(self) -> str:
        return f"Network({len(self.nodes):,} nodes, {len(self.edges):,} edges, {self.law!r})"

    def describe(self) -> dict[str, Any]:
        return {
            "nodes": len(self.nodes),
            "edges": len(self.edges),
            "grid": self.grid,
            "law": self.law.describe(),
        }

    @functools.cached_property
    def _indices(self) -> dict[Hashable, int]:
        indices = {name: number for number, name in enumerate(self.nodes)}
        if not any(isinstance(name, Integral) for name in self.nodes):
            indices.update({number: number for number in range(len(self.nodes))})
        return indices

    def index(self, node: Hashable) -> int:
        """A node's index, from its name. Where no name is an integer, an index serves too."""
        if node not in self._indices:
            raise InputError(
                f"The network has no node {node!r}. Its nodes are {listed(self.nodes)}."
            )
        return self._indices[node]

    def circuit(
        self, sources: Iterable[int], outputs: Iterable[int] = (), superposable: bool = False
    ) -> Circuit:
        """The engine's view of this network with the given nodes pinned."""
        return _circuit(self, tuple(sources), tuple(outputs), superposable)


@functools.lru_cache(maxsize=8)
def _circuit(
    network: Network, sources: tuple[int, ...], outputs: tuple[int, ...], superposable: bool
) -> Circuit:
    _check_terminals(network, sources, outputs)
    linear = network.law.proportional
    terminals = np.array(sources, dtype=np.int64), np.array(outputs, dtype=np.int64)
    layout = analyse(len(network.nodes), network.edges, *terminals, linear and superposable)
    ensure_built()
    return Circuit(layout, [EdgeLaw(*network.law.kernel(), len(network.edges))], LEAK, linear)


def _check_terminals(network: Network, sources: Sequence[int], outputs: Sequence[int]) -> None:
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
