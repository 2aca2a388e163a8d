"""A real sample-and-hold circuit with its subtractor. docs/sampler.md has the equations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from clln.devices.device import Device
from clln.devices.draws import Identity, normals
from clln.errors import InputError
from clln.spec import FloatArray, NonNegative, Place, Positive, Real, Spec, Whole, from_toml, locate

BOLTZMANN = 1.380649e-23  # J/K
RECOMMENDED = "autozero"
PRESET_FOLDER = "data.samplers"
_NEED_A_CAPACITOR = (
    "capacitance_spread",
    "switch_resistance",
    "injected_charge",
    "injected_charge_spread",
    "bias_current",
    "bias_current_spread",
)
RelativeSpread = Annotated[Real, Field(ge=0, le=1)]


@dataclass(frozen=True)
class SamplerDraw:
    """Each is (run, edge). Volts are referred to the multiplier's output."""

    gain_error: FloatArray
    pedestal: FloatArray  # V
    droop: FloatArray  # V/s
    offset: FloatArray  # V
    carryover: FloatArray  # share of the last held value that survives an acquisition
    noise: FloatArray  # V RMS
    hold_time: float  # s, the same for all


class SamplerParts(Spec):
    """The defaults are ideal. A spread is the standard deviation over edges.

    Errors can be stated as they act, or in circuit terms. Where both are given, they add.
    """

    # As they act, in volts at the multiplier's output.
    gain_error: Annotated[Real, Field(ge=-1, le=1)] = 0.0
    gain_error_spread: NonNegative = 0.0
    pedestal: Real = 0.0  # V
    pedestal_spread: NonNegative = 0.0
    droop: Real = 0.0  # V/s
    droop_spread: NonNegative = 0.0
    offset: Real = 0.0  # V, of the subtractor and all that follows it
    offset_spread: NonNegative = 0.0
    noise: NonNegative = 0.0  # V RMS on each held sample
    time_constant: NonNegative = 0.0  # s, of the acquisition
    time_constant_spread: RelativeSpread = 0.0  # log-normal; it scales the switch's RC too
    overshoots: bool = False  # what has not settled lies past the new value, not short of it

    # In circuit terms.
    capacitance: Positive | None = None  # F; giving it also brings kT/C noise
    capacitance_spread: RelativeSpread = 0.0  # log-normal
    switch_resistance: NonNegative = 0.0  # Ω
    injected_charge: Real = 0.0  # C
    injected_charge_spread: NonNegative = 0.0
    bias_current: Real = 0.0  # A, out of the capacitor
    bias_current_spread: NonNegative = 0.0
    temperature: NonNegative = 300.15  # K
    preamplifier_gain: Positive = 1.0  # ahead of the capacitor; it divides the errors made there

    # Timing.
    refresh: Annotated[Whole, Field(ge=1, le=10**9)] = 1  # updates for each neutral reading
    acquisition_time: Positive | None = None  # s; the device's read_period by default
    hold_time: Positive | None = None  # s for each update; likewise
    integrator_time: Positive = 2.2e-3  # s: volts at the multiplier for 1 V/s at the gate [P]

    @model_validator(mode="after")
    def _has_a_capacitor(self) -> Self:
        for name in _NEED_A_CAPACITOR:
            if getattr(self, name) and self.capacitance is None:
                raise InputError(
                    f"{name} = {getattr(self, name)} acts through the hold capacitor. "
                    "Give capacitance too, in farads."
                )
        return self

    @classmethod
    def load(cls, name: Place) -> Self:
        """A preset (`plain`, `autozero`), or a TOML file of these fields."""

        def build(values: dict[str, Any]) -> Any:
            if not values:
                raise InputError("it is empty. For an ideal sampler, use the correction `neutral`.")
            return cls(**values)

        return from_toml(locate("sampler", name, PRESET_FOLDER), build)

    def clocked_by(self, read_period: float) -> Self:
        """With the times that were left out set to one reading."""
        return self.replace(
            acquisition_time=self.acquisition_time or read_period,
            hold_time=self.hold_time or read_period,
        )

    def draw(self, runs: Sequence[Identity], edges: int) -> SamplerDraw:
        """Each error has its own stream, so changing one leaves the others as they were."""

        def deviation(name: str) -> FloatArray:
            spread = getattr(self, f"{name}_spread")
            if not spread:
                return np.zeros((len(runs), edges))
            return spread * normals(runs, f"sampler {name}", edges)

        def drawn(name: str) -> FloatArray:
            return getattr(self, name) + deviation(name)

        usual = Device().read_period  # for a sampler apart from any device
        acquisition_time, hold_time = self.acquisition_time or usual, self.hold_time or usual
        capacitance = (self.capacitance or 0.0) * np.exp(deviation("capacitance"))
        time_constant = self.time_constant + self.switch_resistance * capacitance
        with np.errstate(divide="ignore"):
            carryover = np.exp(
                -acquisition_time / (time_constant * np.exp(deviation("time_constant")))
            )
        gain = self.preamplifier_gain
        volts_per_coulomb = 1 / (gain * capacitance) if self.capacitance else 0 * capacitance
        # What survives an acquisition brings its own noise, and the total stays at kT/C.
        thermal = BOLTZMANN * self.temperature * volts_per_coulomb / gain * (1 - carryover**2)
        return SamplerDraw(
            gain_error=drawn("gain_error"),
            pedestal=drawn("pedestal") + drawn("injected_charge") * volts_per_coulomb,
            droop=drawn("droop") - drawn("bias_current") * volts_per_coulomb,
            offset=drawn("offset"),
            carryover=-carryover if self.overshoots else carryover,
            noise=np.sqrt(self.noise**2 + thermal),
            hold_time=hold_time,
        )
