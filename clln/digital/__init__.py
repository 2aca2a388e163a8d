"""The same subtraction in digital local learning, on torch. docs/digital.md is the manual."""

from importlib.util import find_spec

from clln.errors import CllnError


class MissingExtraError(CllnError, ImportError):
    """The `digital` extra is not installed."""


if find_spec("torch") is None:
    raise MissingExtraError("The digital tracks need torch. In the clone: pip install '.[digital]'")

# ruff: noqa: E402
from clln.digital.channel import ARMS, Channel, Counts
from clln.digital.corruption import Corruption
from clln.digital.datasets import load_data
from clln.digital.dualprop import DualPropagation, Dyads
from clln.digital.equilibrium import EnergyNetwork, EquilibriumPropagation, Phases
from clln.digital.feedback import DirectFeedbackAlignment, FeedbackAlignment, KolenPollack
from clln.digital.folder import read
from clln.digital.graphs import Graphed
from clln.digital.learner import Backprop, Learner, alignment
from clln.digital.network import Network, Wiring
from clln.digital.perturbation import LearnedFeedback, Probing
from clln.digital.protocol import Protocol
from clln.digital.report import figure, summary
from clln.digital.resnet import ResNet
from clln.digital.stack import Stack
from clln.digital.study import run
from clln.digital.training import accuracy

__all__ = [
    "ARMS",
    "Backprop",
    "Channel",
    "Corruption",
    "Counts",
    "DirectFeedbackAlignment",
    "DualPropagation",
    "Dyads",
    "EnergyNetwork",
    "EquilibriumPropagation",
    "FeedbackAlignment",
    "Graphed",
    "KolenPollack",
    "LearnedFeedback",
    "Learner",
    "Network",
    "Phases",
    "Probing",
    "Protocol",
    "ResNet",
    "Stack",
    "Wiring",
    "accuracy",
    "alignment",
    "figure",
    "load_data",
    "read",
    "run",
    "summary",
]
