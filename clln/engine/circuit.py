"""A circuit as the engine takes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from clln.engine.elimination import work_rows
from clln.engine.factor import Factor, Work
from clln.engine.laws import Formula
from clln.engine.memory import ROW_BYTES, FloatArray, IntArray, to_rows, zero_rows
from clln.engine.newton import Copy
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
        return self.edges, pattern.columns, pattern.entries // 2, pattern.entries // 2

    def _factors(self, count: int) -> list[Factor]:
        parts = self._factor_parts
        if not count:  # a sweep still reads a reference
            return [Factor.of(zero_rows(self.edges), parts)]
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
