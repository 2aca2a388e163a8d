"""A device as the engine takes it."""

from collections.abc import Sequence
from dataclasses import dataclass

from clln.engine.memory import FloatArray


@dataclass(frozen=True)
class Electronics:
    """What all draws of a device share."""

    gamma: float
    read_period: float
    read_noise: float
    wander: float
    wander_time: float
    lowest_gate: float
    highest_gate: float


@dataclass(frozen=True)
class Flaws:
    """What only a measured board has, as (run, edge) unless noted."""

    lowest_gate: FloatArray
    highest_gate: FloatArray
    pumping: FloatArray  # V/s while learning, put on the gate behind any correction
    creep: FloatArray  # V/s by the clock
    gate_feedback: FloatArray  # 1/s: the output offset grows with the gate
    pickup: FloatArray  # 1/s: and with the size of the nudge
    crosstalk: FloatArray  # 1/(V s): and with the nudge times the edge's drop
    # (run, edge, 4): the fastest rise at a gate of 0 V and its slope, and those of the fall
    limits: FloatArray
    terminals: FloatArray  # (run, output, plus and minus, 3): readout gain and offset, clamp offset


@dataclass(frozen=True)
class Parts:
    """One draw for each run, as (run, edge). None stands for an error that the device lacks."""

    gain_free: FloatArray
    gain_clamped: FloatArray
    input_offset: FloatArray
    output_offset: FloatArray
    common_mode: FloatArray | None  # (run, edge, copy)
    mismatch: FloatArray | None  # (run, copy, edge, 2); one copy where both are alike
    wander: FloatArray | None  # at the start
    gate_leakage: FloatArray | None
    key: FloatArray  # (run,): 64 random bits
    stage_memory: Sequence[FloatArray | None] = ()  # for each correction, (run, edge, value)
    flaws: Flaws | None = None
