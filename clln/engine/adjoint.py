"""The derivatives of a loss by the gates, at given operating points."""

from clln.engine.compiler import Entry, inline, kernel
from clln.engine.elimination import fill
from clln.engine.factor import add_transposed_solution, change_at, renew, substitute_forward
from clln.engine.lanes import Lanes
from clln.engine.memory import Rows, Struct
from clln.engine.newton import Copy, sweep
from clln.engine.points import Points, enter, moved

_STEP = 1e-5  # V, for the derivatives of one edge's law, where a central difference is near exact
TERMS = 7


class Adjoint(Struct):
    points: Points
    learners: int
    outputs: int  # the last unknowns
    pulls: Rows  # (group, output): the loss's derivatives by their voltages
    bends: Rows  # (group, output, output): and its second derivatives
    first: int  # the Hessian's rows from `first` to `last`; the gradient if there are none
    last: int
    found: Rows  # (group, learner) of the gradient, or (row, learner) summed over the groups
    terms: Rows  # for each edge, as `_expand` leaves them
    currents: Rows
    moves: Rows
    adjoint: Rows


@inline
def _add_solution(copy: Copy, transposed: bool, currents: Rows, found: Rows) -> None:
    pattern, factor, own = copy.pattern, copy.factors[0], copy.edges.inflow
    for node in range(pattern.columns):
        own[node] = currents[node]
    if transposed:
        add_transposed_solution(pattern, factor, own, found)
        return
    substitute_forward(pattern, factor, pattern.columns, own)
    for node in range(pattern.columns - 1, -1, -1):
        found[node] += change_at(pattern, factor, own[node], copy.changes, node)


@kernel
def _solve(copy: Copy, transposed: bool, currents: Rows, found: Rows) -> None:
    """The factor has single precision, so solve again for what the first answer leaves over."""
    edges = copy.edges
    fill(found, 0, copy.node_count, 0.0)
    _add_solution(copy, transposed, currents, found)
    for edge in range(edges.count):
        a, b = edges.ends[2 * edge], edges.ends[2 * edge + 1]
        out_of_a, out_of_b = edges.slopes[2 * edge], edges.slopes[2 * edge + 1]
        if transposed:
            drop = found[a] - found[b]
            currents[a] -= out_of_a * drop
            currents[b] += out_of_b * drop
        else:
            current = out_of_a * found[a] - out_of_b * found[b]
            currents[a] -= current
            currents[b] += current
    _add_solution(copy, transposed, currents, found)


@kernel
def _derivative(
    copy: Copy, voltages: Rows, kind: int, edge: int, by_gate: float, by_a: float, by_b: float
) -> tuple[Lanes, Lanes, Lanes]:
    """Of those three, along a direction."""
    up = moved(copy, voltages, kind, edge, by_gate * _STEP, by_a * _STEP, by_b * _STEP)
    down = moved(copy, voltages, kind, edge, -by_gate * _STEP, -by_a * _STEP, -by_b * _STEP)
    scale = 0.5 / _STEP
    return (up[0] - down[0]) * scale, (up[1] - down[1]) * scale, (up[2] - down[2]) * scale


@inline
def _weight(copy: Copy, adjoint: Rows, edge: int) -> Lanes:
    """How the loss changes with an extra current along the edge."""
    return adjoint[copy.edges.ends[2 * edge + 1]] - adjoint[copy.edges.ends[2 * edge]]


@inline
def _expand(task: Adjoint, voltages: Rows, kind: int, edge: int) -> None:
    """The weighted current's second derivatives by aa, ab and bb. For a learning edge, then the
    plain current's by the gate g, and the weighted one's by ga, gb and gg."""
    copy, terms = task.points.copy, task.terms + TERMS * edge
    weight = _weight(copy, task.adjoint, edge)
    _, aa, ab = _derivative(copy, voltages, kind, edge, 0.0, 1.0, 0.0)
    bb = _derivative(copy, voltages, kind, edge, 0.0, 0.0, 1.0)[2]
    terms[0], terms[1], terms[2] = weight * aa, weight * ab, weight * bb
    if edge < task.learners:
        terms[3], ga, gb = _derivative(copy, voltages, kind, edge, 1.0, 0.0, 0.0)
        terms[4], terms[5], terms[6] = weight * ga, weight * gb, 0.0
        for way in range(-1, 2):
            current = moved(copy, voltages, kind, edge, way * 10 * _STEP, 0.0, 0.0)[0]
            terms[6] += weight * current * ((1 if way else -2) / (10 * _STEP) ** 2)


@inline
def _add_row(task: Adjoint, bends: Rows, row: int) -> None:
    """Up to the diagonal: how the voltages move with this gate, and how the adjoint then moves."""
    copy, currents, moves = task.points.copy, task.currents, task.moves
    ends, own = copy.edges.ends, task.terms + TERMS * row
    inner = task.points.unknowns - task.outputs
    fill(currents, 0, copy.node_count, 0.0)
    currents[ends[2 * row]], currents[ends[2 * row + 1]] = -own[3], own[3]
    _solve(copy, False, currents, moves)
    fill(currents, 0, copy.node_count, 0.0)
    currents[ends[2 * row]], currents[ends[2 * row + 1]] = own[4], own[5]
    for edge in range(copy.edges.count):
        a, b, terms = ends[2 * edge], ends[2 * edge + 1], task.terms + TERMS * edge
        currents[a] += terms[0] * moves[a] + terms[1] * moves[b]
        currents[b] += terms[1] * moves[a] + terms[2] * moves[b]
    for one in range(task.outputs):
        for other in range(task.outputs):
            currents[inner + one] += bends[one * task.outputs + other] * moves[inner + other]
    _solve(copy, True, currents, task.adjoint)
    found = task.found + (row - task.first) * task.learners
    for edge in range(row + 1):
        terms = task.terms + TERMS * edge
        direct = terms[4] * moves[ends[2 * edge]] + terms[5] * moves[ends[2 * edge + 1]]
        found[edge] += direct + terms[3] * _weight(copy, task.adjoint, edge)
    found[row] += own[6]


@Entry
def differentiate(task: Adjoint) -> None:
    copy, inner = task.points.copy, task.points.unknowns - task.outputs
    for group in range(task.points.groups):
        voltages = enter(task.points, group)
        sweep(copy, voltages, copy.factors[0], True)
        renew(copy.pattern, copy.edges, copy.work, copy.factors[0], voltages[0] == voltages[0])
        fill(task.currents, 0, copy.node_count, 0.0)
        for output in range(task.outputs):
            task.currents[inner + output] = task.pulls[group * task.outputs + output]
        _solve(copy, True, task.currents, task.adjoint)
        if task.first == task.last:
            for edge in range(task.learners):
                by_gate = _derivative(copy, voltages, 0, edge, 1.0, 0.0, 0.0)[0]
                weight = _weight(copy, task.adjoint, edge)
                task.found[group * task.learners + edge] = by_gate * weight
            continue
        for kind in range(copy.family_count):
            for edge in range(copy.families[kind].first, copy.families[kind].last):
                _expand(task, voltages, kind, edge)
        for row in range(task.first, task.last):
            _add_row(task, task.bends + group * task.outputs**2, row)
