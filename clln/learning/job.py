"""One training call, checked and laid out as groups of runs for the engine."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clln.circuit.network import Network
from clln.circuit.solution import learning_gates
from clln.devices.device import RandomGates
from clln.devices.draws import Identity, normals
from clln.devices.mount import Changes, mount
from clln.engine.course import Samples
from clln.engine.group import Group
from clln.engine.lanes import LANES
from clln.errors import InputError
from clln.learning.clamps import Pull
from clln.learning.course import make_course
from clln.learning.settings import Settings
from clln.spec import FloatArray, IntArray
from clln.tasks.task import Task

MOST_VALUES = 2**28  # in one result: 2 GiB


@dataclasses.dataclass(frozen=True)
class Origin:
    """Which draws a job makes, and what they have been through."""

    draws: Sequence[int]
    names: Sequence[str] = ()  # that seed the draws, where they are not the tasks' own
    epochs: int = 0
    state: Mapping[str, FloatArray] = dataclasses.field(default_factory=dict)  # by run


class Job:
    def __init__(
        self,
        network: Network,
        tasks: Task | Sequence[Task],
        settings: Settings,
        gates: ArrayLike | RandomGates | None = None,
        origin: Origin | None = None,
    ) -> None:
        if not isinstance(network, Network):
            raise InputError(
                f"network is a {type(network).__name__}. Use clln.lattice or "
                "clln.Network.from_networkx."
            )
        if not len(network.learners):
            raise InputError("Every edge is a fixed part. Add at least one that learns.")
        self.settings, self.tasks = settings, panel(tasks)
        self.origin = origin or Origin(range(settings.draws))
        self.names = self.origin.names or [task.name for task in self.tasks]
        self.runs = len(self.tasks) * settings.draws
        self.groups = -(-self.runs // LANES)
        sources, outputs = self.tasks[0].terminals(network)
        feedback = not isinstance(settings.clamp, Pull) or settings.clamp.feedback
        self.mount = mount(settings.device, network, sources, outputs, feedback)
        self.network, self.wiring = self.mount.network, self.mount.wire(training=True)
        calibrated = "memory" in self.origin.state
        self.course = make_course(
            self.mount, self.wiring, self.tasks[0], settings, self.origin.epochs, calibrated
        )
        self._check_size()
        self.start = self._start(RandomGates() if gates is None else gates)
        inputs = [volts for task in self.tasks for volts in _voltage_range(task, outputs)]
        rails = settings.device.lowest_gate, settings.device.highest_gate
        self.network.law.check_range(rails, (min(inputs), max(inputs)))

    @property
    def effort(self) -> float:
        """Of one group."""
        return effort_of(len(self.network.edges), len(self.course.steps))

    def group(self, number: int, changes: Changes | None = None) -> Group:
        settings, edges = self.settings, self.course.learners
        runs = np.arange(number * LANES, min((number + 1) * LANES, self.runs))
        rows, columns = np.divmod(runs, settings.draws)
        tasks = [self.tasks[row] for row in rows]
        identities = [
            (settings.seed, self.names[row], self.origin.draws[column])
            for row, column in zip(rows, columns, strict=True)
        ]
        if isinstance(self.start, RandomGates):
            gates = self.start.mean + self.start.spread * normals(identities, "gates", edges)
            gates = gates.clip(settings.device.lowest_gate, settings.device.highest_gate)
        else:
            gates = self.start[rows, columns]
        earlier = {name: values[runs] for name, values in self.origin.state.items()}
        parts = self.mount.draw(identities, changes)
        parts = dataclasses.replace(
            parts,
            mismatch=self.mount.engine_mismatch(self.wiring, parts),
            wander=earlier.get("wander", parts.wander),
            stage_memory=self._memory(identities, earlier),
        )
        samples = Samples(
            inputs=np.array([task.inputs for task in tasks]) + self.mount.source_offset,
            labels=np.array([task.labels for task in tasks]),
            margin=np.array([task.margin for task in tasks]),
        )
        return Group(self.course, self.wiring.engine_gates(gates), parts, samples, earlier)

    def _memory(
        self, identities: list[Identity], earlier: Mapping[str, FloatArray]
    ) -> Sequence[FloatArray | None]:
        if "memory" in earlier:
            sizes = [stage.rule.memory for stage in self.course.stages]
            return np.split(earlier["memory"], np.cumsum(sizes, dtype=int), axis=-1)[:-1]
        chain = [item for item in self.settings.correction if item.stage()]
        return [item.draw_memory(identities, self.course.learners) for item in chain]

    def _check_size(self) -> None:
        course, edges, nodes = self.course, len(self.network.edges), len(self.network.nodes)
        each = edges * (1 + sum(stage.rule.memory for stage in course.stages))
        each += self.tasks[0].labels.size + 2 * len(course.record_at)
        for watch in course.watches:
            each += len(watch.steps) * (edges * (1 + 3 * watch.rates) + len(watch.samples) * nodes)
        if self.runs * each > MOST_VALUES:
            less = "a smaller trace, or " if self.settings.trace else ""
            raise InputError(
                f"{self.runs:,} runs would return {self.runs * each:,} values. The limit is "
                f"{MOST_VALUES:,}. Ask for {less}fewer draws or tasks at a time."
            )

    def _start(self, gates: ArrayLike | RandomGates) -> FloatArray | RandomGates:
        low, high = self.settings.device.lowest_gate, self.settings.device.highest_gate
        values = learning_gates(
            self.network, gates.mean if isinstance(gates, RandomGates) else gates
        )
        if len(outside := values[(values < low) | (values > high)]):
            raise InputError(
                f"gates holds {outside[0]} V, outside the rails of {low} to {high} V. "
                "Change the gates, or the device's lowest_gate and highest_gate."
            )
        if isinstance(gates, RandomGates):
            return gates
        runs, edges = (len(self.tasks), self.settings.draws), len(self.network.edges)
        # With several tasks, the rows of a table could be either tasks or draws.
        if values.ndim != 2 or len(values) == 1 or len(self.tasks) == 1:
            with contextlib.suppress(ValueError):
                return np.broadcast_to(values, (*runs, values.shape[-1]))
        raise InputError(
            f"gates has shape {np.shape(gates)}. Give {(edges,)}, or {(*runs, edges)} for "
            "(task, draw, edge); an axis of length 1 repeats."
        )


def _voltage_range(task: Task, outputs: IntArray) -> tuple[float, float]:
    """Of the inputs, and of the outputs once they are clamped to a regression's labels."""
    volts = [task.inputs.ravel()]
    if task.goal == "regression":
        single, middle = outputs[:, 1] < 0, (task.inputs.min() + task.inputs.max()) / 2
        halves = task.labels[:, ~single].ravel() / 2
        volts += [task.labels[:, single].ravel(), middle + halves, middle - halves]
    return np.concatenate(volts).min(), np.concatenate(volts).max()


def effort_of(edges: int, steps: int) -> float:
    """In arbitrary units, for sharing out work and estimating the time left."""
    return (steps + 100) * edges**1.3


def panel(tasks: Task | Sequence[Task]) -> list[Task]:
    """Tasks that can share lanes."""
    found: list[Any] = list(tasks) if isinstance(tasks, list | tuple) else [tasks]
    if not found or not all(isinstance(task, Task) for task in found):
        raise InputError(
            "tasks must be a task, such as clln.tasks.ring(0.46, 0), or a list of them."
        )
    name, count = Counter(task.name for task in found).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} tasks are named {name}. Give each its own name, or use draws.")

    def form(task: Task) -> object:
        samples = task.inputs.shape, task.test_samples, task.phases, task.period
        return task.sources, task.outputs, task.goal, samples

    for task in found:
        if form(task) != form(found[0]):
            raise InputError(
                f"Tasks {found[0].name} and {task.name} differ in their terminals, goal, period or "
                "number of samples. Train them in separate calls."
            )
    return found
