"""What each edge subtracts from its reading.

Corrections compose in a list. Each one sees the readings as those before it leave them.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from types import FunctionType
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import Field

from clln.devices.draws import Identity
from clln.devices.sampler import PRESET_FOLDER, RECOMMENDED, SamplerParts
from clln.engine import corrections as rules
from clln.engine.stage import StageSpec
from clln.errors import InputError, remedy_for
from clln.learning.correction import Correction as Correction
from clln.learning.custom_correction import Custom as Custom
from clln.spec import FloatArray, Place, Positive, Whole, built_in, choose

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


class Sampler(SamplerParts, Correction):
    """SDIL through a real sample-and-hold circuit: correlated double sampling."""

    def stage(self) -> StageSpec:
        return StageSpec(rules.SAMPLED, (self.refresh,), refresh=self.refresh)

    def draw_memory(self, runs: Sequence[Identity], edges: int) -> FloatArray:
        parts, volts = self.draw(runs, edges), self.integrator_time
        droop = parts.droop * parts.hold_time
        shift = parts.pedestal + droop / 2 - parts.offset  # the gate integrates over the hold
        rows = (
            np.full_like(shift, rules.NEVER_SAMPLED),
            1 + parts.gain_error,
            shift / volts,
            droop / volts,
            parts.carryover,
            parts.noise / volts,
        )
        return np.stack(rows, axis=-1)


def resolve_sampler(sampler: Any) -> Sampler:
    """From a preset, a file, or a table whose `kind` may name either of those to start from."""
    if isinstance(sampler, Sampler):
        return sampler
    if isinstance(sampler, str) and sampler == "sampler":  # the `kind` that results store
        return Sampler()
    if isinstance(sampler, str | PathLike):
        return Sampler.load(RECOMMENDED if sampler == "cds" else sampler)
    if isinstance(sampler, Mapping):
        changes = dict(sampler)
        return resolve_sampler(changes.pop("kind", Sampler())).replace(**changes)
    raise InputError(
        f"sampler = {sampler!r} is not valid. Give a preset, a file or a clln.corrections.Sampler."
    )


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
_METHODS = {"sdil": "'neutral'", "sdil-cds": "'cds'", "sdil-fitted": "'fitted'"}
_METHODS |= dict.fromkeys(["none", "raw", "clean"], "None")
Corrections: TypeAlias = Place | Correction | Sequence[Place | Correction] | None


def _one(item: Any) -> Correction:
    if isinstance(item, FunctionType):
        return Custom(function=item)
    name = item.get("kind") if isinstance(item, Mapping) else item
    if not isinstance(name, str | PathLike) or name in NAMES:
        return choose("correction", item, Correction, NAMES)  # type: ignore[type-abstract]
    samplers = ["cds", *built_in(PRESET_FOLDER)]
    is_table = isinstance(item, Mapping) and name == "sampler"
    if is_table or name in samplers or isinstance(name, PathLike) or name.endswith(".toml"):
        return resolve_sampler(item)
    if meant := _METHODS.get(name):
        raise InputError(f"{name!r} is not a correction. Use correction={meant}.")
    choices = [*NAMES, *samplers, "a sampler's .toml file"]
    raise InputError(f"Unknown correction {name!r}. {remedy_for(name, choices)}")


def resolve(correction: Corrections) -> tuple[Correction, ...]:
    if correction is None:
        return ()
    given = correction if isinstance(correction, list | tuple) else [correction]
    chain = tuple(map(_one, given))
    if len(chain) > MOST_CORRECTIONS:
        raise InputError(f"There are {len(chain)} corrections. The limit is {MOST_CORRECTIONS}.")
    if len(chain) > 1 and Noise() in chain:
        raise InputError("`noise` is a control that replaces the bias. Use it alone.")
    return chain
