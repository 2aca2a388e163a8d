"""The checked settings of a training call."""

from numbers import Integral
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, field_validator

from clln.devices import device as devices
from clln.learning import clamps, corrections
from clln.learning import trace as traces
from clln.spec import Positive, Spec, Whole


def _update(value: Any) -> Any:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0:
        return int(value)
    if not (isinstance(value, str) and value in ("sample", "epoch")):
        raise ValueError("it must be 'sample', 'epoch', or the number of samples in a batch")
    return value


Epochs = Annotated[Whole, Field(ge=0, le=10**9)]
Draws = Annotated[Whole, Field(ge=1, le=10**6)]
Seed = Annotated[Whole, Field(ge=0)]
Update: TypeAlias = Annotated[Literal["sample", "epoch"] | int, PlainValidator(_update)]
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
    shuffle: bool = False
    energy: bool = False
    trace: Annotated[traces.Trace | None, BeforeValidator(traces.resolve)] = None

    @field_validator("correction")
    @classmethod
    def _samplers_follow_the_device(cls, chain: tuple[Any, ...], given: ValidationInfo) -> Any:
        period = given.data.get("device", devices.Device()).read_period  # absent if it is invalid
        return tuple(
            x.clocked_by(period) if isinstance(x, corrections.Sampler) else x for x in chain
        )
