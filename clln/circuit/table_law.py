"""A transistor given by measurements."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from clln.circuit.elements import Kernel, Law
from clln.engine import laws as formulas
from clln.errors import InputError
from clln.spec import FloatArray, beside_file, checked, finite_array
from clln.spreadsheet import Sheet

_POINTS = 512  # a side, in the even grid that the engine reads
_NOISE = 0.02  # of the largest current: how far measurements may fall where they should rise
_OFF = 1e-3  # of the largest current
_Axis = Annotated[tuple[float, ...], BeforeValidator(lambda v: finite_array("", v).tolist())]


class Table(Law):
    """Drain current on a grid of gate-source and drain-source voltages.

    The lower end of an edge is the source. Between the points, the current follows monotone cubics.
    """

    gate_source: _Axis  # V, rising
    drain_source: _Axis  # V, rising from zero or above
    current: Annotated[tuple[_Axis, ...], BeforeValidator(lambda v: finite_array("", v).tolist())]

    @staticmethod
    @checked
    def from_csv(file: str | Path, decimal: str | None = None) -> "Table":
        """A row for each point of the grid, under `vgs`, `vds` and `current`, in V and A."""
        columns = ["vgs", "vds", "current"]
        sheet = Sheet.read(beside_file(file), columns, decimal)
        gate, drain, current = sheet.numbers(columns).T
        (gates, row), (drains, column) = (np.unique(x, return_inverse=True) for x in (gate, drain))
        if not len(gates) * len(drains) == len(np.unique(row * len(drains) + column)) == len(row):
            raise InputError(
                f"{file} has {len(row)} rows for {len(gates)} values of vgs and {len(drains)} of "
                "vds. Give each pair exactly once."
            )
        grid = current[np.lexsort((column, row))].reshape(len(gates), len(drains))
        try:
            return Table(gate_source=gates, drain_source=drains, current=grid)  # type: ignore[arg-type]
        except InputError as error:
            raise InputError(f"{file}: {error}") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        current, shape = np.array(self.current), (len(self.gate_source), len(self.drain_source))
        if current.shape != shape or min(shape) < 2:
            raise InputError(f"current has shape {current.shape}. Give {shape}, at least (2, 2).")
        rising = all((np.diff(axis) > 0).all() for axis in (self.gate_source, self.drain_source))
        if not rising or self.drain_source[0] < 0:
            raise InputError("Both voltages must rise, and drain_source from zero or above.")
        if not 0 < current.max() < 10:
            raise InputError(f"The largest current is {current.max():g} A. Give it in amperes.")
        stray = abs(self._measured[1][:, -shape[1] :] - current)
        if stray.max() > _NOISE * current.max():
            row, column = np.unravel_index(stray.argmax(), shape)
            raise InputError(
                f"The current at vgs = {self.gate_source[row]}, vds = {self.drain_source[column]} "
                f"is {current[row, column]:g} A. It must start from zero and rise with both."
            )
        return self

    @property
    def _measured(self) -> tuple[FloatArray, FloatArray]:
        """Starting from no current at no drop, and with the noise that falls taken out."""
        kept = np.array(self.drain_source) > 0
        current = np.pad(np.array(self.current)[:, kept], [(0, 0), (1, 0)])
        return np.append(0, np.array(self.drain_source)[kept]), _rising(current)

    def kernel(self) -> Kernel:
        return formulas.table, _even_grid(self)

    def check_range(self, gates: Sequence[float], voltages: Sequence[float]) -> None:
        low, high = gates[0] - voltages[1], gates[1] - voltages[0]
        starts_off = max(self.current[0]) <= _OFF * max(self.current[-1])
        covered = high <= self.gate_source[-1] and (starts_off or low >= self.gate_source[0])
        if not covered or voltages[1] - voltages[0] > self.drain_source[-1]:
            raise InputError(
                f"The I-V table covers vgs from {self.gate_source[0]:g} to {self.gate_source[-1]:g}"
                f" V and vds to {self.drain_source[-1]:g} V, but this needs {low:g} to {high:g} V "
                f"and {voltages[1] - voltages[0]:g} V. Extend the table, or narrow the rails."
            )

    def __repr_args__(self) -> Any:
        return [("points", (len(self.gate_source), len(self.drain_source)))]


def _rising(current: FloatArray) -> FloatArray:
    return np.maximum.accumulate(np.maximum.accumulate(current, axis=0), axis=1)


@functools.lru_cache(maxsize=4)
def _even_grid(table: Table) -> FloatArray:
    from scipy.interpolate import pchip_interpolate

    drains, current = table._measured
    rates = []
    for axis, points in enumerate([np.array(table.gate_source), drains]):
        even = np.linspace(points[0], points[-1], _POINTS)
        current = pchip_interpolate(points, current, even, axis=axis)
        rates.append((_POINTS - 1) / np.ptp(points))
    return np.concatenate([[_POINTS, table.gate_source[0], *rates], _rising(current).ravel()])
