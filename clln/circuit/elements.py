"""Transistor laws in closed form, and fixed parts."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from clln.circuit.cards import read_card
from clln.engine import laws as formulas
from clln.spec import FloatArray, Kind, NonNegative, Positive, Real, checked

Kernel: TypeAlias = tuple[formulas.Formula, Any]  # the engine's formula, and its settings
Response: TypeAlias = tuple[FloatArray, FloatArray, FloatArray]


def respond(kernel: Kernel, gate: ArrayLike, va: ArrayLike, vb: ArrayLike) -> Response:
    gate, va, vb = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in (gate, va, vb)))
    current, by_a, by_b, _ = np.broadcast_arrays(*kernel[0](gate, va, vb, kernel[1]), gate)
    return current, by_a, by_b


class Law(Kind):
    """The transistor of a learning edge."""

    proportional: ClassVar[bool] = False  # the current is a conductance times the drop

    @abstractmethod
    def kernel(self) -> Kernel: ...

    def response(self, gate: ArrayLike, va: ArrayLike, vb: ArrayLike) -> Response:
        """Amperes from a to b, and their derivatives by va and vb, without the leak."""
        return respond(self.kernel(), gate, va, vb)

    def check_range(self, gates: Sequence[float], voltages: Sequence[float]) -> None:
        """Refuse gates and node voltages, each as (lowest, highest), where the law is unsound."""


class _Transistor(Law):
    strength: Positive = 8.5e-4  # S in A/V² [P]
    threshold: Real = 0.7  # V [P]


class Linear(_Transistor):
    """A resistor whose conductance is strength x (gate - threshold)."""

    proportional = True

    def kernel(self) -> Kernel:
        return formulas.linear, (self.strength, self.threshold)


class Mosfet(_Transistor):
    """An n-channel transistor of SPICE level 1, through triode, saturation and cut-off."""

    modulation: NonNegative = 0.0  # LAMBDA, 1/V
    body_effect: NonNegative = 0.0  # GAMMA, √V
    surface_potential: Positive = 0.6  # PHI, V
    bulk: Real = 0.0  # V, of the body

    @staticmethod
    @checked
    def from_card(
        file: str | Path,
        name: str | None = None,
        width: Positive | None = None,
        length: Positive | None = None,
        bulk: Real = 0.0,
    ) -> "Mosfet":
        """From a `.model` card, as a file or as text. Sizes are in metres, 100 µm if unset."""
        return Mosfet(**read_card(file, name, width, length), bulk=bulk)

    def kernel(self) -> Kernel:
        if not (self.modulation or self.body_effect):
            return formulas.mosfet, (self.strength, self.threshold)
        body = self.body_effect, math.sqrt(self.surface_potential), self.bulk
        return formulas.level_one, (self.strength, self.threshold, self.modulation, *body)


class Ekv(_Transistor):
    """Smooth below threshold. The defaults are fitted to the published board [F]."""

    threshold: Real = 0.43
    slope_factor: Positive = 1.22  # n
    softness: Positive = 0.10  # s, V

    def kernel(self) -> Kernel:
        return formulas.ekv, (self.strength, self.threshold, self.slope_factor, self.softness)


class Soft(_Transistor):
    """Like `Ekv`, at about the cost of `Mosfet`. A board's twin uses it."""

    threshold: Real = 0.5  # [F]
    slope_factor: Positive = 1.25  # [F]
    softness: Positive = 0.07  # V [F]

    def kernel(self) -> Kernel:
        return formulas.soft, (self.strength, self.threshold, self.slope_factor, self.softness)


class Resistor(Kind):
    resistance: Positive  # Ω

    def kernel(self) -> Kernel:
        return formulas.resistor, ()

    @property
    def value(self) -> float:
        """What the engine keeps in place of a gate."""
        return 1 / self.resistance


class Diode(Kind):
    """Shockley's diode, conducting from its edge's first node to the second. SPICE's defaults."""

    saturation_current: Annotated[Real, Field(gt=0, lt=1)] = 1e-14  # A
    ideality: Positive = 1.0
    thermal_voltage: Positive = 0.025864926  # V, at 27 °C

    def kernel(self) -> Kernel:
        return formulas.diode, (self.ideality * self.thermal_voltage,)

    @property
    def value(self) -> float:
        return self.saturation_current


Fixed: TypeAlias = Resistor | Diode
FIXED: dict[str, Any] = {"resistor": Resistor, "diode": Diode}
