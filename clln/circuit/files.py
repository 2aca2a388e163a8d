"""A network's fields, from a networkx graph, GraphML or a CSV edge list."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from clln.circuit.elements import FIXED, Diode, Fixed
from clln.errors import InputError, remedy_for
from clln.spec import Place, beside_file
from clln.spreadsheet import Sheet, column_key, refuse_near_misses

_VALUES = ("resistance", *Diode.model_fields)
_KINDS = ("learning", *FIXED)
_SYNONYMS = {"type": "kind", "r": "resistance", "ohms": "resistance"}
_WHOLE = re.compile(r"(0|[1-9]\d{0,30})(\.0+)?|\d(\.\d+)?[eE]\+0\d", re.ASCII)
_END_COLUMNS = [("source", "target"), ("from", "to"), ("a", "b"), ("node1", "node2")]


def read(file: Place, decimal: str | None) -> dict[str, Any]:
    path = beside_file(file)
    return _graphml(path) if path.suffix.lower() in (".graphml", ".xml") else _csv(path, decimal)


def from_graph(graph: Any) -> dict[str, Any]:
    if not hasattr(graph, "is_directed"):
        raise InputError(f"graph is a {type(graph).__name__}. Give a networkx graph.")
    names = dict.fromkeys(str(name) for *_, data in graph.edges(data=True) for name in data)
    refuse_near_misses("The edge attribute", names, [*_VALUES, "kind"], _SYNONYMS)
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
    attributes = {
        column_key(str(key)): value
        for key, value in attributes.items()
        if not (isinstance(value, float) and math.isnan(value))  # an empty cell
    }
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
    sheet.refuse_near_misses([*_VALUES, "kind"], _SYNONYMS)
    nodes = _typed([name for pair in zip(*sheet.names(*sheet.found), strict=True) for name in pair])
    index = {name: number for number, name in enumerate(dict.fromkeys(nodes))}
    edges = np.array([index[name] for name in nodes]).reshape(-1, 2)
    names = [name for name in _VALUES if name in sheet]
    values = sheet.numbers(names, optional=True)
    kinds = sheet.texts("kind", optional=True) if "kind" in sheet else [""] * len(edges)
    fixed = {}
    for edge, (line, kind, row) in enumerate(zip(sheet.lines, kinds, values.tolist(), strict=True)):
        given = dict(zip(names, row, strict=True))
        if part := _part(f"{path}, line {line}", {"kind": kind, **given}):
            fixed[edge] = part
    return {"nodes": tuple(index), "edges": edges, "fixed": fixed}


def _typed(names: Sequence[str]) -> tuple[Hashable, ...]:
    """Whole numbers, if every name is one, also as pandas and NumPy write floats."""
    distinct = set(names)
    if all(map(_WHOLE.fullmatch, distinct)):
        numbers = {name: Decimal(name) for name in distinct}
        if all(number == int(number) for number in numbers.values()):
            return tuple(int(numbers[name]) for name in names)
    return tuple(names)
