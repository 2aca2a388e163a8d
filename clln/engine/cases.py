"""Many cases of one circuit with its gates held still, a case in each lane: their operating
points and currents, and the derivatives of a loss by the adjoint method."""

import math
from collections.abc import Iterator

import numpy as np

from clln.engine.circuit import Circuit
from clln.engine.compiler import Entry, inline, kernel
from clln.engine.elimination import fill
from clln.engine.factor import change_at, renew, substitute_forward
from clln.engine.lanes import LANES, Lanes
from clln.engine.memory import FloatArray, IntArray, Rows, Struct, zero_rows
from clln.engine.newton import Copy, settle, sweep
from clln.engine.precision import widen

_STEP = 1e-5  # V, for the derivatives of one edge's law, where a central difference is near exact
_ROWS_AT_ONCE = 2**12  # edges times groups: few enough to stay in the cache
_SUMS_AT_ONCE = 2**17
_TERMS = 7


class _Cases(Struct):
    copy: Copy
    groups: int
    unknowns: int
    gates: Rows  # (group, edge)
    mismatch: Rows  # (group, edge, 2)
    voltages: Rows  # (group, node)


class _Measures(Struct):
    cases: _Cases
    by_edge: bool
    found: Rows  # for each group: each edge's response, then the current out of each node


class _Adjoint(Struct):
    cases: _Cases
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
def _enter(cases: _Cases, group: int) -> Rows:
    edges = cases.copy.edges
    for edge in range(edges.count):
        edges.gates[edge] = cases.gates[group * edges.count + edge]
    for index in range(2 * edges.count * edges.mismatched):
        edges.mismatch[index] = cases.mismatch[2 * group * edges.count + index]
    return cases.voltages + group * cases.copy.node_count


@Entry
def settle_cases(cases: _Cases) -> None:
    copy, unknowns = cases.copy, cases.unknowns
    for group in range(cases.groups):
        voltages, factor = _enter(cases, group), copy.factors[0]
        fill(factor.reference, 0, 2 * copy.edges.count, 0.0)
        fill(voltages, 0, unknowns, -np.inf)  # the lowest source: every channel is open
        zero = 0 * voltages[unknowns]
        failed = settle(copy, voltages, unknowns, factor, zero, zero == 0)
        for node in range(copy.node_count):
            voltages[node] = np.where(failed, np.nan, voltages[node])


@inline
def _moved(
    copy: Copy, voltages: Rows, kind: int, edge: int, by_gate: float, by_a: float, by_b: float
) -> tuple[Lanes, Lanes, Lanes]:
    """One edge's current and its two derivatives, with its gate and ends moved. All is put back."""
    edges, family = copy.edges, copy.families[kind]
    a, b, slopes = edges.ends[2 * edge], edges.ends[2 * edge + 1], edges.slopes + 2 * edge
    gate, va, vb, kept = edges.gates[edge], voltages[a], voltages[b], (slopes[0], slopes[1])
    edges.gates[edge], voltages[a], voltages[b] = gate + by_gate, va + by_a, vb + by_b
    edges.inflow[b] = 0.0
    family.sweep(edges, voltages, copy.factors[0].reference, edge, edge + 1, family.settings)
    found = edges.inflow[b], slopes[0], -slopes[1]
    edges.gates[edge], voltages[a], voltages[b] = gate, va, vb
    slopes[0], slopes[1] = kept
    return found


@Entry
def measure_cases(task: _Measures) -> None:
    copy, edges = task.cases.copy, task.cases.copy.edges
    for group in range(task.cases.groups):
        voltages = _enter(task.cases, group)
        found = task.found + group * (3 * edges.count + copy.node_count)
        sweep(copy, voltages, copy.factors[0])
        for node in range(copy.node_count):
            found[3 * edges.count + node] = -edges.inflow[node]
        for kind in range(copy.family_count if task.by_edge else 0):
            for edge in range(copy.families[kind].first, copy.families[kind].last):
                response = _moved(copy, voltages, kind, edge, 0.0, 0.0, 0.0)
                found[3 * edge], found[3 * edge + 1], found[3 * edge + 2] = response


@inline
def _add_solution(copy: Copy, transposed: bool, currents: Rows, found: Rows) -> None:
    pattern, factor, own = copy.pattern, copy.factors[0], copy.edges.inflow
    for node in range(pattern.columns):
        own[node] = currents[node]
    if not transposed:
        substitute_forward(pattern, factor, pattern.columns, own)
        for node in range(pattern.columns - 1, -1, -1):
            found[node] += change_at(pattern, factor, own[node], copy.changes, node)
        return
    for node in range(pattern.columns):  # the same steps, each mirrored, from the last to the first
        current = own[node]
        for entry in range(pattern.starts[node], pattern.starts[node + 1]):
            own[pattern.rows[entry]] += widen(factor.upper[entry]) * current
    for node in range(pattern.columns - 1, -1, -1):
        change = own[node] * factor.inverse_pivots[node]
        found[node] += change
        for entry in range(pattern.row_starts[node], pattern.row_starts[node + 1]):
            own[pattern.row_columns[entry]] += widen(factor.lower[entry]) * change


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
    up = _moved(copy, voltages, kind, edge, by_gate * _STEP, by_a * _STEP, by_b * _STEP)
    down = _moved(copy, voltages, kind, edge, -by_gate * _STEP, -by_a * _STEP, -by_b * _STEP)
    scale = 0.5 / _STEP
    return (up[0] - down[0]) * scale, (up[1] - down[1]) * scale, (up[2] - down[2]) * scale


@inline
def _weight(copy: Copy, adjoint: Rows, edge: int) -> Lanes:
    """How the loss changes with an extra current along the edge."""
    return adjoint[copy.edges.ends[2 * edge + 1]] - adjoint[copy.edges.ends[2 * edge]]


@inline
def _expand(task: _Adjoint, voltages: Rows, kind: int, edge: int) -> None:
    """The weighted current's second derivatives by aa, ab and bb. For a learning edge, then the
    plain current's by the gate g, and the weighted one's by ga, gb and gg."""
    copy, terms = task.cases.copy, task.terms + _TERMS * edge
    weight = _weight(copy, task.adjoint, edge)
    _, aa, ab = _derivative(copy, voltages, kind, edge, 0.0, 1.0, 0.0)
    bb = _derivative(copy, voltages, kind, edge, 0.0, 0.0, 1.0)[2]
    terms[0], terms[1], terms[2] = weight * aa, weight * ab, weight * bb
    if edge < task.learners:
        terms[3], ga, gb = _derivative(copy, voltages, kind, edge, 1.0, 0.0, 0.0)
        terms[4], terms[5], terms[6] = weight * ga, weight * gb, 0.0
        for way in range(-1, 2):
            current = _moved(copy, voltages, kind, edge, way * 10 * _STEP, 0.0, 0.0)[0]
            terms[6] += weight * current * ((1 if way else -2) / (10 * _STEP) ** 2)


@inline
def _add_row(task: _Adjoint, bends: Rows, row: int) -> None:
    """Up to the diagonal: how the voltages move with this gate, and how the adjoint then moves."""
    copy, currents, moves = task.cases.copy, task.currents, task.moves
    ends, own, inner = (
        copy.edges.ends,
        task.terms + _TERMS * row,
        task.cases.unknowns - task.outputs,
    )
    fill(currents, 0, copy.node_count, 0.0)
    currents[ends[2 * row]], currents[ends[2 * row + 1]] = -own[3], own[3]
    _solve(copy, False, currents, moves)
    fill(currents, 0, copy.node_count, 0.0)
    currents[ends[2 * row]], currents[ends[2 * row + 1]] = own[4], own[5]
    for edge in range(copy.edges.count):
        a, b, terms = ends[2 * edge], ends[2 * edge + 1], task.terms + _TERMS * edge
        currents[a] += terms[0] * moves[a] + terms[1] * moves[b]
        currents[b] += terms[1] * moves[a] + terms[2] * moves[b]
    for one in range(task.outputs):
        for other in range(task.outputs):
            currents[inner + one] += bends[one * task.outputs + other] * moves[inner + other]
    _solve(copy, True, currents, task.adjoint)
    found = task.found + (row - task.first) * task.learners
    for edge in range(row + 1):
        terms = task.terms + _TERMS * edge
        direct = terms[4] * moves[ends[2 * edge]] + terms[5] * moves[ends[2 * edge + 1]]
        found[edge] += direct + terms[3] * _weight(copy, task.adjoint, edge)
    found[row] += own[6]


@Entry
def differentiate(task: _Adjoint) -> None:
    copy, inner = task.cases.copy, task.cases.unknowns - task.outputs
    for group in range(task.cases.groups):
        voltages = _enter(task.cases, group)
        drift = sweep(copy, voltages, copy.factors[0])
        renew(copy.pattern, copy.edges, copy.work, copy.factors[0], (drift > 0) | ~(drift > 0))
        fill(task.currents, 0, copy.node_count, 0.0)
        for output in range(task.outputs):
            task.currents[inner + output] = task.pulls[group * task.outputs + output]
        _solve(copy, True, task.currents, task.adjoint)
        if task.first == task.last:
            for edge in range(task.learners):
                by_gate = _derivative(copy, voltages, 0, edge, 1.0, 0.0, 0.0)[0]
                task.found[group * task.learners + edge] = by_gate * _weight(
                    copy, task.adjoint, edge
                )
            continue
        for kind in range(copy.family_count):
            for edge in range(copy.families[kind].first, copy.families[kind].last):
                _expand(task, voltages, kind, edge)
        for row in range(task.first, task.last):
            _add_row(task, task.bends + group * task.outputs**2, row)


class Cases:
    """Gates (..., edge) and any mismatch (..., edge, 2), whose leading axes broadcast to `shape`.
    So do those of the methods' arguments. The first law's edges are the ones that learn."""

    def __init__(
        self,
        circuit: Circuit,
        shape: tuple[int, ...],
        gates: FloatArray,
        mismatch: FloatArray | None,
    ) -> None:
        self._circuit, self._shape, self._count = circuit, shape, math.prod(shape)
        self._gates, self._mismatch = gates, mismatch
        self._groups = max(1, min(-(-self._count // LANES), _ROWS_AT_ONCE // circuit.edges))

    def voltages(self, inputs: FloatArray) -> FloatArray:
        """From (..., source) to (..., node), which is NaN where a case failed."""
        layout, found = self._circuit.layout, np.empty((self._count, self._circuit.nodes))
        for cases, part in self._batches(None):
            self._load(cases.voltages[:, layout.unknowns :], inputs, part)
            settle_cases(cases)
            found[part] = _by_case(cases.voltages[:, layout.position], part)
        return found.reshape(*self._shape, self._circuit.nodes)

    def source_currents(self, voltages: FloatArray) -> FloatArray:
        """From (..., node) to (..., source)."""
        circuit = self._circuit
        rows = 3 * circuit.edges + np.arange(circuit.layout.unknowns, circuit.nodes)
        return self._measured(voltages, rows, by_edge=False)

    def response(self, voltages: FloatArray, edges: IntArray, which: int) -> FloatArray:
        """These edges' currents (0), or their derivatives by the first (1) or second (2) end."""
        return self._measured(voltages, 3 * edges + which, by_edge=True)

    def _measured(self, voltages: FloatArray, rows: IntArray, by_edge: bool) -> FloatArray:
        circuit, found = self._circuit, np.empty((self._count, len(rows)))
        every = zero_rows(self._groups, 3 * circuit.edges + circuit.nodes)
        for cases, part in self._batches(voltages):
            measure_cases(_Measures(cases=cases, by_edge=by_edge, found=every))
            found[part] = _by_case(every[:, rows], part)
        return found.reshape(*self._shape, len(rows))

    def gradients(self, voltages: FloatArray, pulls: FloatArray) -> FloatArray:
        """(..., learning edge), from a loss's derivatives (..., output node)."""
        learners = self._circuit.laws[0].count
        found, rows = np.empty((self._count, learners)), zero_rows(self._groups, learners)
        for part in self._differentiated(voltages, pulls, None, range(0), rows):
            found[part] = _by_case(rows, part)
        return found.reshape(*self._shape, learners)

    def hessian(self, voltages: FloatArray, pulls: FloatArray, bends: FloatArray) -> FloatArray:
        """Summed over the cases. `bends` are (..., output node, output node)."""
        learners = self._circuit.laws[0].count
        lower, step = np.empty((learners, learners)), max(1, _SUMS_AT_ONCE // max(learners, 1))
        for first in range(0, learners, step):
            rows = range(first, min(first + step, learners))
            sums = zero_rows(len(rows), learners)
            for _ in self._differentiated(voltages, pulls, bends, rows, sums):
                pass
            lower[rows] = sums @ np.ones(LANES)
        return lower + np.tril(lower, -1).T

    def _differentiated(
        self,
        voltages: FloatArray,
        pulls: FloatArray,
        bends: FloatArray | None,
        rows: range,
        found: FloatArray,
    ) -> Iterator[slice]:
        circuit, outputs = self._circuit, pulls.shape[-1]
        scratch = {name: zero_rows(circuit.nodes) for name in ("currents", "moves", "adjoint")}
        scratch["terms"] = zero_rows(circuit.edges if rows else 0, _TERMS)
        for cases, part in self._batches(voltages):
            task = _Adjoint(
                cases=cases,
                learners=circuit.laws[0].count,
                outputs=outputs,
                pulls=zero_rows(cases.groups, outputs),
                bends=zero_rows(cases.groups if rows else 0, outputs, outputs),
                first=rows.start,
                last=rows.stop,
                found=found,
                **scratch,
            )
            for values, into in [(pulls, task.pulls), (bends, task.bends)]:
                if values is not None:
                    self._load(into, values, part)
                    into[-1, ..., (part.stop - 1) % LANES + 1 :] = 0  # spare lanes add nothing
            differentiate(task)
            yield part

    def _batches(self, voltages: FloatArray | None) -> Iterator[tuple[_Cases, slice]]:
        circuit, cases = self._circuit, None
        shared = None if self._mismatch is None else np.zeros((1, circuit.edges, 2))
        copy = circuit.copy(zero_rows(circuit.edges), shared, 1)
        ordered = None if voltages is None else voltages.take(circuit.layout.position.argsort(), -1)
        for first in range(0, self._count, self._groups * LANES):
            part = slice(first, min(first + self._groups * LANES, self._count))
            groups = -(-(part.stop - first) // LANES)
            if new := cases is None or groups != cases.groups:
                cases = _Cases(
                    copy=copy,
                    groups=groups,
                    unknowns=circuit.layout.unknowns,
                    gates=zero_rows(groups, circuit.edges),
                    mismatch=zero_rows(groups * (shared is not None), circuit.edges, 2),
                    voltages=zero_rows(groups, circuit.nodes),
                )
            assert cases is not None
            for values, into in [(self._gates, cases.gates), (self._mismatch, cases.mismatch)]:
                if values is not None and (new or values.size > into[0, ..., 0].size):
                    self._load(into, values, part)
            if ordered is not None:
                self._load(cases.voltages, ordered, part)
            yield cases, part

    def _load(self, rows: FloatArray, values: FloatArray, part: slice) -> None:
        """Into (group, ..., lane). Spare lanes repeat the last case."""
        shape, each = self._shape or (1,), rows.shape[1:-1]
        numbers = np.minimum(part.start + np.arange(len(rows) * LANES), part.stop - 1)
        places = np.unravel_index(numbers.reshape(-1, LANES), shape)
        np.moveaxis(rows, -1, 1)[:] = np.broadcast_to(values, (*shape, *each))[places]


def _by_case(rows: FloatArray, part: slice) -> FloatArray:
    return rows.swapaxes(1, 2).reshape(len(rows) * LANES, rows.shape[1])[: part.stop - part.start]
