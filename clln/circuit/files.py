"""A network's fields, from a networkx graph, GraphML or a CSV edge list."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from clln.circuit.elements import FIXED, Diode, Fixed
from clln.errors import InputError, remedy_for
from clln.spec import Place, beside_file
from clln.spreadsheet import Sheet

_VALUES = ("resistance", *Diode.model_fields)
_KINDS = ("learning", *FIXED)
_END_COLUMNS = [("source", "target"), ("from", "to"), ("a", "b"), ("node1", "node2")]


def read(file: Place, decimal: str | None) -> dict[str, Any]:
    path = beside_file(file)
    return _graphml(path) if path.suffix.lower() in (".graphml", ".xml") else _csv(path, decimal)


def from_graph(graph: Any) -> dict[str, Any]:
    if not hasattr(graph, "is_directed"):
        raise InputError(f"graph is a {type(graph).__name__}. Give a networkx graph.")
    index = {name: number for number, name in enumerate(graph.nodes)}
    edges: list[tuple[int, int]] = []
    fixed = {}
    for first, second, attributes in graph.edges(data=True):
        place = f"Edge {first!r} - {second!r}"
        if part := _part(place, {**graph.graph.get("edge_default", {}), **attributes}):
            fixed[len(edges)] = part
        if isinstance(part, Diode) and not graph.is_directed():
            if (anode := str(attributes.get("anode"))) not in (str(first), str(second)):
                raise InputError(f"{place} is a diode with no direction. Give it an `anode`.")
            first, second = (first, second) if anode == str(first) else (second, first)
        edges.append((index[first], index[second]))
    nodes = [{**graph.graph.get("node_default", {}), **data} for data in graph.nodes.values()]
    positions = [node.get("pos", (node.get("x"), node.get("y"))) for node in nodes]
    if not _are_points(positions):
        positions = list(index)  # as networkx names the nodes of its grids
    return {
        "nodes": tuple(index),
        "edges": np.array(edges),
        "fixed": fixed,
        "source_resistance": {n: node.get("source_resistance", 0) for n, node in enumerate(nodes)},
        "positions": np.array(positions, dtype=float) if _are_points(positions) else None,
    }


def _are_points(values: Sequence[Any]) -> bool:
    return all(
        isinstance(value, tuple | list | np.ndarray)
        and len(value) == 2
        and all(isinstance(x, int | float | np.number) for x in value)
        for value in values
    )


def _part(place: str, attributes: Mapping[Any, Any]) -> Fixed | None:
    attributes = {str(key).lower(): value for key, value in attributes.items()}
    values = {name: attributes[name] for name in _VALUES if name in attributes}
    implied = "resistor" if "resistance" in values else "diode" if values else "learning"
    kind = str(attributes.get("kind") or implied).lower()
    if kind not in _KINDS:
        raise InputError(f"{place}: unknown kind {kind!r}. {remedy_for(kind, _KINDS)}")
    if kind == "learning" and values:
        raise InputError(f"{place}: a learning edge has no {next(iter(values))}. Leave it empty.")
    try:
        return None if kind == "learning" else FIXED[kind](**values)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _graphml(path: Path) -> dict[str, Any]:
    import networkx as nx

    try:
        fields = from_graph(nx.read_graphml(path))
    except (OSError, ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be read as a GraphML network: {error}") from None
    return {**fields, "nodes": _typed(fields["nodes"])}


def _csv(path: Path, decimal: str | None) -> dict[str, Any]:
    sheet = Sheet.read(path, _END_COLUMNS, decimal)
    sheet.refuse_near_misses(
        [*_VALUES, "kind"], {"type": "kind", "r": "resistance", "ohms": "resistance"}
    )
    ends = list(zip(*sheet.names(*sheet.found), strict=True))
    index = {name: n for n, name in enumerate(dict.fromkeys(x for pair in ends for x in pair))}
    names = [name for name in _VALUES if name in sheet]
    values = sheet.numbers(names, optional=True)
    kinds = sheet.texts("kind", optional=True) if "kind" in sheet else [""] * len(ends)
    fixed = {}
    for edge, (line, kind, row) in enumerate(zip(sheet.lines, kinds, values.tolist(), strict=True)):
        given = {name: value for name, value in zip(names, row, strict=True) if value == value}
        if part := _part(f"{path}, line {line}", {"kind": kind, **given}):
            fixed[edge] = part
    edges = np.array([(index[first], index[second]) for first, second in ends])
    return {"nodes": _typed(list(index)), "edges": edges, "fixed": fixed}


def _typed(names: Sequence[str]) -> tuple[Hashable, ...]:
    """Whole numbers, if every name is one."""
    numbers = all(name.isdecimal() and str(int(name)) == name for name in names)
    return tuple(map(int, names) if numbers else names)
