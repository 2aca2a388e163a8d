"""Looking inside a network: its outputs, power, gradients, and the health of each edge."""

from clln.analysis.edges import alignment, at_rail, signal_to_bias
from clln.analysis.electrical import effective_conductance, inference_energy, predict, states
from clln.analysis.sensitivity import gradient, hessian, loss, spectrum
from clln.learning.stored import mismatch_of

__all__ = [
    "alignment",
    "at_rail",
    "effective_conductance",
    "gradient",
    "hessian",
    "inference_energy",
    "loss",
    "mismatch_of",
    "predict",
    "signal_to_bias",
    "spectrum",
    "states",
]
