"""A network as a netlist that plain ngspice runs."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from clln import __version__
from clln.circuit import laws
from clln.circuit.network import Network
from clln.circuit.solution import learning_gates
from clln.circuit.wiring import LEAK, check_terminals
from clln.errors import InputError
from clln.spec import FloatArray, finite_array
from clln.spice.ngspice import TIME_LIMIT, simulate

_THERMAL_VOLTAGE = 1.38064852e-23 * 300.15 / 1.6021766208e-19  # with ngspice's constants
_LONGEST_NAME = 40
_EKV_KNEE = "max(z,0)+ln(1+exp(-abs(z)))"
_SOFT_KNEE = "max(z-1,0)+max(min(z+15,16)/16,0)**16"
# A node behind cut-off edges hangs on the leak alone, so gmin must be far below it.
OPTIONS = ".options reltol=1e-7 vntol=1e-10 abstol=1e-15 gmin=1e-20 pivtol=1e-22 temp=27 tnom=27"


def node_names(nodes: Sequence[Hashable], prefix: str = "n") -> list[str]:
    """`n_NAME` where SPICE can spell the name and tell it from the others, else `nINDEX_NAME`."""
    lower = [str(node).lower() for node in nodes]
    safe = [re.sub(r"[^a-z0-9_]+", "_", name[:_LONGEST_NAME]) for name in lower]
    uses = Counter(lower)
    return [
        f"{prefix}_{name}" if name == given and uses[given] == 1 else f"{prefix}{index}_{name}"
        for index, (given, name) in enumerate(zip(lower, safe, strict=True))
    ]


def export(
    network: Network,
    gates: ArrayLike,
    sources: Mapping[Hashable, float],
    mismatch: ArrayLike | None = None,
) -> str:
    """The circuit that `clln.solve` solves with the same arguments, as text."""
    if not isinstance(sources, Mapping):
        raise InputError("sources must map nodes to volts, such as {0: 0.4, 5: 0.0}.")
    driven = [network.index(node) for node in sources]
    check_terminals(network, driven, ())
    volts, gate_volts = finite_array("sources", [*sources.values()]), learning_gates(network, gates)
    if volts.ndim != 1 or gate_volts.ndim != 1:
        raise InputError("A netlist holds one case. Give one voltage for each gate and source.")
    names = node_names(network.nodes)
    lines = [
        f"A learning network of {len(network.edges)} edges, from clln {__version__}",
        "* Run it with `ngspice -b FILE`. Edges are numbered as in the network.",
        OPTIONS,
        *model_lines(network),
        "\n* Nodes. Node NAME is n_NAME, unless it is listed here.",
        *(
            f"* {name} is {json.dumps(str(node)[:200])}"
            for name, node in zip(names, network.nodes, strict=True)
            if name != f"n_{node}"
        ),
        "\n* Sources",
    ]
    for node, value in zip(driven, volts.tolist(), strict=True):
        name, ohms = names[node], network.source_resistance.get(node)
        lines.append(f"V{name} {'supply_' * bool(ohms)}{name} 0 {value!r}")
        if ohms:
            lines.append(f"R{name} supply_{name} {name} {ohms!r}")
    lines.append("\n* Gates")
    lines += (
        f"Vg{edge} g{edge} 0 {value!r}"
        for edge, value in zip(network.learners.tolist(), gate_volts.tolist(), strict=True)
    )
    lines += ["\n* Edges, each with its leak", *edge_lines(network, names, mismatch)]
    return "\n".join([*lines, "\n.op", ".end\n"])


def operating_point(
    network: Network,
    gates: ArrayLike,
    sources: Mapping[Hashable, float],
    mismatch: ArrayLike | None = None,
    time_limit: float = TIME_LIMIT,
) -> FloatArray:
    """Each node's voltage according to ngspice."""
    vectors = simulate(export(network, gates, sources, mismatch), time_limit)
    return np.array([vectors[f"v({name})"][0] for name in node_names(network.nodes)])


def model_lines(network: Network) -> Iterator[str]:
    """What all copies of the network share."""
    law = network.law
    if isinstance(law, laws.Mosfet):
        yield (
            f".model edge nmos level=1 vto={law.threshold!r} kp={law.strength!r} is=0\n"
            f"+ gamma={law.body_effect!r} phi={law.surface_potential!r} lambda={law.modulation!r}"
        )
        if law.bulk:
            yield f"Vbulk bulk 0 {law.bulk!r}"
    elif isinstance(law, laws.Linear):
        current = f"{law.strength!r}*max(vg-({law.threshold!r}),0)*(va-vb)"
        yield f".func channel(vg,va,vb) {{{current}}}"
    elif isinstance(law, laws.Ekv | laws.Soft):
        width, factor = 2 * law.softness, law.slope_factor
        drive = f"(vg-({law.threshold!r})-{factor!r}*vx)/{width!r}"
        scale = law.strength / (2 * factor) * width**2
        yield f".func knee(z) {{{_EKV_KNEE if isinstance(law, laws.Ekv) else _SOFT_KNEE}}}"
        yield f".func over(vg,vx) {{knee({drive})}}"
        yield f".func channel(vg,va,vb) {{{scale!r}*(over(vg,vb)**2-over(vg,va)**2)}}"
    else:
        raise InputError(
            f"A {type(law).__name__} law has no SPICE form. Export a linear, mosfet, ekv or soft "
            "network."
        )


def edge_lines(
    network: Network, names: Sequence[str], mismatch: ArrayLike | None = None, copy: str = ""
) -> Iterator[str]:
    """One copy of the edges. The gate of edge 7 is the node `g7`."""
    shape = (len(network.learners), 2)
    errors = np.broadcast_to([0.0, 1.0], shape) if mismatch is None else mismatch
    errors = finite_array("mismatch", errors)
    if errors.shape != shape or (errors[:, 1] < 0).any():
        raise InputError(f"mismatch must have shape {shape}, with factors from 0 up.")
    by_edge = dict(zip(network.learners.tolist(), errors.tolist(), strict=True))
    for edge, (first, second) in enumerate(network.edges.tolist()):
        name, a, b, part = f"{edge}{copy}", names[first], names[second], network.fixed.get(edge)
        if isinstance(part, laws.Resistor):
            yield f"R{name} {a} {b} {part.resistance!r}"
        elif isinstance(part, laws.Diode):
            ideality = part.ideality * part.thermal_voltage / _THERMAL_VOLTAGE
            yield f".model diode{name} d is={part.saturation_current!r} n={ideality!r}"
            yield f"D{name} {a} {b} diode{name}"
        else:
            (shift, factor), gate = by_edge[edge], f"g{edge}"
            if shift:
                yield f"Vthreshold{name} {gate} shifted{name} {shift!r}"
                gate = f"shifted{name}"
            if not factor:
                yield f"* Edge {edge} is dead."
            elif isinstance(network.law, laws.Mosfet):
                bulk = "bulk" if network.law.bulk else "0"  # one more shared node slows ngspice
                yield f"M{name} {a} {gate} {b} {bulk} edge w={100 * factor!r}u l=100u"
            else:
                yield f"B{name} {a} {b} i={factor!r}*channel(v({gate}),v({a}),v({b}))"
        yield f"Rleak{name} {a} {b} {1 / LEAK:g}"
