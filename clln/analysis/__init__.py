"""Looking inside a network: its outputs, power, gradients, and the health of each edge."""

from typing import TYPE_CHECKING

from clln.lazy import exports

if TYPE_CHECKING:
    from clln.analysis.edges import alignment as alignment
    from clln.analysis.edges import at_rail as at_rail
    from clln.analysis.edges import signal_to_bias as signal_to_bias
    from clln.analysis.electrical import effective_conductance as effective_conductance
    from clln.analysis.electrical import inference_energy as inference_energy
    from clln.analysis.electrical import predict as predict
    from clln.analysis.electrical import states as states
    from clln.analysis.parts import mismatch_of as mismatch_of
    from clln.analysis.sensitivity import gradient as gradient
    from clln.analysis.sensitivity import hessian as hessian
    from clln.analysis.sensitivity import loss as loss
    from clln.analysis.sensitivity import spectrum as spectrum

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "edges": "alignment at_rail signal_to_bias",
        "electrical": "effective_conductance inference_energy predict states",
        "parts": "mismatch_of",
        "sensitivity": "gradient hessian loss spectrum",
    },
)
