"""What each edge subtracts from its reading.

Corrections compose in a list. Each one sees the readings as those before it leave them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from clln.engine import corrections as formulas
from clln.engine.stage import StageSpec
from clln.errors import InputError
from clln.spec import Positive, Spec, Whole, choose

MOST_CORRECTIONS = 16
Readings = Annotated[Whole, Field(ge=1, le=10**6)]


class Correction(Spec):
    @abstractmethod
    def stages(self) -> list[StageSpec]:
        """The engine's form of this correction."""


class Static(Correction):
    """The mean of some neutral readings, taken before training over the task's inputs."""

    readings: Readings = 16

    def stages(self) -> list[StageSpec]:
        estimate, observe = formulas.estimate_static, formulas.observe_static
        return [StageSpec(estimate, observe, memory=1, readings=self.readings)]


class Neutral(Correction):
    """SDIL: a neutral reading for every update, through an ideal sampler."""

    def stages(self) -> list[StageSpec]:
        return [StageSpec(formulas.estimate_neutral, reads_neutral=True)]


class Fitted(Correction):
    """SDIL with fewer reads: a polynomial in the edge's free drop, fitted to neutral readings."""

    degree: Literal[1, 2] = 2
    readings: Readings = 16  # for each fit
    interval: Annotated[Whole, Field(ge=1, le=10**9)] = 50  # epochs between fits
    resolution: Positive = 1e-4  # V; over a smaller range of drops, the fit tends to a constant

    def stages(self) -> list[StageSpec]:
        stage = StageSpec(
            formulas.estimate_fitted,
            formulas.observe_fitted,
            memory=formulas.FITTED_MEMORY,
            settings=(self.readings, self.resolution, self.degree - 1),
            readings=self.readings,
            interval=self.interval,
        )
        return [stage]


class Noise(Correction):
    """A control, which no circuit could build: the bias keeps its size but takes a random sign."""

    def stages(self) -> list[StageSpec]:
        return []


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
    given = correction if isinstance(correction, list | tuple) else [correction]
    chain = tuple(choose("correction", item, Correction, NAMES) for item in given)  # type: ignore[type-abstract]
    if len(chain) > MOST_CORRECTIONS:
        raise InputError(f"There are {len(chain)} corrections. The limit is {MOST_CORRECTIONS}.")
    if len(chain) > 1 and Noise() in chain:
        raise InputError("`noise` is a control that replaces the bias. Use it alone.")
    return chain
