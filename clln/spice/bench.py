"""The clocks that drive a sampler, and a test bench for one sampler alone."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid

from clln.errors import InputError
from clln.spec import FloatArray, finite_array
from clln.spice.design import Design
from clln.spice.ngspice import TIME_LIMIT, SpiceError, simulate

SUPPLY = 5.0  # V
ROOM = 27.0  # °C
# Times in seconds. Each phase starts with a new input, which stays until the phase ends.
PHASE = 25e-6
EDGE = 50e-9
GAP = 0.3e-6  # between one clock's edge and the next clock's
WINDOW = (5e-6, 24e-6)  # the part of a hold phase in which the gate integrates
# Looser tolerances silently lose the injected charge.
_OPTIONS = "reltol=1e-5 gmin=1e-15 method=gear"
_LONGEST_STEP = 500e-9


@dataclass(frozen=True, eq=False)
class Waveform:
    """The multiplier's output at each update, in volts."""

    neutral: FloatArray
    reading: FloatArray  # with the instruction on
    fresh: NDArray[np.bool]  # whether the neutral reading is sampled; the first always is

    def __post_init__(self) -> None:
        neutral, reading = (finite_array(n, getattr(self, n)) for n in ("neutral", "reading"))
        fresh = np.array(self.fresh, dtype=bool)
        if not (neutral.shape == reading.shape == fresh.shape == (fresh.size,) and fresh[:1].any()):
            raise InputError(
                "neutral, reading and fresh need one value for each update, and the first update "
                "must be fresh."
            )
        vars(self).update(neutral=neutral, reading=reading, fresh=fresh)

    @property
    def starts(self) -> FloatArray:
        """When each update's hold phase starts. A fresh one has a sample phase before it."""
        return PHASE * (np.cumsum(1 + self.fresh) - 1)

    @property
    def middles(self) -> FloatArray:
        """Of each update's window."""
        return self.starts + sum(WINDOW) / 2

    @property
    def sampling(self) -> NDArray[np.bool]:
        """For each phase."""
        return self.by_phase(np.ones_like(self.fresh), np.zeros_like(self.fresh))

    def by_phase(self, when_sampling: Any, when_holding: Any) -> Any:
        happens = np.c_[self.fresh, np.ones_like(self.fresh)]
        return np.c_[when_sampling, when_holding][happens]


@dataclass(frozen=True, eq=False)
class Response:
    waveform: Waveform
    vectors: dict[str, FloatArray]
    gain: float

    @property
    def output(self) -> FloatArray:
        """In volts at the input: divided by the design's gain."""
        return self.vectors["v(out)"] / self.gain

    @functools.cached_property
    def means(self) -> FloatArray:
        """Of the output, over each update's window."""
        time, starts = self.vectors["time"], self.waveform.starts
        area = cumulative_trapezoid(self.output, time, initial=0)
        opens, closes = (np.interp(starts + when, time, area) for when in WINDOW)
        return (closes - opens) / (WINDOW[1] - WINDOW[0])


def new_circuit(title: str, temperature: float = ROOM) -> Any:
    try:
        from PySpice.Spice.Netlist import Circuit
    except ImportError:
        raise SpiceError("This needs PySpice. In the clone: pip install '.[spice]'") from None
    circuit = Circuit(title)
    circuit.raw_spice = f".options {_OPTIONS} tnom={ROOM} temp={temperature}\n"
    return circuit


def add_source(circuit: Any, node: str, times: Sequence[float], volts: Sequence[float]) -> None:
    corners = "".join(f"\n+ {t:.12g} {v:.12g}" for t, v in zip(times, volts, strict=True))
    circuit.V(node, node, circuit.gnd, f"dc {volts[0]:.12g} pwl({corners})")


def add_steps(circuit: Any, node: str, levels: Any, rise: float = 0, fall: float = 0) -> None:
    """A source with one level for each phase, which steps so long after the phase begins."""
    times, volts = [0.0], [float(levels[0])]
    for phase in np.flatnonzero(np.diff(levels)) + 1:
        start = phase * PHASE + (rise if levels[phase] > levels[phase - 1] else fall)
        times += [start, start + EDGE]
        volts += [levels[phase - 1], levels[phase]]
    add_source(circuit, node, [*times, len(levels) * PHASE], [*volts, volts[-1]])


def add_clocks(circuit: Any, sampling: NDArray[np.bool]) -> None:
    """`sample` opens first, then `late`. Neither ever overlaps `hold`."""
    circuit.V("high", "high", circuit.gnd, SUPPLY)
    circuit.V("low", "low", circuit.gnd, -SUPPLY)
    closed = np.where(sampling, SUPPLY, -SUPPLY)
    add_steps(circuit, "sample", closed, rise=GAP, fall=-3 * GAP)
    add_steps(circuit, "late", closed, rise=GAP, fall=-2 * GAP)
    add_steps(circuit, "hold", -closed, rise=-GAP, fall=-GAP)


def add_sampler(circuit: Any, name: str, ends: tuple[str, str], parts: Mapping[str, float]) -> None:
    circuit.X(name, "sampler", *ends, "sample", "late", "hold", "high", "low", **parts)


def transient(
    circuit: Any, phases: int, nodes: Sequence[str], time_limit: float
) -> dict[str, FloatArray]:
    saved = "".join(f".save v({node})\n" for node in nodes)
    analysis = f".tran {_LONGEST_STEP} {phases * PHASE:.12g} 0 {_LONGEST_STEP}"
    return simulate(f"{circuit}{saved}{analysis}\n.end\n", time_limit)


def respond(
    design: Design,
    waveform: Waveform,
    parts: Mapping[str, float] | None = None,
    temperature: float = ROOM,
    time_limit: float = TIME_LIMIT,
) -> Response:
    """Play a waveform through one sampler in ngspice. `parts` replace the nominal values."""
    circuit = new_circuit("One sampler", temperature)
    circuit.raw_spice += design.library
    add_clocks(circuit, waveform.sampling)
    add_steps(circuit, "input", waveform.by_phase(waveform.neutral, waveform.reading))
    add_sampler(circuit, "sampler", ("input", "out"), design.with_parts(parts))
    nodes = ["input", "out", "sample", "hold"]
    vectors = transient(circuit, len(waveform.sampling), nodes, time_limit)
    return Response(waveform, vectors, design.gain)
