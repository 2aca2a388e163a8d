"""ngspice as a witness: netlists of networks, and samplers at the level of transistors."""

from clln.spice.bench import Waveform, respond
from clln.spice.design import Design
from clln.spice.extraction import extract, predict
from clln.spice.measurements import random_waveform
from clln.spice.netlist import export, node_names, operating_point
from clln.spice.ngspice import SpiceError, simulate
from clln.spice.verification import verify

__all__ = [
    "Design",
    "SpiceError",
    "Waveform",
    "export",
    "extract",
    "node_names",
    "operating_point",
    "predict",
    "random_waveform",
    "respond",
    "simulate",
    "verify",
]
