"""Many cases of one circuit, as arrays: their voltages, currents and derivatives."""

import math
from collections.abc import Iterator

import numpy as np

from clln.engine.adjoint import TERMS, Adjoint, differentiate
from clln.engine.circuit import Circuit
from clln.engine.lanes import LANES
from clln.engine.memory import FloatArray, IntArray, zero_rows
from clln.engine.points import Measures, Points, measure_points, settle_points

_ROWS_AT_ONCE = 2**12  # edges times groups: few enough to stay in the cache
_SUMS_AT_ONCE = 2**17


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
            settle_points(cases)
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

    def responses(self, voltages: FloatArray) -> FloatArray:
        """All three for every edge, as (3, ..., edge)."""
        edges = self._circuit.edges
        found = self._measured(
            voltages, np.arange(3 * edges).reshape(-1, 3).T.ravel(), by_edge=True
        )
        return np.moveaxis(found.reshape(*self._shape, 3, edges), -2, 0)

    def _measured(self, voltages: FloatArray, rows: IntArray, by_edge: bool) -> FloatArray:
        circuit, found = self._circuit, np.empty((self._count, len(rows)))
        every = zero_rows(self._groups, 3 * circuit.edges + circuit.nodes)
        for cases, part in self._batches(voltages):
            measure_points(Measures(points=cases, by_edge=by_edge, found=every))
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
        scratch["terms"] = zero_rows(circuit.edges if rows else 0, TERMS)
        for cases, part in self._batches(voltages):
            task = Adjoint(
                points=cases,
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

    def _batches(self, voltages: FloatArray | None) -> Iterator[tuple[Points, slice]]:
        circuit, cases = self._circuit, None
        shared = None if self._mismatch is None else np.zeros((1, circuit.edges, 2))
        copy = circuit.copy(zero_rows(circuit.edges), shared, 1)
        ordered = None if voltages is None else voltages.take(circuit.layout.position.argsort(), -1)
        for first in range(0, self._count, self._groups * LANES):
            part = slice(first, min(first + self._groups * LANES, self._count))
            groups = -(-(part.stop - first) // LANES)
            if new := cases is None or groups != cases.groups:
                cases = Points(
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
