"""What a ladder runs. docs/ladders.md describes the file."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from clln.circuit import laws
from clln.circuit.topologies import Side
from clln.errors import InputError, remedy_for
from clln.learning import corrections
from clln.learning.settings import AnyClamp, AnyDevice, Draws, Epochs, Seed, Settings, Update
from clln.spec import NonNegative, Place, Positive, Real, Spec, flattened, from_toml, locate
from clln.tasks import published

METHODS = ("clean", "noise", "raw", "static", "sdil", "sdil-cds", "sdil-fitted")
MOST_VARIANTS = 1000
_VARIANT_NAME = re.compile(r"[^\W\d_][\w .,=+/×-]{0,199}")  # inert in a spreadsheet and a figure
_DEFAULT_KINDS = {"law": "linear", "device": "nominal", "clamp": "standard", "sampler": "cds"}
Item = TypeVar("Item")


def _method(name: Any) -> Any:
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. {remedy_for(name, METHODS)}")
    return name


def _fits_ring(size: int) -> int:
    if size % 4:
        raise ValueError(f"the ring task needs a multiple of 4, such as {4 * math.ceil(size / 4)}")
    return size


def _distinct(values: tuple[Item, ...]) -> tuple[Item, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("give at least one value, and each only once")
    return values


AnyMethod = Annotated[str, BeforeValidator(_method)]
Distinct = Annotated[tuple[Item, ...], AfterValidator(_distinct)]


class Conditions(Spec):
    """The settings that a variant may change."""

    law: Annotated[laws.Law, BeforeValidator(laws.resolve)] = Field(
        default=_DEFAULT_KINDS["law"], validate_default=True
    )
    device: AnyDevice = Field(default=_DEFAULT_KINDS["device"], validate_default=True)
    error_scale: NonNegative = 1.0
    clamp: AnyClamp = Field(default=_DEFAULT_KINDS["clamp"], validate_default=True)
    update: Update = "epoch"
    epochs: Epochs = 1500
    pulse: Positive = 10e-3  # s, on the 4 x 4 lattice
    pulse_exponent: Annotated[Real, Field(ge=-8, le=8)] = 2.0  # it grows as (size / 4) ** this
    static: corrections.Static = corrections.Static()
    fitted: corrections.Fitted = corrections.Fitted()
    sampler: Annotated[corrections.Sampler, BeforeValidator(corrections.resolve_sampler)] = Field(
        default=_DEFAULT_KINDS["sampler"], validate_default=True
    )
    calibrate_sampler: bool = False  # `static` then removes what the sampler leaves

    @model_validator(mode="before")
    @classmethod
    def _tables_change_the_defaults(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """`device.read_noise = 0.1` keeps the other nominal errors, as it does in a variant."""
        return keys | {
            key: {"kind": kind, **keys[key]}
            for key, kind in _DEFAULT_KINDS.items()
            if isinstance(keys.get(key), Mapping)
        }

    def describe(self) -> dict[str, Any]:
        sampler = self.sampler.clocked_by(self.device.read_period)
        return super().describe() | {"sampler": sampler.describe()}

    def settings(self, size: int, method: str, draws: int, seed: int) -> Settings:
        correction: dict[str, corrections.Corrections] = {
            "noise": "noise",
            "static": self.static,
            "sdil": "neutral",
            "sdil-cds": [self.sampler, self.static] if self.calibrate_sampler else self.sampler,
            "sdil-fitted": self.fitted,
        }
        return Settings(
            device=self.device.scaled(0 if method == "clean" else self.error_scale),
            correction=corrections.resolve(correction.get(method)),
            clamp=self.clamp,
            update=self.update,
            epochs=self.epochs,
            pulse=self.pulse * (size / 4) ** self.pulse_exponent,
            draws=draws,
            seed=seed,
        )


class Protocol(Conditions):
    """`Protocol()` is the default ladder's conditions on the 40 ring tasks."""

    description: str = ""
    sizes: Distinct[Annotated[Side, AfterValidator(_fits_ring)]] = (4, 8, 12, 16, 24, 32)
    methods: Distinct[AnyMethod] = METHODS[:6]
    radii: Distinct[published.Radius] = published.RADII
    rotations: Distinct[published.Rotation] = published.ROTATIONS
    draws: Draws = 3
    seed: Seed = 0
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)
    _conditions: dict[str, Conditions] = PrivateAttr()

    @classmethod
    def load(cls, name: Place, **changes: Any) -> Self:
        """A built-in protocol by name, or a TOML file, with some keys changed."""
        return from_toml(locate("ladder", name, "ladders"), lambda values: cls(**values | changes))

    @classmethod
    def resolve(cls, protocol: "Protocol | Place") -> "Protocol":
        return protocol if isinstance(protocol, Protocol) else cls.load(protocol)

    @property
    def conditions(self) -> dict[str, Conditions]:
        """Each variant at each point of the sweep, by name."""
        return dict(self._conditions)

    @property
    def swept(self) -> dict[str, list[Any]]:
        """Each axis of the sweep, with its value in each variant."""
        axes = self._axes()
        points = list(itertools.product(*axes.values())) * max(len(self.variants), 1)
        return {key: [point[axis] for point in points] for axis, key in enumerate(axes)}

    def _axes(self) -> dict[str, Any]:
        return {
            key: np.asarray(values).tolist() if isinstance(values, np.ndarray | range) else values
            for key, values in flattened(self.sweep).items()
        }

    @model_validator(mode="after")
    def _expand(self) -> Self:
        axes = self._axes()
        for key, values in axes.items():
            if not isinstance(values, list | tuple) or not values:
                raise InputError(f"sweep.{key} = {values!r} is not valid. Give a list of values.")
        count = max(len(self.variants), 1) * math.prod(map(len, axes.values()))
        if count > MOST_VARIANTS:
            raise InputError(f"There are {count:,} variants. The limit is {MOST_VARIANTS:,}.")
        base = Conditions(**{name: getattr(self, name) for name in Conditions.model_fields})
        self._conditions = {}
        for variant, changes in (self.variants or {"": {}}).items():
            for point in itertools.product(*axes.values()):
                swept = dict(zip(axes, point, strict=True))
                parts = [variant, *(f"{key}={value}" for key, value in swept.items())]
                name = ", ".join(filter(None, parts)) or "default"
                if not _VARIANT_NAME.fullmatch(name) or name in self._conditions:
                    raise InputError(
                        f"The variant {name!r} needs a name of its own that starts with a letter "
                        "and holds only letters, digits, spaces and . , = + / _ -"
                    )
                try:
                    self._conditions[name] = _changed(base, flattened(changes) | swept)
                except InputError as error:
                    raise InputError(f"variant {name!r}: {error}") from None
        return self

    def describe(self) -> dict[str, Any]:
        """With every preset and variant written out, so it means the same in any later version."""
        plain = super().describe()
        shared = ("description", "sizes", "methods", "radii", "rotations", "draws", "seed")
        variants = {name: conditions.describe() for name, conditions in self._conditions.items()}
        return {**{key: plain[key] for key in shared}, "variants": variants}


def _changed(base: Conditions, changes: Mapping[str, Any]) -> Conditions:
    """Whole parts are swapped first, and then single fields of them are set."""
    whole, fields = {}, dict[str, dict[str, Any]]()
    for key, value in changes.items():
        part, _, field = key.partition(".")
        if field in ("", "kind"):
            whole[part] = value
        else:
            fields.setdefault(part, {})[field] = value
    for part in whole.keys() & fields.keys():
        if changes.get(f"{part}.kind") == whole[part]:  # a card, say, is built from its fields
            whole[part] = {"kind": whole[part], **fields.pop(part)}
    base = base.replace(**whole)
    for part, values in fields.items():
        present = getattr(base, part, None)
        base = base.replace(
            **{part: present.replace(**values) if isinstance(present, Spec) else values}
        )
    return base
