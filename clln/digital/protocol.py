"""A study's settings, from a preset or a TOML file, and the learners that they describe."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic

from clln.digital.channel import ARMS
from clln.digital.corruption import Bias, Corruption
from clln.digital.datasets import DATASETS
from clln.digital.feedback import DirectFeedbackAlignment, FeedbackAlignment
from clln.digital.learner import Backprop, Learner
from clln.digital.tracks import TRACKS
from clln.errors import InputError, remedy_for
from clln.spec import Count, NonNegative, Place, Positive, Spec, Whole, built_in, from_toml, locate

PRESETS = "data.digital"
BASELINES = ("bp", "fa", "dfa")


def _known(what: str, value: Any, choices: Any) -> Any:
    if value not in tuple(choices):
        raise InputError(f"Unknown {what} {value!r}. {remedy_for(value, choices)}")
    return value


class Training(Spec):
    """SGD. Of several `rates`, each arm takes the best on the first seed's validation split."""

    epochs: Annotated[Count, pydantic.Field(le=100_000)] = 10
    batch: Annotated[Count, pydantic.Field(ge=2)] = 100
    rates: Annotated[tuple[Positive, ...], pydantic.Field(min_length=1)] = (0.025,)
    layer_rates: tuple[Positive, ...] | None = None  # multiples of the rate, from the input up
    momentum: Annotated[NonNegative, pydantic.Field(lt=1)] = 0.9
    decay: NonNegative = 0.0
    schedule: Literal["cosine", "steps", "constant"] = "cosine"
    warmup: Annotated[NonNegative, pydantic.Field(lt=1)] = 0.0  # a share of the run
    augment: bool = False

    def factor(self, done: float) -> float:
        """What multiplies the rate, when this share of the run is done."""
        if done < self.warmup:
            return 0.04 + 0.96 * done / self.warmup
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * (done - self.warmup) / (1 - self.warmup))) / 2
        return 0.1 ** ((done >= 0.5) + (done >= 0.75)) if self.schedule == "steps" else 1.0


class Protocol(Spec):
    """An arm is a baseline or one of the channel's. `sdil+curved` is `sdil` under that bias."""

    track: str
    dataset: str = "digits"
    arms: tuple[str, ...] = ("bp", "clean", "noise", "raw", "static", "sdil", "sdil-fitted")
    seeds: Annotated[Count, pydantic.Field(le=1000)] = 3
    seed: Annotated[Whole, pydantic.Field(ge=0, lt=2**31)] = 0  # the first
    model: Any = pydantic.Field(default={}, validate_default=True)
    rule: Any = pydantic.Field(default={}, validate_default=True)
    training: Training = Training()
    corruption: Corruption = Corruption()

    @pydantic.field_validator("track", "dataset")
    @classmethod
    def _named(cls, name: str, info: pydantic.ValidationInfo) -> str:
        return _known(
            str(info.field_name), name, TRACKS if info.field_name == "track" else DATASETS
        )

    @pydantic.field_validator("model", "rule")
    @classmethod
    def _of_the_track(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if "track" not in info.data:
            return value
        kind = getattr(TRACKS[info.data["track"]], str(info.field_name))
        if not isinstance(value, kind | dict):
            raise ValueError("give a table of settings")
        return kind(**dict(value))

    @pydantic.field_validator("arms")
    @classmethod
    def _arms(cls, arms: tuple[str, ...], info: pydantic.ValidationInfo) -> tuple[str, ...]:
        if not arms:
            raise ValueError("give at least one")
        for arm in arms:
            name, plus, bias = arm.partition("+")
            _known("arm", name, ARMS[1:] if plus else (*BASELINES, *ARMS))
            if plus:
                _known("bias", bias, get_args(Bias))
            if name in BASELINES[1:] and info.data.get("track") == "ep":
                raise InputError(f"An energy has symmetric weights, so ep has no {name}. Use bp.")
        return tuple(dict.fromkeys(arms))

    @pydantic.model_validator(mode="after")
    def _aligns(self) -> Self:
        if self.track == "resnet" and "decay" not in self.training.model_fields_set:
            raise InputError(
                "training.decay is missing, and only decay aligns Kolen-Pollack's feedback "
                f'weights. Give it, or start from base = "resnet-{self.dataset}".'
            )
        return self

    @classmethod
    def load(cls, name: Place, **changes: Any) -> Self:
        """A preset or a file. Its `base` names a preset to start from. Tables are merged."""
        path = locate("preset", name, PRESETS)
        return cls(**_merged(from_toml(path, lambda keys: cls(**_based(keys))).describe(), changes))

    def learner(self, arm: str, seed: int, shape: tuple[int, ...]) -> Learner[Any]:
        """Every arm of one seed starts from the same weights and has the same faults."""
        track = TRACKS[self.track]
        model = track.seeded_network(self.model, seed, shape)
        if arm == "bp":
            return Backprop(model)
        if arm in BASELINES:
            return (FeedbackAlignment if arm == "fa" else DirectFeedbackAlignment)(model, seed=seed)
        arm, _, bias = arm.partition("+")
        corruption = self.corruption.replace(bias=bias) if bias else self.corruption
        settings = [self.rule] if dict(self.rule) else []
        return track.learner(model, *settings, arm=arm, corruption=corruption, seed=seed)


def _merged(keys: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    tables = {
        k for k, v in changes.items() if isinstance(v, dict) and isinstance(keys.get(k), dict)
    }
    return keys | changes | {key: keys[key] | changes[key] for key in tables}


def _based(keys: dict[str, Any]) -> dict[str, Any]:
    if "base" not in keys:
        return keys
    known = built_in(PRESETS)
    base: Path = known[_known("base", keys.pop("base"), known)]
    return _merged(from_toml(base, _based), keys)


def preset_for(name: str, dataset: str | None) -> str:
    """A track stands for its preset on that data set. Any other preset, or a file, for itself."""
    if name in TRACKS:
        return f"{name}-{_known('dataset', dataset or 'digits', DATASETS)}"
    if name not in built_in(PRESETS) and not Path(name).suffix and not Path(name).is_file():
        _known("track", name, TRACKS)
    return name
