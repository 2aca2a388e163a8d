"""What a tolerance search looks for."""

import re
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from clln.errors import InputError
from clln.ladder.protocol import AnyMethod, Conditions
from clln.spec import FloatArray, IntArray, Positive, Real, Spec, Whole

# Where to look by default, from the best value to the worst, by a field's name without `_spread`.
_RANGES = {
    "gain": (1e-3, 1.0),
    "input_offset": (1e-4, 1.0),
    "output_offset": (1e-4, 1e3),
    "threshold": (1e-4, 1.0),
    "strength": (1e-4, 1.0),
    "common_mode": (1e-5, 1.0),
    "gate_leakage": (1e-6, 10.0),
    "dead_fraction": (1e-3, 1.0),
    "read_noise": (1e-2, 1e3),
    "wander": (1e-3, 1e2),
    "error_scale": (1e-3, 1e2),
    "gain_error": (1e-5, 1.0),
    "pedestal": (1e-7, 1e-2),
    "offset": (1e-7, 1e-2),
    "droop": (1e-2, 1e3),
    "noise": (1e-5, 1.0),
    "time_constant": (1e-6, 1e-2),
    "switch_resistance": (1e2, 1e7),
    "injected_charge": (1e-16, 1e-10),
    "bias_current": (1e-12, 1e-5),
    "refresh": (1, 256),
}
_LARGER_IS_BETTER = {"sampler.capacitance": (1e-8, 1e-13), "sampler.acquisition_time": (1e-4, 1e-8)}


class Search(Spec):
    parameter: str  # as in a sweep: "device.read_noise", "sampler.pedestal", "error_scale"
    # Yield falls from the best value to the worst, which for a capacitor is the smaller.
    best: Positive
    worst: Positive
    method: AnyMethod = "sdil-cds"
    target: Annotated[Real, Field(gt=0, le=1)] = 0.9
    allowance: Annotated[Real, Field(ge=0, lt=1)] = 0.0  # more wrong samples, as a share
    steps: Annotated[Whole, Field(ge=1, le=100)] = 6  # of the first grid
    halvings: Annotated[Whole, Field(ge=0, le=8)] = 3

    @model_validator(mode="before")
    @classmethod
    def _usual_range(cls, keys: dict[str, Any]) -> dict[str, Any]:
        name = str(keys.get("parameter"))
        stem = re.sub(r"^\w+\.|_(spread|mean)$", "", name)
        span = _LARGER_IS_BETTER.get(name) or _RANGES.get(stem)
        if "." not in name and name not in Conditions.model_fields:
            raise InputError(
                f"Say whose {name!r} it is, as in device.read_noise or sampler.offset_spread."
            )
        if span is None and not {"best", "worst"} <= keys.keys():
            raise InputError(
                f"There is no usual range for {name!r}. Check the name, or give best and worst."
            )
        return dict(zip(("best", "worst"), span or (), strict=False)) | keys

    @model_validator(mode="after")
    def _spans_something(self) -> Self:
        if self.best == self.worst:
            raise InputError(f"best and worst are both {self.best:g}. Give a range to search.")
        return self

    def grid(self, whole: bool) -> FloatArray | IntArray:
        """Every value that may be tried, from the best to the worst."""
        values = np.geomspace(self.best, self.worst, self.steps * 2**self.halvings + 1)
        if whole:
            return np.array(list(dict.fromkeys(map(round, values))))
        return np.array([float(f"{value:.5g}") for value in values])
