"""One measured board: its circuit, and the errors of each of its edges. See docs/board.md."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from clln.circuit import laws
from clln.circuit.network import Network
from clln.errors import InputError
from clln.spec import FloatArray, NonNegative, Positive, Real, Spec, Whole

Node: TypeAlias = Annotated[Whole, Field(ge=0)]
Pairs: TypeAlias = tuple[tuple[Node, Node], ...]
Reals: TypeAlias = tuple[Real, ...]
Split: TypeAlias = Annotated[Real, Field(gt=-1, lt=1)]
_STOCK_LAWS = (laws.Linear, laws.Mosfet, laws.Ekv, laws.Soft)
REFERENCE_GATE = 2.33  # V
NO_LIMIT = 1e12  # V/s
_PERFECT = {"strength": 1.0, "gain": 1.0, "rise_limit": NO_LIMIT, "fall_limit": NO_LIMIT}


class _ByEdge(Spec):
    """A value for each edge. An empty list stands for perfect parts.

    A split is added in the free copy, and taken off in the clamped one.
    """

    def arrays(self, edges: int) -> dict[str, FloatArray]:
        return {name: np.array(x or [_PERFECT.get(name, 0.0)] * edges) for name, x in self}


class Transistors(_ByEdge):
    threshold_shift: Reals = ()  # V
    threshold_split: Reals = ()  # V
    strength: tuple[NonNegative, ...] = ()  # a factor
    strength_split: tuple[Split, ...] = ()  # relative


def mismatch_in(values: Mapping[str, FloatArray], side: int) -> FloatArray:
    """From `Transistors` as arrays, for the free copy (1) or the clamped one (-1)."""
    shift = values["threshold_shift"] + side * values["threshold_split"]
    factor = values["strength"] * (1 + side * values["strength_split"])
    return np.stack([shift, factor.clip(0)], axis=-1)


class Learners(_ByEdge):
    """The learning circuits. What depends on the gate is given at REFERENCE_GATE."""

    gain: tuple[NonNegative, ...] = ()  # a factor on γ
    gain_split: tuple[Split, ...] = ()  # relative, on each sensed drop
    input_offset: Reals = ()  # V
    common_mode: Reals = ()  # share of the edge's mean voltage sensed as a free drop
    output_offset: Reals = ()  # V/s
    gate_feedback: Reals = ()  # 1/s, the output offset's growth with the gate
    pickup: Reals = ()  # 1/s, and with the size of the nudge
    crosstalk: Reals = ()  # share of the nudge sensed as a clamped drop, to first order
    rise_limit: tuple[Positive, ...] = ()  # V/s, at which the rate saturates
    fall_limit: tuple[Positive, ...] = ()
    rise_slope: Reals = ()  # 1/V, the limit's relative growth with the gate
    fall_slope: Reals = ()
    charge: Reals = ()  # V on the gate for each pulse
    creep: Reals = ()  # V/s by the clock
    lowest_gate: Annotated[Reals, Field(min_length=1)]
    highest_gate: Annotated[Reals, Field(min_length=1)]

    @property
    def mean_gain(self) -> float:
        return float(np.mean(self.gain or 1))


class Setup(Spec):
    """The board as it was wired and tuned for one choice of terminals."""

    sources: tuple[Node, ...]
    outputs: tuple[Node, ...]  # each output's plus node, and then any minus node
    jumpers: Pairs = ()  # nodes joined by a wire
    source_resistance: tuple[NonNegative, ...]  # Ω, to the free copy
    clamped_source_resistance: tuple[NonNegative, ...]
    source_offset: Reals  # V
    clamp_resistance: NonNegative = 0.0  # Ω at each output node, for a clamp without feedback
    clamp_offset: Reals  # V at each output node, without feedback
    feedback_offset: Reals  # and with it
    pulse: Positive = 25e-6  # s, of one physical pulse
    clock_ratio: NonNegative = 1.0  # seconds on the clock for each second of pulses
    floor: Real = 0.0  # V, the setting at which the lower rails were found
    learners: Learners

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        by_source = ("source_resistance", "clamped_source_resistance", "source_offset")
        _check_lengths(self, by_source, len(self.sources), "source")
        _check_lengths(self, ("clamp_offset", "feedback_offset"), len(self.outputs), "output node")
        rails = zip(self.learners.lowest_gate, self.learners.highest_gate, strict=False)
        if any(low >= high for low, high in rails):
            raise InputError("Each edge's lowest_gate must lie below its highest_gate.")
        return self

    def scaled(self, factor: float) -> Self:
        errors = ("gain_split", "input_offset", "common_mode", "output_offset", "gate_feedback")
        learners = _scaled(
            self.learners, (*errors, "pickup", "crosstalk", "charge", "creep"), factor
        )
        gain = self.learners.mean_gain
        pairs = zip(self.source_resistance, self.clamped_source_resistance, strict=True)
        return self.replace(
            **_scaled(self, ("source_offset", "clamp_offset", "feedback_offset"), factor),
            clamped_source_resistance=[max(a + factor * (b - a), 0.0) for a, b in pairs],
            learners=self.learners.replace(
                **learners, **_scaled(self.learners, ["gain"], factor, gain)
            ),
        )


class Board(Spec):
    law: Annotated[laws.Law, BeforeValidator(laws.resolve)]
    ends: Annotated[Pairs, Field(min_length=1)]  # each edge's nodes
    readout_gain: tuple[Positive, ...]  # for each node of the free copy
    readout_offset: Reals  # V
    transistors: Transistors = Transistors()
    setups: Annotated[tuple[Setup, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for table in (self.transistors, *(setup.learners for setup in self.setups)):
            _check_lengths(table, [name for name, x in table if x], len(self.ends), "edge")
        _check_lengths(self, ["readout_offset"], len(self.readout_gain), "node")
        named = [*np.ravel(self.ends)]
        for setup in self.setups:
            named += [*setup.sources, *setup.outputs, *np.ravel(setup.jumpers)]
        if max(named) >= len(self.readout_gain):
            raise InputError(f"Node {max(named)} has no readout_gain. Give one for each node.")
        if not isinstance(self.law, _STOCK_LAWS[1:]):
            raise InputError("A board's law must be of kind 'soft', 'ekv' or 'mosfet'.")
        return self

    def is_wired_as(self, network: Network) -> bool:
        same = np.array_equal(network.edges[network.learners], self.ends)
        return same and len(network.nodes) == len(self.readout_gain)

    def setup_for(self, network: Network, sources: Sequence[int], outputs: Sequence[int]) -> Setup:
        """The measured one. Other terminals get the first one's learning circuits and its median
        source resistance, with no jumpers and no offsets at the terminals."""
        for setup in self.setups if self.is_wired_as(network) else ():
            if setup.outputs == tuple(outputs) and set(setup.sources) == set(sources):
                return setup
        ohms = [float(np.median(self.setups[0].source_resistance or 0))] * len(sources)
        return self.setups[0].replace(
            sources=sources,
            outputs=outputs,
            jumpers=(),
            source_resistance=ohms,
            clamped_source_resistance=ohms,
            source_offset=[0.0] * len(sources),
            clamp_offset=[0.0] * len(outputs),
            feedback_offset=[0.0] * len(outputs),
        )

    def check_law(self, network: Network) -> None:
        """The board's law stands in for a stock one. It must not displace one that was tuned."""
        if network.law != self.law and network.law not in [law() for law in _STOCK_LAWS]:
            raise InputError(
                f"The device is a board's twin with its own law, and the network has "
                f"{network.law!r}. Leave the network's law at its default, or use device='board'."
            )

    def scaled(self, factor: float) -> Self:
        """The law, the wiring, the mean gain, the limits and the rails stay as they are."""
        parts, shifts = self.transistors, ("threshold_shift", "threshold_split", "strength_split")
        return self.replace(
            **_scaled(self, ["readout_offset"], factor),
            **_scaled(self, ["readout_gain"], factor, 1.0),
            transistors=parts.replace(
                **_scaled(parts, shifts, factor), **_scaled(parts, ["strength"], factor, 1.0)
            ),
            setups=[setup.scaled(factor) for setup in self.setups],
        )


def _scaled(spec: Spec, names: Sequence[str], factor: float, about: float = 0.0) -> dict[str, Any]:
    def scale(value: float) -> float:
        value = about + factor * (value - about)
        return max(value, 1e-9) if about else value  # a factor stays positive

    return {name: tuple(map(scale, getattr(spec, name))) for name in names if factor != 1}


def _check_lengths(spec: Spec, names: Sequence[str], count: int, thing: str) -> None:
    for name in names:
        if (length := len(getattr(spec, name))) != count:
            raise InputError(f"{name} has {length} values. Give {count}, one for each {thing}.")
