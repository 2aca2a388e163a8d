"""From a sampler's waveforms to the behavioural parameters that the engine takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tomlkit
from scipy.optimize import least_squares

from clln.engine.corrections import Seen
from clln.learning.corrections import Sampler
from clln.spec import FloatArray
from clln.spice.bench import PHASE, ROOM, Waveform, respond
from clln.spice.design import Design
from clln.spice.ngspice import TIME_LIMIT

_LEVEL = 0.02  # V
# Silence, held for three updates; a teaching signal alone; then steps of the neutral reading.
STIMULUS = Waveform(
    neutral=_LEVEL * np.array([0, 0, 0, 0, 1, -1, -1]),
    reading=_LEVEL * np.array([0, 0, 0, 1, 1, -1, -1]),
    fresh=np.array([1, 0, 0, 0, 1, 1, 1], dtype=bool),
)
_LARGER = 4  # the second capacitor, which tells a pedestal from an offset
_LEAST_CARRYOVER = 1e-5  # that the transient resolves
_MISMATCHED = ("gain_error", "offset", "injected_charge", "bias_current")


@dataclass(frozen=True)
class Extraction:
    sampler: Sampler  # one particular circuit, so it has no spreads
    signal_gain: float  # over the design's. It scales an edge's learning rate, and adds no bias.


class _Fit(NamedTuple):
    signal_gain: float
    constant: float  # V: the offset less the pedestal
    droop: float
    gain_error: float
    carryover: float


def predict(sampler: Sampler, waveform: Waveform) -> FloatArray:
    """What the engine's own rule leaves of the bias at each update, in volts, without noise."""
    memory = sampler.draw_memory([(0, "", 0)], 1)[0, 0]
    rule, volts = sampler.stage().rule, sampler.integrator_time
    residuals, age = [], 0
    for neutral, fresh in zip(waveform.neutral, waveform.fresh, strict=True):
        cycles, age = age + 1, 0 if fresh else age + 1
        held = rule.estimate(Seen(neutral / volts, 0.0, age, 0.0), memory, (cycles,))
        residuals.append(neutral - held * volts)
    return np.array(residuals)


def residual(means: FloatArray, waveform: Waveform, signal_gain: float) -> FloatArray:
    """What a circuit put out, less the teaching signal that it should have."""
    return means / signal_gain - (waveform.reading - waveform.neutral)


def _time_constant(carryover: float) -> float:
    return -PHASE / math.log(abs(carryover)) if carryover else 0.0


def _fit(means: FloatArray) -> _Fit:
    signal_gain = float(means[3] - 1.5 * means[2] + 0.5 * means[0]) / _LEVEL
    signal_gain = signal_gain if abs(signal_gain) > 1e-3 else 1e-3  # a dead circuit still reports
    left = residual(means, STIMULUS, signal_gain)
    droop = float(left[0] - left[2]) / (2 * PHASE)
    constant = float(left[0]) + droop * PHASE / 2

    def misfit(guess: FloatArray) -> FloatArray:
        model = Sampler(
            offset=constant,
            droop=droop,
            gain_error=guess[0],
            time_constant=_time_constant(guess[1]),
            overshoots=bool(guess[1] < 0),
        )
        return 1e6 * (predict(model, STIMULUS) - left)

    found = least_squares(misfit, [0, 1e-3], bounds=([-1, -0.999], [1, 0.999]))
    return _Fit(signal_gain, constant, droop, *found.x.tolist())


def extract(
    design: Design,
    parts: Mapping[str, float] | None = None,
    temperature: float = ROOM,
    time_limit: float = TIME_LIMIT,
) -> Extraction:
    """Measure one circuit in ngspice, and state it in circuit terms."""
    parts = design.with_parts(parts)
    farads = parts["capacitance"]
    own, larger = (
        _fit(respond(design, STIMULUS, parts | {"capacitance": c}, temperature, time_limit).means)
        for c in (farads, _LARGER * farads)
    )
    offset = (_LARGER * larger.constant - own.constant) / (_LARGER - 1)
    slow, size = (own, 1) if abs(own.carryover) > _LEAST_CARRYOVER else (larger, _LARGER)
    carryover = slow.carryover if abs(slow.carryover) > _LEAST_CARRYOVER else 0.0
    sampler = Sampler(
        capacitance=farads,
        preamplifier_gain=design.gain,
        temperature=temperature + 273.15,
        noise=design.noise,
        gain_error=own.gain_error,
        offset=offset,
        injected_charge=(offset - own.constant) * design.gain * farads,
        bias_current=-own.droop * design.gain * farads,
        switch_resistance=_time_constant(carryover) / (size * farads),
        overshoots=carryover < 0,
    )
    return Extraction(sampler, own.signal_gain)


def summarise(samplers: Sequence[Sampler]) -> Sampler:
    """Means and spreads, from the extractions of a design's population."""
    fields: dict[str, Any] = {}
    for name in _MISMATCHED:
        values = [getattr(sampler, name) for sampler in samplers]
        fields |= {name: np.mean(values), f"{name}_spread": np.std(values)}
    if len(ohms := [s.switch_resistance for s in samplers if s.switch_resistance]):
        fields["switch_resistance"] = np.exp(np.log(ohms).mean())
        fields["time_constant_spread"] = np.log(ohms).std().clip(max=1)
    return samplers[0].replace(**{name: float(f"{value:.4g}") for name, value in fields.items()})


def as_toml(sampler: Sampler) -> str:
    """A file that `clln.train` and ladders accept."""
    ideal = Sampler()
    fields = {name: value for name, value in sampler if value != getattr(ideal, name)}
    note = "# Extracted from ngspice by `clln spice verify`. SI units; see docs/sampler.md."
    return f"{note}\n{tomlkit.dumps(fields)}"
