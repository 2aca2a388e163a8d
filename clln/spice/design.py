"""A sampler's circuit, with the values and tolerances of its parts."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from clln import seeds
from clln.errors import InputError, remedy_for
from clln.spec import (
    NonNegative,
    Place,
    Positive,
    Real,
    Spec,
    beside_file,
    built_in,
    finite_array,
    from_toml,
    locate,
    read_text,
)

PORTS = "in out sample late hold high low"
_HEADER = re.compile(r"^\.subckt\s+sampler\s(.*(?:\n\+.*)*)", re.I | re.M)


def shipped(name: str) -> Path:
    return built_in("spice")["plain"].with_name(name)


def _circuit_text(value: Any) -> Any:
    if isinstance(value, Path) or (isinstance(value, str) and "\n" not in value):
        path = beside_file(value)
        is_shipped = not path.exists() and shipped(path.name).is_file() and value == path.name
        return read_text(shipped(path.name) if is_shipped else path)
    return value


class Design(Spec):
    """docs/spice.md describes the file."""

    circuit: Annotated[str, BeforeValidator(_circuit_text), Field(repr=False)]  # a file, or text
    capacitance: Positive  # F
    gain: Positive = 1.0  # from `in` to `out`
    noise: NonNegative = 0.0  # V RMS at the input, which a transient cannot measure
    residual_limit: Positive  # V RMS at the input
    values: dict[str, Real] = Field(default_factory=dict)
    spreads: dict[str, NonNegative] = Field(default_factory=dict)

    @classmethod
    def load(cls, name: Place) -> Self:
        """A built-in design (`plain`, `autozero`), or a TOML file."""
        return from_toml(locate("design", name, "spice"), lambda values: cls(**values))

    @property
    def library(self) -> str:
        return read_text(shipped("parts.lib")) + self.circuit

    @model_validator(mode="after")
    def _fits_the_circuit(self) -> Self:
        if "capacitance" not in self._defaults:
            raise InputError(f"circuit must hold `.subckt sampler {PORTS} params: capacitance=1n`.")
        if "capacitance" in self.values | self.spreads:
            raise InputError("Give capacitance at the top, and a spread to a factor on it.")
        self._check_names(self.values | self.spreads)
        for name in self.spreads.keys() - self.values.keys():
            if not re.fullmatch(r"[0.]+", self._defaults[name]):
                raise InputError(f"{name} has a spread, and is not zero. Give it in [values] too.")
        return self

    @property
    def _defaults(self) -> dict[str, str]:
        header = _HEADER.search(self.circuit)
        return dict(re.findall(r"(\w+)\s*=\s*(\S+)", header[1].lower() if header else ""))

    def _check_names(self, names: Iterable[str]) -> None:
        known = self._defaults
        for name in names:
            if name not in known:  # ngspice would ignore it in silence
                raise InputError(f"The circuit has no part {name!r}. {remedy_for(name, known)}")

    def with_parts(self, parts: Mapping[str, float] | None) -> dict[str, float]:
        """The nominal values, with some replaced."""
        self._check_names(parts := parts or {})
        return self.nominal | {name: float(finite_array(name, v)) for name, v in parts.items()}

    @property
    def nominal(self) -> dict[str, float]:
        """A parameter with a spread and no value is centred on zero."""
        return dict.fromkeys(self.spreads, 0.0) | self.values | {"capacitance": self.capacitance}

    def population(self, seed: int = 0) -> list[dict[str, float]]:
        """Monte Carlo samples of the parts, in opposite pairs and scaled so that their mean and
        covariance are exact. A chance mean of a microvolt would spoil a large network."""
        count = len(self.spreads) + 1
        gaussian = seeds.generator(seed, "parts").standard_normal((count, count))
        half = np.linalg.qr(gaussian)[0][:, 1:] * np.sqrt(count)
        nominal = self.nominal
        return [
            nominal
            | {
                name: float(nominal[name] + spread * deviation)
                for (name, spread), deviation in zip(self.spreads.items(), row, strict=True)
            }
            for row in np.concatenate([half, -half])
        ]
