"""What each edge subtracts from its reading.

Corrections compose in a list. Each one sees the readings as those before it leave them.
"""

from collections.abc import Sequence
from types import FunctionType
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from clln.engine import corrections as rules
from clln.engine.stage import StageSpec
from clln.errors import InputError
from clln.learning.correction import Correction as Correction
from clln.learning.custom_correction import Custom as Custom
from clln.spec import Positive, Whole, choose

MOST_CORRECTIONS = 16
Readings = Annotated[Whole, Field(ge=1, le=10**6)]


class Static(Correction):
    """The mean of some neutral readings, taken before training over the task's inputs."""

    readings: Readings = 16

    def stage(self) -> StageSpec:
        return StageSpec(rules.STATIC, readings=self.readings)


class Neutral(Correction):
    """SDIL: a neutral reading for every update, through an ideal sampler."""

    def stage(self) -> StageSpec:
        return StageSpec(rules.NEUTRAL)


class Fitted(Correction):
    """SDIL with fewer reads: a polynomial in the edge's free drop, fitted to neutral readings."""

    degree: Literal[1, 2] = 2
    readings: Readings = 16  # for each fit
    interval: Annotated[Whole, Field(ge=1, le=10**9)] = 50  # epochs between fits
    resolution: Positive = 1e-4  # V; over a smaller range of drops, the fit tends to a constant

    def stage(self) -> StageSpec:
        settings = self.readings, self.resolution, self.degree - 1
        return StageSpec(rules.FITTED, settings, self.readings, self.interval)


class Noise(Correction):
    """A control, which no circuit could build: the bias keeps its size but takes a random sign."""

    def stage(self) -> None:
        return None


NAMES: dict[str, type[Correction]] = {
    "static": Static,
    "neutral": Neutral,
    "fitted": Fitted,
    "noise": Noise,
}
Corrections: TypeAlias = str | Correction | Sequence[str | Correction] | None


def resolve(correction: Corrections) -> tuple[Correction, ...]:
    if correction is None:
        return ()
    given: Any = correction if isinstance(correction, list | tuple) else [correction]
    given = [Custom(function=item) if isinstance(item, FunctionType) else item for item in given]
    chain = tuple(choose("correction", item, Correction, NAMES) for item in given)  # type: ignore[type-abstract]
    if len(chain) > MOST_CORRECTIONS:
        raise InputError(f"There are {len(chain)} corrections. The limit is {MOST_CORRECTIONS}.")
    if len(chain) > 1 and Noise() in chain:
        raise InputError("`noise` is a control that replaces the bias. Use it alone.")
    return chain
