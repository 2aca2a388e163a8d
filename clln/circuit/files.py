"""A network's fields, from a networkx graph, GraphML or a CSV edge list."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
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
_EDGE_KEYS = (*_VALUES, "kind")
_SERIES = "source_resistance"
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
    edge_data = [data for *_, data in graph.edges(data=True)]
    refuse_near_misses("The edge attribute", _names_in(edge_data), _EDGE_KEYS, _SYNONYMS)
    refuse_near_misses("The node attribute", _names_in(graph.nodes.values()), [_SERIES], {})
    index = {name: number for number, name in enumerate(graph.nodes)}
    edges: list[tuple[int, int]] = []
    fixed = {}
    for (first, second), data in zip(graph.edges(), edge_data, strict=True):
        if data or graph.graph.get("edge_default"):
            place, given = f"Edge {first!r} - {second!r}", _given(graph, "edge_default", data)
            if part := _part(place, given):
                fixed[len(edges)] = part
            if isinstance(part, Diode) and ("anode" in given or not graph.is_directed()):
                first, second = _from_anode(place, first, second, given.get("anode"))
        edges.append((index[first], index[second]))
    nodes = [_given(graph, "node_default", data) for data in graph.nodes.values()]
    positions = [node.get("pos", (node.get("x"), node.get("y"))) for node in nodes]
    if not _are_points(positions):
        positions = list(index)  # as networkx names the nodes of its grids
    return {
        "nodes": tuple(index),
        "edges": np.array(edges),
        "fixed": fixed,
        "source_resistance": {n: node.get(_SERIES, 0) for n, node in enumerate(nodes)},
        "positions": np.array(positions, dtype=float) if _are_points(positions) else None,
    }


def _are_points(values: Sequence[Any]) -> bool:
    return all(
        isinstance(value, tuple | list | np.ndarray)
        and len(value) == 2
        and all(isinstance(x, int | float | np.number) for x in value)
        for value in values
    )


def _names_in(tables: Iterable[Mapping[Any, Any]]) -> list[str]:
    return list(dict.fromkeys(str(name) for table in tables for name in table))


def _given(graph: Any, defaults: str, attributes: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        column_key(str(key)): value
        for key, value in {**graph.graph.get(defaults, {}), **attributes}.items()
        if not (isinstance(value, float) and math.isnan(value))  # an empty cell
    }


def _from_anode(place: str, first: Any, second: Any, anode: Any) -> tuple[Any, Any]:
    *ends, named = _typed([str(first), str(second), str(anode)])
    if anode is None or named not in ends:
        raise InputError(
            f"{place} is a diode with no direction. Give it an `anode` that names one of its ends."
        )
    return (first, second) if named == ends[0] else (second, first)


def _part(place: str, attributes: Mapping[str, Any]) -> Fixed | None:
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
    sheet.refuse_near_misses(_EDGE_KEYS, _SYNONYMS)
    nodes = _typed([name for pair in zip(*sheet.names(*sheet.found), strict=True) for name in pair])
    index = {name: number for number, name in enumerate(dict.fromkeys(nodes))}
    edges = np.array([index[name] for name in nodes]).reshape(-1, 2)
    names = [name for name in _VALUES if name in sheet]
    values = sheet.numbers(names, optional=True)
    kinds, anodes = (
        sheet.texts(column, optional=True) if column in sheet else [""] * len(edges)
        for column in ("kind", "anode")
    )
    fixed = {}
    for edge in np.flatnonzero(np.isfinite(values).any(axis=1) | (np.array(kinds) != "")).tolist():
        place, row = f"{path}, line {sheet.lines[edge]}", values[edge].tolist()
        given = {name: x for name, x in zip(names, row, strict=True) if not math.isnan(x)}
        if part := _part(place, {"kind": kinds[edge], **given}):
            fixed[edge] = part
        if isinstance(part, Diode) and anodes[edge]:
            ends = _from_anode(place, nodes[2 * edge], nodes[2 * edge + 1], anodes[edge])
            edges[edge] = [index[name] for name in ends]
    return {"nodes": tuple(index), "edges": edges, "fixed": fixed}


def _typed(names: Sequence[str]) -> tuple[Hashable, ...]:
    """Whole numbers, if every name is one, also as pandas and NumPy write floats."""
    distinct = set(names)
    if all(map(_WHOLE.fullmatch, distinct)):
        numbers = {name: Decimal(name).as_integer_ratio() for name in distinct}
        if all(denominator == 1 for _, denominator in numbers.values()):
            return tuple(numbers[name][0] for name in names)
    return tuple(names)
