"""The checked settings of a training call."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from clln.devices import device as devices
from clln.learning import clamps, corrections
from clln.spec import Positive, Spec, Whole

Epochs = Annotated[Whole, Field(ge=0, le=10**9)]
Draws = Annotated[Whole, Field(ge=1, le=10**6)]
Seed = Annotated[Whole, Field(ge=0)]
Update = Literal["sample", "epoch"]
AnyDevice = Annotated[devices.Device, BeforeValidator(devices.resolve)]
AnyClamp = Annotated[clamps.Clamp, BeforeValidator(clamps.resolve)]


class Settings(Spec):
    device: AnyDevice
    correction: Annotated[tuple[corrections.Correction, ...], BeforeValidator(corrections.resolve)]
    clamp: AnyClamp
    update: Update
    epochs: Epochs
    pulse: Positive
    draws: Draws
    seed: Seed
