"""A family of learning circuits: their constants, and the distributions of their errors.

Marks: [P] published, [F] fitted to published data, [A] assumed. docs/model.md has the sources.
"""

from os import PathLike
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from clln.devices.board import Board
from clln.errors import InputError
from clln.spec import NonNegative, Place, Positive, Real, Spec, from_toml, locate

_CONSTANTS = {"gamma", "read_period", "lowest_gate", "highest_gate", "wander_time", "board"}


def _fields(values: dict[str, Any]) -> dict[str, Any]:
    """A twin's file also says how it was fitted, for people to read."""
    return {key: x for key, x in values.items() if key != "fit" or "board" not in values}


def _board(value: Any) -> Any:
    return Board(**value) if isinstance(value, dict) else value


class Device(Spec):
    """`Device()` has ideal parts. A spread is the standard deviation over edges."""

    gamma: Positive = 1377.0  # 1/(V s), from 1 kΩ, 2.2 µF and 0.33 V [P]
    read_period: Positive = 25e-6  # s [P]
    lowest_gate: Real = 1.0  # V [P]
    highest_gate: Real = 5.0  # V [P]

    # Fixed by a draw.
    gain_spread: NonNegative = 0.0  # relative
    input_offset_spread: NonNegative = 0.0  # V
    output_offset_mean: Real = 0.0  # V/s
    output_offset_spread: NonNegative = 0.0  # V/s
    threshold_spread: NonNegative = 0.0  # V, for each transistor of each copy
    strength_spread: NonNegative = 0.0  # relative, likewise
    common_mode_spread: NonNegative = 0.0  # share of an edge's mean voltage sensed as a drop
    gate_leakage_mean: NonNegative = 0.0  # 1/s
    gate_leakage_spread: NonNegative = 0.0  # 1/s
    dead_fraction: Annotated[Real, Field(ge=0, le=1)] = 0.0  # edges that are open circuits

    # Varying in time.
    read_noise: NonNegative = 0.0  # V/s, RMS of one reading
    wander: NonNegative = 0.0  # V/s, RMS of the output offset's slow drift
    wander_time: Positive = 1.0  # s of learning, that drift's correlation time [A]

    # A twin's measured circuit and errors. Any errors above add to them.
    board: Annotated[Board | None, BeforeValidator(_board), Field(repr=False)] = None

    @model_validator(mode="after")
    def _rails_in_order(self) -> Self:
        if self.lowest_gate >= self.highest_gate:
            raise InputError(
                f"lowest_gate = {self.lowest_gate} V must lie below "
                f"highest_gate = {self.highest_gate} V."
            )
        return self

    @classmethod
    def load(cls, name: Place) -> Self:
        """A preset (`ideal`, `nominal`, `board`, `twin`), or a TOML file of these fields."""
        return from_toml(locate("device", name, "data"), lambda values: cls(**_fields(values)))

    def scaled(self, factor: float) -> Self:
        """Every error multiplied by `factor`. Zero gives ideal parts."""
        errors = {name: value for name, value in self if name not in _CONSTANTS}
        errors = {name: factor * value + 0.0 for name, value in errors.items()}
        return self.replace(**errors, board=self.board and self.board.scaled(factor))


class RandomGates(Spec):
    """Gaussian starting gates in volts, clipped to the rails."""

    mean: Real = 2.33  # [F]
    spread: NonNegative = 7e-3  # [F]


def resolve(device: Any) -> Device:
    if isinstance(device, Device):
        return device
    if isinstance(device, str | PathLike):
        return Device.load(device)
    if isinstance(device, dict):
        changes = dict(device)
        return resolve(changes.pop("kind", Device())).replace(**changes)
    raise InputError(f"device = {device!r} is not valid. Give a preset, a file or a clln.Device.")
