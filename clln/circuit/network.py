"""A graph of learning edges and fixed parts."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from clln.circuit import files, laws, picture
from clln.circuit.elements import Fixed, Resistor
from clln.errors import InputError, listed
from clln.spec import FloatArray, IntArray, Place, finite_array

MOST_NODES = 300_000
MOST_EDGES = 2_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """Build one with `clln.lattice` and its kin, `Network.from_networkx` or `Network.load`."""

    nodes: tuple[Hashable, ...]  # names
    edges: IntArray  # (edge, 2) node indices; current counts from the first to the second
    law: laws.Law
    fixed: Mapping[int, Fixed] = field(default_factory=dict)  # by edge index; these do not learn
    source_resistance: Mapping[int, float] = field(default_factory=dict)  # Ω, by node index
    grid: tuple[int, int] | None = None  # a lattice's rows and columns
    positions: FloatArray | None = None  # (node, 2), for drawing

    def __post_init__(self) -> None:
        nodes, edges = tuple(self.nodes), np.array(self.edges)
        if edges.size == 0:
            raise InputError("The network has no edges. Add at least one.")
        check_size(len(nodes), edges.size // 2)
        if len(set(nodes)) < len(nodes):
            raise InputError("Two nodes have the same name. Give each node its own.")
        indices = edges.ndim == 2 and edges.shape[1] == 2 and edges.dtype.kind in "iu"
        if not (indices and edges.min() >= 0 and edges.max() < len(nodes)):
            raise InputError(f"edges must be pairs of node indices from 0 to {len(nodes) - 1}.")
        if len(loops := np.flatnonzero(edges[:, 0] == edges[:, 1])):
            raise InputError(
                f"Edge {loops[0]} joins node {nodes[edges[loops[0], 0]]!r} to itself, and can "
                "carry no current. Remove it."
            )
        for edge, part in self.fixed.items():
            if edge not in range(len(edges)) or not isinstance(part, Fixed):
                raise InputError(
                    f"fixed[{edge!r}] = {part!r} is not valid. Give an edge from 0 to "
                    f"{len(edges) - 1}, and a Resistor or a Diode."
                )
        if strays := [node for node in self.source_resistance if node not in range(len(nodes))]:
            raise InputError(f"source_resistance names {listed(strays)}. Give node indices.")
        edges = edges.astype(np.int64)
        edges.flags.writeable = False
        series = {
            node: Resistor(resistance=ohms).resistance
            for node, ohms in self.source_resistance.items()
            if ohms != 0
        }
        vars(self).update(nodes=nodes, edges=edges, law=laws.resolve(self.law))
        vars(self).update(fixed=dict(self.fixed), source_resistance=series)
        if self.positions is not None:
            vars(self).update(positions=finite_array("positions", self.positions))
            if np.shape(self.positions) != (len(nodes), 2):
                raise InputError(f"positions must have the shape {(len(nodes), 2)}: x and y.")

    @classmethod
    def from_networkx(cls, graph: Any, law: Any = "mosfet") -> "Network":
        """Nodes and edges keep the graph's names and order. docs/circuits.md has the attributes."""
        return cls(**files.from_graph(graph), law=law)

    @classmethod
    def load(cls, file: Place, law: Any = "mosfet", decimal: str | None = None) -> "Network":
        """From GraphML (`.graphml` or `.xml`), or from an edge list in CSV."""
        fields = files.read(file, decimal)
        try:
            return cls(**fields, law=law)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None

    def replace(self, **changes: Any) -> "Network":
        return dataclasses.replace(self, **changes)

    def with_edge(self, first: Hashable, second: Hashable, part: Fixed | None = None) -> "Network":
        """A copy with one more edge, last in order. A name that is new adds a node."""
        for node in (first, second):
            if not isinstance(node, Hashable):
                raise InputError(f"{node!r} cannot name a node. Use a number, text or a tuple.")
        added = [node for node in dict.fromkeys([first, second]) if node not in self._indices]
        count = len(self.nodes)
        ends = [count + added.index(n) if n in added else self.index(n) for n in (first, second)]
        return self.replace(
            nodes=(*self.nodes, *added),
            edges=np.vstack([self.edges, ends]),
            fixed={**self.fixed, **({} if part is None else {len(self.edges): part})},
            positions=None if added else self.positions,
        )

    def with_source_resistance(self, ohms: float | Mapping[Hashable, float]) -> "Network":
        """A copy whose sources drive through a resistance: one for all, or by node name."""
        if isinstance(ohms, Mapping):
            return self.replace(source_resistance={self.index(n): r for n, r in ohms.items()})
        if np.ndim(ohms):
            raise InputError("Give one source resistance for all, or a dict of them by node.")
        return self.replace(source_resistance=dict.fromkeys(range(len(self.nodes)), ohms))

    @functools.cached_property
    def learners(self) -> IntArray:
        """The indices of the edges that learn."""
        return np.setdiff1d(np.arange(len(self.edges)), np.array(list(self.fixed), dtype=np.int64))

    @functools.cached_property
    def _indices(self) -> dict[Hashable, int]:
        # A file cannot tell 7 from "7", so each stands for the other.
        spelt: dict[Hashable, int] = {}
        for number, name in enumerate(self.nodes):
            if isinstance(name, Integral):
                spelt[str(name)] = number
            elif isinstance(name, str) and name.removeprefix("-").isdecimal():
                spelt[int(name)] = number
        others = spelt or {number: number for number in range(len(self.nodes))}
        return {**others, **{name: number for number, name in enumerate(self.nodes)}}

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Hashable) and node in self._indices

    def index(self, node: Hashable) -> int:
        """A node's index, from its name. Where no name is a whole number, an index serves too."""
        if node not in self:
            raise InputError(
                f"The network has no node {node!r}. Its nodes are {listed(self.nodes)}."
            )
        return self._indices[node]

    def describe(self) -> dict[str, Any]:
        return {
            "nodes": len(self.nodes),
            "edges": len(self.edges),
            "grid": self.grid and list(self.grid),
            "law": self.law.describe(),
            "fixed": {str(edge): part.describe() for edge, part in self.fixed.items()},
            "source_resistance": {str(n): ohms for n, ohms in self.source_resistance.items()},
        }

    def __repr__(self) -> str:
        fixed = f" ({len(self.fixed):,} fixed)" if self.fixed else ""
        return f"Network({len(self.nodes):,} nodes, {len(self.edges):,} edges{fixed}, {self.law!r})"

    @functools.cached_property
    def drawing(self) -> picture.Drawing:
        return picture.lay_out(len(self.nodes), self.edges, self.grid, self.positions)

    def _repr_html_(self) -> str | None:
        if len(self.edges) > picture.MOST_EDGES_SHOWN:
            return None
        return picture.as_html(self.drawing, self.nodes, set(self.fixed), repr(self))


def check_size(nodes: int, edges: int) -> None:
    if nodes > MOST_NODES or edges > MOST_EDGES:
        raise InputError(
            f"The network has {nodes:,} nodes and {edges:,} edges. The limits are "
            f"{MOST_NODES:,} and {MOST_EDGES:,}."
        )
