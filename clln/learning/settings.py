"""The checked settings of a training call."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from clln.devices import device as devices
from clln.learning import clamps, corrections
from clln.spec import Positive, Spec, Whole

Epochs = Annotated[Whole, Field(ge=0, le=10**9)]
Draws = Annotated[Whole, Field(ge=1, le=10**6)]
Seed = Annotated[Whole, Field(ge=0)]
Update = Literal["sample", "epoch"]


class Settings(Spec):
    device: Annotated[devices.Device, BeforeValidator(devices.resolve)]
    correction: Annotated[tuple[corrections.Correction, ...], BeforeValidator(corrections.resolve)]
    clamp: Annotated[clamps.Clamp, BeforeValidator(clamps.resolve)]
    update: Update
    epochs: Epochs
    pulse: Positive
    draws: Draws
    seed: Seed

    def describe(self) -> dict[str, Any]:
        return {
            **dict(self),
            "device": self.device.describe(),
            "correction": [item.describe() for item in self.correction],
            "clamp": self.clamp.describe(),
        }
