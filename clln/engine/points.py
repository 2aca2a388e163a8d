"""Operating points of one circuit with its gates held still, one in each lane."""

import numpy as np

from clln.engine.compiler import Entry, inline
from clln.engine.elimination import fill
from clln.engine.lanes import Lanes
from clln.engine.memory import Rows, Struct
from clln.engine.newton import Copy, settle, sweep


class Points(Struct):
    copy: Copy
    groups: int
    unknowns: int
    gates: Rows  # (group, edge)
    mismatch: Rows  # (group, edge, 2)
    voltages: Rows  # (group, node)


class Measures(Struct):
    points: Points
    by_edge: bool
    found: Rows  # for each group: each edge's response, then the current out of each node


@inline
def enter(points: Points, group: int) -> Rows:
    edges = points.copy.edges
    for edge in range(edges.count):
        edges.gates[edge] = points.gates[group * edges.count + edge]
    for index in range(2 * edges.count * edges.mismatched):
        edges.mismatch[index] = points.mismatch[2 * group * edges.count + index]
    return points.voltages + group * points.copy.node_count


@Entry
def settle_points(points: Points) -> None:
    copy, unknowns = points.copy, points.unknowns
    for group in range(points.groups):
        voltages, factor = enter(points, group), copy.factors[0]
        fill(factor.reference, 0, 2 * copy.edges.count, 0.0)
        fill(voltages, 0, unknowns, -np.inf)  # the lowest source: every channel is open
        zero = 0 * voltages[unknowns]
        failed = settle(copy, voltages, unknowns, factor, zero, zero == 0)
        for node in range(copy.node_count):
            voltages[node] = np.where(failed, np.nan, voltages[node])


@inline
def moved(
    copy: Copy, voltages: Rows, kind: int, edge: int, by_gate: float, by_a: float, by_b: float
) -> tuple[Lanes, Lanes, Lanes]:
    """One edge's current and its two derivatives, with its gate and ends moved. All is put back."""
    edges, family = copy.edges, copy.families[kind]
    a, b, slopes = edges.ends[2 * edge], edges.ends[2 * edge + 1], edges.slopes + 2 * edge
    gate, va, vb, kept = edges.gates[edge], voltages[a], voltages[b], (slopes[0], slopes[1])
    edges.gates[edge], voltages[a], voltages[b] = gate + by_gate, va + by_a, vb + by_b
    edges.inflow[b] = 0.0
    family.sweep(edges, voltages, copy.factors[0].reference, edge, edge + 1, family.settings, True)
    found = edges.inflow[b], slopes[0], -slopes[1]
    edges.gates[edge], voltages[a], voltages[b] = gate, va, vb
    slopes[0], slopes[1] = kept
    return found


@Entry
def measure_points(task: Measures) -> None:
    copy, edges = task.points.copy, task.points.copy.edges
    for group in range(task.points.groups):
        voltages = enter(task.points, group)
        found = task.found + group * (3 * edges.count + copy.node_count)
        sweep(copy, voltages, copy.factors[0], False)
        for node in range(copy.node_count):
            found[3 * edges.count + node] = -edges.inflow[node]
        for kind in range(copy.family_count if task.by_edge else 0):
            for edge in range(copy.families[kind].first, copy.families[kind].last):
                response = moved(copy, voltages, kind, edge, 0.0, 0.0, 0.0)
                found[3 * edge], found[3 * edge + 1], found[3 * edge + 2] = response
