"""A circuit as the engine takes it, and its operating points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from clln.engine.compiler import Entry
from clln.engine.elimination import work_rows
from clln.engine.factor import Factor, Work
from clln.engine.lanes import LANES
from clln.engine.laws import Formula
from clln.engine.memory import ROW_BYTES, FloatArray, IntArray, Rows, Struct, to_rows, zero_rows
from clln.engine.newton import Copy, settle
from clln.engine.pattern import Layout
from clln.engine.sweep import Edges, Family, compile_sweep

Outputs: TypeAlias = IntArray  # (output, 2): the plus node, and the minus node or -1


@dataclass(frozen=True)
class EdgeLaw:
    """The law of the next `count` edges."""

    formula: Formula
    settings: Sequence[float]
    count: int


@dataclass(frozen=True)
class Circuit:
    layout: Layout
    laws: Sequence[EdgeLaw]
    leak: float
    linear: bool  # every current is proportional to its drop

    @property
    def nodes(self) -> int:
        return len(self.layout.position)

    @property
    def edges(self) -> int:
        return len(self.layout.ends)

    @property
    def factor_bytes(self) -> int:
        """Of one of Newton's factors. Making them takes about as much again."""
        return ROW_BYTES * sum(self._factor_parts)

    @property
    def _factor_parts(self) -> tuple[int, ...]:
        pattern = self.layout.pattern
        return 2 * self.edges, pattern.columns, pattern.entries // 2, pattern.entries // 2

    def _factors(self, count: int) -> list[Factor]:
        parts = self._factor_parts
        if not count:  # a sweep still reads a reference
            return [Factor.of(zero_rows(2 * self.edges), parts)]
        return [Factor.of(rows, parts) for rows in zero_rows(count, sum(parts))]

    def copy(self, gates: FloatArray, mismatch: FloatArray | None, factors: int) -> Copy:
        """A workspace for one group of lanes. `gates` are rows; `mismatch` is (run, edge, 2)."""
        bounds = np.cumsum([0, *(law.count for law in self.laws)])
        families = [
            Family(sweep=compile_sweep(law.formula), first=first, last=last, settings=law.settings)
            for law, first, last in zip(self.laws, bounds, bounds[1:], strict=False)
        ]
        edges = Edges(
            count=self.edges,
            ends=self.layout.ends,
            gates=gates,
            mismatched=mismatch is not None,
            mismatch=to_rows(mismatch),
            leak=to_rows([self.leak]),
            inflow=zero_rows(self.nodes),
            slopes=zero_rows(2 * self.edges),
            drift=zero_rows(1),
        )
        work = zero_rows(work_rows(self.layout.pattern))
        return Copy(
            pattern=self.layout.pattern,
            edges=edges,
            families=families,
            family_count=len(families),
            node_count=self.nodes,
            leak=self.leak,
            symmetric=self.linear,
            work=Work(rows=work, pairs=work, halves=work),
            factors=self._factors(factors),
            factor_count=factors,
            changes=zero_rows(self.nodes // 2 + 1),
            checkpoint=zero_rows(self.nodes),
        )


class _Points(Struct):
    copy: Copy
    unknowns: int
    voltages: Rows


@Entry
def solve_points(points: _Points) -> None:
    copy, voltages = points.copy, points.voltages
    zero = 0 * voltages[points.unknowns]
    failed = settle(copy, voltages, points.unknowns, copy.factors[0], zero, zero == 0)
    for node in range(copy.node_count):
        voltages[node] = np.where(failed, np.nan, voltages[node])


def operating_points(
    circuit: Circuit, gates: FloatArray, inputs: FloatArray, mismatch: FloatArray | None = None
) -> FloatArray:
    """Voltages (run, node) for gates (run, edge), inputs (run, source) and one mismatch (edge, 2).
    They are NaN where a run failed."""
    layout = circuit.layout
    copy = circuit.copy(zero_rows(circuit.edges), None if mismatch is None else mismatch[None], 1)
    points = _Points(copy=copy, unknowns=layout.unknowns, voltages=zero_rows(circuit.nodes))
    voltages = np.empty((len(gates), circuit.nodes))
    for first in range(0, len(gates), LANES):
        group = slice(first, first + LANES)
        copy.edges.gates[:] = to_rows(gates[group])
        copy.factors[0].reference[:] = 0
        points.voltages[: layout.unknowns] = -np.inf  # the lowest source: every channel is open
        points.voltages[layout.unknowns :] = to_rows(inputs[group])
        solve_points(points)
        voltages[group] = points.voltages[layout.position, : len(gates[group])].T
    return voltages
