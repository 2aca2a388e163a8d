"""A design over capacitors, signal levels, temperatures and mismatch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from clln import seeds
from clln.spec import FloatArray
from clln.spice.bench import ROOM, Response, Waveform, respond
from clln.spice.design import Design
from clln.spice.extraction import Extraction, extract, predict, residual
from clln.spice.ngspice import TIME_LIMIT

LEVEL = 25e-3  # V; five times the nominal device's output offset
SHARE_ALLOWED, VOLTS_ALLOWED = 0.1, 5e-6  # between the model's residual and ngspice's
_FRESH = np.array([1, 1, 1, 0, 0, 1, 1, 0, 1], dtype=bool)


@dataclass(frozen=True, eq=False)
class Case:
    varies: Literal["capacitor", "level", "temperature", "mismatch"]
    parts: Mapping[str, float]
    temperature: float = ROOM  # °C
    level: float = LEVEL
    number: int = 0  # chooses the waveform


@dataclass(frozen=True, eq=False)
class Measurement:
    """A circuit on a waveform that its extraction never saw."""

    case: Case
    extraction: Extraction
    response: Response

    @property
    def residual(self) -> FloatArray:
        return residual(self.response.means, self.response.waveform, self.extraction.signal_gain)

    @property
    def predicted(self) -> FloatArray:
        return predict(self.extraction.sampler, self.response.waveform)

    @property
    def misfit(self) -> float:
        """At the worst update, as a share of what is allowed."""
        allowed = np.maximum(SHARE_ALLOWED * abs(self.residual), VOLTS_ALLOWED)
        return float((abs(self.predicted - self.residual) / allowed).max())


def random_waveform(level: float = LEVEL, number: int = 0) -> Waveform:
    """Neutral readings within ±level, under teaching signals as large as the ring's margin gives.
    A stale update keeps its neutral reading, or that change would drown the circuit's errors."""
    neutral, teaching = seeds.generator(number, "waveform").uniform(-1, 1, (2, len(_FRESH)))
    neutral = level * neutral[np.cumsum(_FRESH) - 1]
    return Waveform(neutral, neutral + LEVEL * teaching, _FRESH)


def cases_of(design: Design, seed: int = 0) -> list[Case]:
    """The whole population, then one of its circuits at each corner."""
    population = design.population(seed)
    one = population[0]
    cases = [
        *(Case("mismatch", parts) for parts in population),
        *(
            Case("capacitor", one | {"capacitance": factor * design.capacitance})
            for factor in (0.1, 0.5, 2)
        ),
        *(Case("level", one, level=level) for level in (2e-3, 75e-3)),
        *(Case("temperature", one, temperature=celsius) for celsius in (0, 70)),
    ]
    return [replace(case, number=number) for number, case in enumerate(cases)]


def measure(design: Design, case: Case, time_limit: float = TIME_LIMIT) -> Measurement:
    conditions = case.parts, case.temperature, time_limit
    response = respond(design, random_waveform(case.level, case.number), *conditions)
    return Measurement(case, extract(design, *conditions), response)
