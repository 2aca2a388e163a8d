"""A small twin network that learns inside an ngspice transient, and the engine on the same draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clln.circuit import laws
from clln.circuit.network import Network
from clln.devices.device import Device
from clln.devices.draws import Identity, draw_parts
from clln.engine.parts import Parts
from clln.learning.clamps import Standard
from clln.learning.corrections import Sampler
from clln.learning.trace import Trace
from clln.learning.training import train
from clln.spec import FloatArray
from clln.spice import bench
from clln.spice.design import Design
from clln.spice.extraction import extract
from clln.spice.netlist import edge_lines, model_lines, node_names
from clln.spice.ngspice import TIME_LIMIT
from clln.tasks.task import Task

NETWORK = Network(
    nodes=("first", "second", "low", "hidden", "output"),
    edges=np.array([(0, 4), (1, 3), (3, 4), (4, 2)]),
    law=laws.Mosfet(),
)
TASK = Task(
    name="closed loop",
    sources=("first", "second", "low"),
    outputs=("output",),
    inputs=np.array([[0.45, 0.05, 0.0], [0.1, 0.45, 0.0], [0.35, 0.35, 0.0]]),
    labels=np.array([[0.26], [0.1], [0.24]]),
    goal="regression",
    margin=0.01,
)
START = 2.33  # V
EPOCHS = 12
# A fifth of the board's gate capacitor, so that a short transient moves the gates well.
_SPEED_UP = 5
_RESISTANCE, _CAPACITANCE = 1e3, 2.2e-6 / _SPEED_UP
_PULSE = bench.WINDOW[1] - bench.WINDOW[0]


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Gate voltages as (epoch, edge), from the start on."""

    ngspice: FloatArray
    engine: FloatArray

    @property
    def disagreement(self) -> float:
        """The worst over edges, as a share of how far that edge's gate moves."""
        apart = abs(self.ngspice - self.engine).max(axis=0)
        return float((apart / abs(self.engine - START).max(axis=0)).max())


class _EachMeasured(Sampler):
    """Every edge has the parameters of its own circuit, in place of a random draw."""

    each: tuple[Sampler, ...]

    def draw_memory(self, runs: Sequence[Identity], edges: int) -> FloatArray:
        return np.concatenate([sampler.draw_memory(runs, 1) for sampler in self.each], axis=1)


def _device() -> Device:
    nominal = Device.load("nominal")
    return nominal.replace(
        gamma=_SPEED_UP * nominal.gamma,
        output_offset_spread=_SPEED_UP * nominal.output_offset_spread,
        threshold_spread=10e-3,
        strength_spread=0.01,
    )


def learn(
    design: Design | None = None,
    *,
    epochs: int = EPOCHS,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
) -> Trajectories:
    """Learn with a design's sampler on every edge, or with no correction."""
    device, edges = _device(), len(NETWORK.edges)
    parts = draw_parts(device, [(seed, TASK.name, 0)], edges)
    correction, samplers = None, []
    if design:
        samplers = (design.population(seed) * edges)[:edges]
        quiet = {"noise": 0, "temperature": 0, "integrator_time": _RESISTANCE * _CAPACITANCE}
        measured = [extract(design, each, time_limit=time_limit).sampler for each in samplers]
        correction = _EachMeasured(each=tuple(each.replace(**quiet) for each in measured))

    updates = np.ones(epochs * len(TASK.inputs), dtype=bool)
    cycles = bench.Waveform(0.0 * updates, 1.0 * updates, fresh=updates)
    circuit = bench.new_circuit("A twin network that learns")
    _add_twins(circuit, parts, cycles, epochs)
    if design:
        circuit.raw_spice += design.library
        bench.add_clocks(circuit, cycles.sampling)
    for edge in range(edges):
        signal, gain = _add_multiplier(circuit, device, parts, edge), 1.0
        if design:
            bench.add_sampler(circuit, f"sampler{edge}", (signal, f"out{edge}"), samplers[edge])
            signal, gain = f"out{edge}", design.gain
        current = f"v(window)*v({signal})/{gain * _RESISTANCE}"
        circuit.B(f"charge{edge}", circuit.gnd, f"g{edge}", current_expression=current)
        circuit.C(f"gate{edge}", f"g{edge}", circuit.gnd, _CAPACITANCE)
        circuit.raw_spice += f".ic v(g{edge})={START}\n"
    gates = [f"g{edge}" for edge in range(edges)]
    vectors = bench.transient(circuit, len(cycles.sampling), gates, time_limit)
    ends = np.linspace(0, vectors["time"][-1], epochs + 1)
    simulated = [np.interp(ends, vectors["time"], vectors[f"v({gate})"]) for gate in gates]

    engine = train(
        NETWORK,
        TASK,
        device=device,
        correction=correction,
        epochs=epochs,
        pulse=_PULSE,
        seed=seed,
        gates=START,
        trace=Trace(at=tuple(range(epochs + 1)), keep=("gates",)),
    )
    return Trajectories(np.transpose(simulated), engine["trace_gates"].values[0, 0])


def _add_twins(circuit: Any, parts: Parts, cycles: bench.Waveform, epochs: int) -> None:
    """Both copies, their inputs, the clamp, and the window in which the gates integrate."""
    assert parts.mismatch is not None
    lines = list(model_lines(NETWORK))
    for copy, mismatch in zip(("free", "clamped"), parts.mismatch[0], strict=True):
        names = node_names(NETWORK.nodes, copy)
        lines += edge_lines(NETWORK, names, mismatch, copy)
        for name, volts in zip(names, TASK.inputs.T, strict=False):
            bench.add_steps(circuit, name, np.tile(volts, epochs).repeat(2))
    circuit.raw_spice += "\n".join([*lines, ""])
    bench.add_steps(circuit, "label", np.tile(TASK.labels[:, 0], epochs).repeat(2))
    bench.add_steps(circuit, "teach", cycles.by_phase(cycles.neutral, cycles.reading))
    nudged = f"v(free_output)+v(teach)*{Standard().eta}*(v(label)-v(free_output))"
    circuit.B("clamp", "clamped_output", circuit.gnd, voltage_expression=nudged)
    opens, closes = bench.WINDOW
    corners = cycles.starts[:, None] + [opens, opens + bench.EDGE, closes, closes + bench.EDGE]
    bench.add_source(circuit, "window", [0, *corners.ravel()], [0, *[0, 1, 1, 0] * len(corners)])


def _add_multiplier(circuit: Any, device: Device, parts: Parts, edge: int) -> str:
    """Returns its output node."""
    a, b = (NETWORK.nodes[node] for node in NETWORK.edges[edge])
    volts = _RESISTANCE * _CAPACITANCE  # for 1 V/s
    free = f"({parts.gain_free[0, edge]}*(v(free_{a},free_{b})+({parts.input_offset[0, edge]})))"
    clamped = f"({parts.gain_clamped[0, edge]}*v(clamped_{a},clamped_{b}))"
    product = f"{device.gamma * volts}*({free}*{free}-{clamped}*{clamped})"
    reading = f"{product}+({parts.output_offset[0, edge] * volts})"
    circuit.B(f"multiply{edge}", f"reading{edge}", circuit.gnd, voltage_expression=reading)
    return f"reading{edge}"
