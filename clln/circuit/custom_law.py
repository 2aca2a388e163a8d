"""A user's own law."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PrivateAttr, model_validator

from clln import seeds
from clln.circuit.elements import Kernel, Law, Response, respond
from clln.engine import adapters
from clln.errors import InputError
from clln.spec import FloatArray

_USUAL_GATES, _USUAL_VOLTAGES = (1.0, 5.0), (0.0, 0.45)
_POINTS = 400
_STEP = 1e-6  # V


class Custom(Law):
    """`function(gate, va, vb)` returns the current from a to b, or that with its derivatives by va
    and vb. It is compiled now, so later changes to the globals that it reads have no effect."""

    function: Callable[..., Any]
    _on_arrays: Any = PrivateAttr()
    _compiled: Any = PrivateAttr()

    @model_validator(mode="after")
    def _compile(self) -> Self:
        if not isinstance(self.function, FunctionType):
            raise InputError(f"A law must be a plain Python function, not {self.function!r}.")
        function = adapters.frozen(self.function)
        try:
            shape = np.shape(np.array(function(2.0, 0.3, 0.1), dtype=float))
        except Exception as error:
            self._refuse(f"fails when called as f(gate, va, vb) ({error})")
        if shape not in [(), (3,)]:
            self._refuse("must return the current, or (current, dI/dva, dI/dvb)")
        self._on_arrays = adapters.as_formula(_vectorized(function, shape), shape == (3,)), ()
        self.check_range(_USUAL_GATES, _USUAL_VOLTAGES)
        try:
            self._compiled = adapters.compile_law(function, shape == (3,))
        except adapters.CompileError as error:
            self._refuse(f"cannot be compiled ({error}). Use arithmetic, math and NumPy only")
        return self

    def __reduce__(self) -> Any:
        """Machine code cannot travel, so another process compiles the function again."""
        return functools.partial(Custom, function=self.function), ()

    def kernel(self) -> Kernel:
        return self._compiled, ()

    def response(self, gate: ArrayLike, va: ArrayLike, vb: ArrayLike) -> Response:
        return respond(self._on_arrays, gate, va, vb)

    def check_range(self, gates: Sequence[float], voltages: Sequence[float]) -> None:
        gate, va, vb = points = _points(gates, voltages)
        current, by_a, by_b = self.response(*points)
        scale = np.median(abs(by_a) + abs(by_b)) + 1e-9

        def require(holds: Any, problem: str) -> None:
            if not holds.all():
                at = points[:, np.argmin(holds)]
                self._refuse(f"{problem} at gate = {at[0]:.4g}, va = {at[1]:.4g}, vb = {at[2]:.4g}")

        require(np.isfinite([current, by_a, by_b]).all(axis=0), "is not finite")
        for name, slope, shift in [("va", by_a, (_STEP, 0)), ("vb", by_b, (0, _STEP))]:
            # Either side may agree, so that a point beside a kink passes.
            sides = [
                (self.response(gate, va + way * shift[0], vb + way * shift[1])[0] - current)
                / (way * _STEP)
                for way in (1, -1)
            ]
            miss = abs(np.array(sides) - slope).min(axis=0)
            require(miss < 1e-3 * abs(slope) + 1e-4 * scale, f"has a wrong derivative by {name}")
        passive = (by_a > -1e-6 * scale) & (by_b < 1e-6 * scale)
        require(passive, "must rise with va and fall with vb, but does not")
        require(abs(self.response(gate, va, va)[0]) < 1e-9 * scale, "gives current with no drop")

    def describe(self) -> dict[str, Any]:
        """Its currents identify it, since results cannot hold code."""
        currents = self.response(*_points((-1, 6), (-1, 6)))[0].astype(np.float32)
        fingerprint = hashlib.sha256(currents.tobytes()).hexdigest()[:16]
        return {"kind": "custom", "name": self.function.__name__, "fingerprint": fingerprint}

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(f"The law {self.function.__name__} {problem}.") from None


def _points(gates: Sequence[float], voltages: Sequence[float]) -> FloatArray:
    low, high = np.array([gates, voltages, voltages]).T[..., None]
    return low + (high - low) * seeds.generator("law check").random((3, _POINTS))


def _vectorized(function: Callable[..., Any], shape: tuple[int, ...]) -> Callable[..., Any]:
    def one_point(*point: float) -> Any:
        try:
            return function(*point)
        except (ArithmeticError, ValueError):  # where NumPy would give NaN, `math` raises
            return (np.nan,) * 3 if shape else np.nan

    each = np.vectorize(one_point, otypes=[float] * (3 if shape else 1))

    def on_arrays(gate: FloatArray, va: FloatArray, vb: FloatArray) -> Any:
        with np.errstate(all="ignore"):
            try:
                return function(gate.copy(), np.copy(va), np.copy(vb))
            except (TypeError, ValueError):  # it uses `if`, `max` or `math`
                return each(gate, va, vb)

    return on_arrays
