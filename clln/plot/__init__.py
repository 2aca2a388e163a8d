"""Figures. Each function draws on the axes that it is given, and leaves global styles alone.

Where a plot shows one run, it is the first, unless you select another from the result.
"""

from typing import TYPE_CHECKING

from clln.lazy import exports

if TYPE_CHECKING:
    from clln.plot.circuit import decision_map as decision_map
    from clln.plot.circuit import network as network
    from clln.plot.explorer import animation as animation
    from clln.plot.explorer import edge_view as edge_view
    from clln.plot.explorer import explore as explore
    from clln.plot.limits import tolerance as tolerance
    from clln.plot.limits import tolerance_figure as tolerance_figure
    from clln.plot.limits import yields as yields
    from clln.plot.scaling import ladder as ladder
    from clln.plot.scaling import ladder_figure as ladder_figure
    from clln.plot.training import edge_rates as edge_rates
    from clln.plot.training import gate_traces as gate_traces
    from clln.plot.training import learning_curves as learning_curves
    from clln.plot.training import limit_cycle as limit_cycle
    from clln.plot.training import training_figure as training_figure

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "circuit": "decision_map network",
        "explorer": "animation edge_view explore",
        "limits": "tolerance tolerance_figure yields",
        "scaling": "ladder ladder_figure",
        "training": "edge_rates gate_traces learning_curves limit_cycle training_figure",
    },
)
