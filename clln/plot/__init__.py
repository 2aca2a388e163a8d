"""Figures. Each function draws on the axes that it is given, and leaves global styles alone.

Where a plot shows one run, it is the first, unless you select another from the result.
"""

from clln.plot.circuit import decision_map, network
from clln.plot.explorer import animation, edge_view, explore
from clln.plot.ladder import ladder, ladder_figure
from clln.plot.tolerance import tolerance, tolerance_figure, yields
from clln.plot.training import (
    edge_rates,
    gate_traces,
    learning_curves,
    limit_cycle,
    training_figure,
)

__all__ = [
    "animation",
    "decision_map",
    "edge_rates",
    "edge_view",
    "explore",
    "gate_traces",
    "ladder",
    "ladder_figure",
    "learning_curves",
    "limit_cycle",
    "network",
    "tolerance",
    "tolerance_figure",
    "training_figure",
    "yields",
]
