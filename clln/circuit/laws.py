"""How an edge's current depends on its gate and on the voltages at its ends."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from clln.engine import laws as formulas
from clln.spec import FloatArray, Kind, Positive, Real, choose


class Law(Kind):
    proportional: ClassVar[bool] = False  # the current is a conductance times the drop

    @abstractmethod
    def kernel(self) -> tuple[formulas.Formula, Sequence[float]]:
        """The engine's formula, and the numbers that it reads."""

    def response(
        self, gate: ArrayLike, va: ArrayLike, vb: ArrayLike
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Amperes from a to b, and their derivatives by va and vb, without the leak."""
        formula, settings = self.kernel()
        gate, va, vb = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in (gate, va, vb)))
        return formula(gate, va, vb, settings)


class _Transistor(Law):
    strength: Positive = 8.5e-4  # S in A/V² [P]
    threshold: Real = 0.7  # V [P]


class Linear(_Transistor):
    """A resistor whose conductance is strength x (gate - threshold)."""

    proportional = True

    def kernel(self) -> tuple[formulas.Formula, Sequence[float]]:
        return formulas.linear, (self.strength, self.threshold)


class Mosfet(_Transistor):
    """The square law of SPICE level 1, through triode, saturation and cut-off."""

    def kernel(self) -> tuple[formulas.Formula, Sequence[float]]:
        return formulas.mosfet, (self.strength, self.threshold)


NAMES: dict[str, type[Law]] = {"linear": Linear, "mosfet": Mosfet}


def resolve(law: str | Law) -> Law:
    return choose("law", law, Law, NAMES)  # type: ignore[type-abstract]
