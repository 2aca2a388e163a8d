"""Each track's network and rule, with the settings that a protocol may give them."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import pydantic
import torch

from clln import seeds
from clln.digital.dualprop import DualPropagation, Dyads
from clln.digital.equilibrium import EnergyNetwork, EquilibriumPropagation, Phases
from clln.digital.feedback import KolenPollack
from clln.digital.network import Network
from clln.digital.perturbation import LearnedFeedback, Probing
from clln.digital.resnet import ResNet, blocks_in_stage
from clln.digital.stack import Stack
from clln.errors import InputError
from clln.spec import Count, Spec

MOST_WEIGHTS = 10**9
Width: TypeAlias = Annotated[Count, pydantic.Field(le=100_000)]
Stage: TypeAlias = Annotated[tuple[Width, ...], pydantic.Field(min_length=1)]


class StackModel(Spec):
    stages: tuple[Stage, ...] = ()
    hidden: tuple[Width, ...] = (256, 256)
    activation: Literal["relu", "tanh"] = "relu"


class EnergyModel(Spec):
    stages: tuple[Stage, ...] = ()
    hidden: tuple[Width, ...] = (256,)
    sweeps: Count = 15


class ResNetModel(Spec):
    depth: Annotated[Count, pydantic.Field(le=1202)] = 8
    width: Width = 8

    @pydantic.field_validator("depth")
    @classmethod
    def _is_6n_plus_2(cls, depth: int) -> int:
        blocks_in_stage(depth)
        return depth


class NoSettings(Spec):
    pass


class Track(NamedTuple):
    model: type[Spec]
    network: Any
    rule: type[Spec]
    learner: Any

    def seeded_network(self, model: Spec, seed: int, shape: tuple[int, ...]) -> Network:
        with torch.device("meta"):
            weights = sum(p.numel() for p in self.network(shape, **dict(model)).parameters())
        if weights > MOST_WEIGHTS:
            raise InputError(f"The model has {weights:,} weights. The limit is {MOST_WEIGHTS:,}.")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(
                int(seeds.generator("weights", seed).integers(2**62))
            )
            network = self.network(shape, **dict(model))
        if not network.hidden_shapes:
            raise InputError("The model has no hidden layer to teach. Give it hidden or stages.")
        return network


TRACKS = {
    "dualprop": Track(StackModel, Stack, Dyads, DualPropagation),
    "ep": Track(EnergyModel, EnergyNetwork, Phases, EquilibriumPropagation),
    "resnet": Track(ResNetModel, ResNet, NoSettings, KolenPollack),
    "sdil": Track(StackModel, Stack, Probing, LearnedFeedback),
}
