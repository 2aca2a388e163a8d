"""The engine's operating points against ngspice's."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from clln import seeds
from clln.circuit import laws
from clln.circuit.solution import solve
from clln.circuit.topologies import lattice
from clln.devices.device import Device
from clln.devices.draws import draw_parts
from clln.spice.netlist import operating_point
from clln.spice.ngspice import TIME_LIMIT
from clln.tasks.published import ring

SIZES = (4, 8, 12, 16, 24, 32)
LAWS = {
    "linear": laws.Linear(),
    "mosfet": laws.Mosfet(),
    "body effect": laws.Mosfet(body_effect=0.5, surface_potential=0.7, modulation=0.03, bulk=-0.5),
}
_MISMATCH = Device(threshold_spread=20e-3, strength_spread=0.05, dead_fraction=0.01)
_DRIVE = 5  # times the ring's inputs, and gates from below threshold, to reach every region
_GATES = (0.5, 4.0)


@dataclass(frozen=True)
class Comparison:
    law: str
    edges: int
    cut_off: int
    saturated: int
    difference: float  # V, at the worst node


def compare(law: str, size: int, seed: int = 0, time_limit: float = TIME_LIMIT) -> Comparison:
    network, task = lattice(size, LAWS[law]), ring(0.46, 0)
    edges = len(network.edges)
    gates = seeds.generator(seed, "operating point").uniform(*_GATES, edges)
    driven = task.terminals(network)[0]
    sources: dict[Hashable, float] = dict(zip(driven, _DRIVE * task.inputs[1], strict=True))
    drawn = draw_parts(_MISMATCH, [(seed, task.name, 0)], edges).mismatch
    assert drawn is not None
    mismatch = drawn[0, 0]
    ours = solve(network, gates, sources, mismatch).voltages
    theirs = operating_point(network, gates, sources, mismatch, time_limit)
    # A channel is pinched off at the end where no current could enter it.
    ends = np.sort(ours[network.edges], axis=1).T
    low, high = network.law.response(gates - mismatch[:, 0], ends, ends)[1] == 0
    difference = float(abs(ours - theirs).max())
    return Comparison(law, edges, int(low.sum()), int((high & ~low).sum()), difference)
