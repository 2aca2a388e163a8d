"""One run's circuit, from what `clln spice export` is told."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from clln import store
from clln.circuit.elements import Resistor
from clln.circuit.network import Network
from clln.circuit.topologies import lattice
from clln.circuit.wiring import JUMPER
from clln.devices import device as devices
from clln.devices.mount import mount
from clln.errors import InputError, listed
from clln.learning.experiment import Experiment
from clln.learning.stored import as_runs, check_network, seeded_by
from clln.spec import FloatArray
from clln.spice.netlist import export
from clln.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Run:
    network: Network
    task: Task | None
    name: str  # with the seed and the draw, it fixes the parts
    gates: FloatArray | float = 0.0
    device: devices.Device = field(default_factory=devices.Device)
    seed: int = 0
    draw: int = 0

    @classmethod
    def of(cls, task: str | None, network: str | None, law: str | None) -> Self:
        """`network` and `law` replace the task's own."""
        experiment = None if task is None else Experiment.load(task)
        if network is not None:
            chosen = lattice(int(network)) if network.isdecimal() else Network.load(network)
        elif experiment is None:
            raise InputError("Give a TASK, or --network with a --source for each driven node.")
        else:
            chosen = experiment.network
        if experiment is None:
            return cls(chosen.replace(law=law or chosen.law), None, "")
        chosen = chosen.replace(law=law or experiment.network.law)
        parts = {name: experiment.training[name] for name in ("device", "seed")}
        return cls(chosen, experiment.task, experiment.task.name, **parts)

    def with_gates(self, gates: str, draw: int) -> Self:
        """One voltage, or a stored result, which also brings its device and seed."""
        try:
            return replace(self, gates=float(gates), draw=draw)
        except ValueError:
            result = as_runs(store.load(gates))
        check_network(result, self.network)
        names, draws = result["task"].values.tolist(), result["draw"].values.tolist()
        if len(names) > 1 and self.name not in names:
            raise InputError(f"{gates} holds the tasks {listed(names)}. Give one of them as TASK.")
        if draw not in draws:
            raise InputError(f"{gates} has no draw {draw}. Its draws are {listed(draws)}.")
        row, stored = (
            names.index(self.name) if len(names) > 1 else 0,
            store.configuration_of(result),
        )
        if result["failed"].values[row, draws.index(draw)]:
            raise InputError(f"Draw {draw} of {gates} did not converge. Choose another --draw.")
        return replace(
            self,
            name=seeded_by(result)[row],
            gates=result["gates"].values[row, draws.index(draw)],
            device=devices.resolve(stored["device"]),
            seed=stored["seed"],
            draw=draw,
        )

    def with_device(self, device: str | None, seed: int | None) -> Self:
        chosen = devices.resolve(device or self.device)
        return replace(self, device=chosen, seed=self.seed if seed is None else seed)

    def netlist(self, sample: int, settings: Sequence[str]) -> str:
        """Of the free copy, under a sample's inputs and then each `NODE=VOLTS`."""
        network, volts = self.network, self._sources(sample, settings)
        outputs = self.task.terminals(network)[1] if self.task else np.zeros((0, 2), dtype=int)
        mounted = mount(self.device, network, list(volts), outputs)
        mismatch = mounted.draw([(self.seed, self.name, self.draw)]).mismatch
        network, gates = mounted.network, self.gates
        for first, second in mounted.jumpers:
            ends = network.nodes[first], network.nodes[second]
            network = network.with_edge(*ends, Resistor(resistance=JUMPER))
        gates = np.pad(gates, (0, len(mounted.jumpers))) if np.ndim(gates) else gates
        given = np.add([*volts.values()], mounted.source_offset).tolist()
        sources = {network.nodes[node]: value for node, value in zip(volts, given, strict=True)}
        return export(network, gates, sources, None if mismatch is None else mismatch[0, 0])

    def _sources(self, sample: int, settings: Sequence[str]) -> dict[int, float]:
        volts: dict[int, float] = {}
        if self.task is not None:
            if sample >= (count := len(self.task.inputs)):
                raise InputError(f"There is no sample {sample}. Give one from 0 to {count - 1}.")
            nodes = self.task.terminals(self.network)[0]
            volts.update(zip(nodes, self.task.inputs[sample].tolist(), strict=True))
        for setting in settings:
            node, _, text = setting.rpartition("=")
            try:
                value = float(text if node else "")
            except ValueError:
                raise InputError(
                    f"--source {setting!r} is not valid. Write NODE=VOLTS, as in 5=0.4."
                ) from None
            volts[self.network.index(node.strip())] = value
        return volts
