"""Simulate contrastive local learning networks, their component errors, and SDIL."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from clln import analysis as analysis
    from clln import board as board
    from clln import ladder as ladder
    from clln import plot as plot
    from clln import spice as spice
    from clln import tasks as tasks
    from clln.circuit import laws as laws
    from clln.circuit.network import Network as Network
    from clln.circuit.solution import Solution as Solution
    from clln.circuit.solution import solve as solve
    from clln.circuit.topologies import bipartite as bipartite
    from clln.circuit.topologies import lattice as lattice
    from clln.circuit.topologies import layered as layered
    from clln.circuit.topologies import random_network as random_network
    from clln.devices.device import Device as Device
    from clln.devices.device import RandomGates as RandomGates
    from clln.errors import CllnError as CllnError
    from clln.errors import ConvergenceError as ConvergenceError
    from clln.errors import InputError as InputError
    from clln.errors import StoreError as StoreError
    from clln.learning import clamps as clamps
    from clln.learning import corrections as corrections
    from clln.learning.experiment import Experiment as Experiment
    from clln.learning.resume import resume as resume
    from clln.learning.trace import Trace as Trace
    from clln.learning.training import train as train
    from clln.store import load as load
    from clln.store import save as save

# Imported on first use, so that `clln --help` does not wait for Numba.
_MODULES = {
    "analysis": "analysis",
    "board": "board",
    "clamps": "learning.clamps",
    "corrections": "learning.corrections",
    "ladder": "ladder",
    "laws": "circuit.laws",
    "plot": "plot",
    "spice": "spice",
    "tasks": "tasks",
}
_NAMES = {
    "CllnError": "errors",
    "ConvergenceError": "errors",
    "Device": "devices.device",
    "Experiment": "learning.experiment",
    "InputError": "errors",
    "Network": "circuit.network",
    "RandomGates": "devices.device",
    "Solution": "circuit.solution",
    "StoreError": "errors",
    "Trace": "learning.trace",
    "bipartite": "circuit.topologies",
    "lattice": "circuit.topologies",
    "layered": "circuit.topologies",
    "load": "store",
    "random_network": "circuit.topologies",
    "resume": "learning.resume",
    "save": "store",
    "solve": "circuit.solution",
    "train": "learning.training",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"clln.{_MODULES[name]}")
    if name in _NAMES:
        return getattr(importlib.import_module(f"clln.{_NAMES[name]}"), name)
    raise AttributeError(f"module 'clln' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_MODULES, *_NAMES])
