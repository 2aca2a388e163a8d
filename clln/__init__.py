"""Simulate contrastive local learning networks, their component errors, and SDIL."""

from typing import TYPE_CHECKING

from clln.lazy import exports

__version__ = "0.2.0"

if TYPE_CHECKING:
    from clln import analysis as analysis
    from clln import board as board
    from clln import ladder as ladder
    from clln import plot as plot
    from clln import spice as spice
    from clln import tasks as tasks
    from clln.analysis.electrical import solve as solve
    from clln.circuit import laws as laws
    from clln.circuit.network import Network as Network
    from clln.circuit.solution import Solution as Solution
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

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "analysis.electrical": "solve",
        "circuit.network": "Network",
        "circuit.solution": "Solution",
        "circuit.topologies": "bipartite lattice layered random_network",
        "devices.device": "Device RandomGates",
        "errors": "CllnError ConvergenceError InputError StoreError",
        "learning.experiment": "Experiment",
        "learning.resume": "resume",
        "learning.trace": "Trace",
        "learning.training": "train",
        "store": "load save",
    },
    "analysis board circuit.laws ladder learning.clamps learning.corrections plot spice tasks",
)
