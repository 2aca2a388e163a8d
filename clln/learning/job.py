"""One training call, checked and laid out as groups of runs for the engine."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clln import seeds
from clln.circuit.network import Network
from clln.circuit.solution import gate_array
from clln.devices.device import RandomGates
from clln.devices.draws import draw_parts, electronics, normals
from clln.engine import instruction
from clln.engine.group import Course, Group
from clln.engine.lanes import LANES
from clln.errors import InputError
from clln.learning.clamps import Overclamp, Standard
from clln.learning.corrections import Noise
from clln.learning.settings import Settings
from clln.spec import FloatArray, IntArray
from clln.tasks.task import Task

CURVE_POINTS = 100  # evenly spaced, and up to as many again on a log scale
MOST_VALUES = 2**28  # in one result: 2 GiB
_GOALS = {
    "regression": instruction.REGRESSION,
    "signs": instruction.SIGNS,
    "classes": instruction.CLASSES,
}


class Job:
    def __init__(
        self,
        network: Network,
        tasks: Task | Sequence[Task],
        settings: Settings,
        gates: ArrayLike | RandomGates | None = None,
        first_draw: int = 0,
    ) -> None:
        if not isinstance(network, Network):
            raise InputError(
                f"network is a {type(network).__name__}. Use clln.lattice or "
                "clln.Network.from_networkx."
            )
        self.network, self.settings = network, settings
        self.draws = range(first_draw, first_draw + settings.draws)
        self.tasks = _panel(tasks)
        self.runs = len(self.tasks) * settings.draws
        self.groups = -(-self.runs // LANES)
        self.course = self._course()
        each = len(network.edges) + self.tasks[0].labels.size + 2 * len(self.course.record_at)
        if self.runs * each > MOST_VALUES:
            raise InputError(
                f"{self.runs:,} runs would return {self.runs * each:,} values. The limit is "
                f"{MOST_VALUES:,}. Ask for fewer draws or tasks at a time."
            )
        self.start = self._start(RandomGates() if gates is None else gates)

    @property
    def effort(self) -> float:
        """Of one group, in arbitrary units, for estimates of the time left."""
        return (self.course.steps + 100) * len(self.network.edges) ** 1.2

    def group(self, number: int) -> Group:
        settings, edges = self.settings, len(self.network.edges)
        runs = np.arange(number * LANES, min((number + 1) * LANES, self.runs))
        task_numbers, draws = np.divmod(runs, settings.draws)
        tasks = [self.tasks[task] for task in task_numbers]
        identities = [
            (settings.seed, task.name, self.draws[draw])
            for task, draw in zip(tasks, draws, strict=True)
        ]
        if isinstance(self.start, RandomGates):
            gates = self.start.mean + self.start.spread * normals(identities, "gates", edges)
            gates = gates.clip(settings.device.lowest_gate, settings.device.highest_gate)
        else:
            gates = self.start[task_numbers, draws]
        memory = [
            item.draw_memory(identities, edges) for item in settings.correction if item.stage()
        ]
        return Group(
            self.course,
            gates,
            draw_parts(settings.device, identities, edges, memory),
            inputs=np.array([task.inputs for task in tasks]),
            labels=np.array([task.labels for task in tasks]),
            margin=np.array([task.margin for task in tasks]),
        )

    def _course(self) -> Course:
        settings, task = self.settings, self.tasks[0]
        sources, outputs = task.terminals(self.network)
        order = np.arange(len(task.inputs))
        return Course(
            circuit=self.network.circuit(sources, outputs[outputs >= 0].tolist(), True),
            learners=len(self.network.edges),
            outputs=outputs,
            electronics=electronics(settings.device),
            stages=[stage for item in settings.correction if (stage := item.stage())],
            scrambled=Noise() in settings.correction,
            teacher=_teacher(settings, task),
            symmetric=settings.clamp.symmetric,
            order=order,
            closes_batch=(order == order[-1]) | (settings.update == "sample"),
            shuffle_from=None,
            shuffle_key=seeds.key(settings.seed, "shuffle"),
            epochs=settings.epochs,
            record_at=_recorded_epochs(settings.epochs),
        )

    def _start(self, gates: ArrayLike | RandomGates) -> FloatArray | RandomGates:
        low, high = self.settings.device.lowest_gate, self.settings.device.highest_gate
        is_random = isinstance(gates, RandomGates)
        values = gate_array(self.network, gates.mean if isinstance(gates, RandomGates) else gates)
        if len(outside := values[(values < low) | (values > high)]):
            raise InputError(
                f"gates holds {outside[0]} V, outside the rails of {low} to {high} V. "
                "Change the gates, or the device's lowest_gate and highest_gate."
            )
        shape = (len(self.tasks), self.settings.draws, len(self.network.edges))
        try:
            return gates if is_random else np.broadcast_to(values, shape)  # type: ignore[return-value]
        except ValueError:
            raise InputError(
                f"gates has shape {values.shape}. Give {shape[-1:]}, or {shape} for "
                "(task, draw, edge)."
            ) from None


def _panel(tasks: Task | Sequence[Task]) -> list[Task]:
    panel: list[Any] = list(tasks) if isinstance(tasks, list | tuple) else [tasks]
    if not panel or not all(isinstance(task, Task) for task in panel):
        raise InputError(
            "tasks must be a task, such as clln.tasks.ring(0.46, 0), or a list of them."
        )
    name, count = Counter(task.name for task in panel).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} tasks are named {name}. Give each its own name, or use draws.")

    def form(task: Task) -> object:
        return task.sources, task.outputs, task.goal, task.inputs.shape

    for task in panel:
        if form(task) != form(panel[0]):
            raise InputError(
                f"Tasks {panel[0].name} and {task.name} differ in their terminals, goal or number "
                "of samples. Train them in separate calls."
            )
    return panel


def _teacher(settings: Settings, task: Task) -> instruction.Teacher:
    clamp = settings.clamp
    if not isinstance(clamp, Standard | Overclamp):
        raise InputError(f"clamp = {clamp!r} is not valid. Use Standard or Overclamp.")
    return instruction.Teacher(
        goal=_GOALS[task.goal],
        overclamp=isinstance(clamp, Overclamp),
        strength=clamp.amplitude if isinstance(clamp, Overclamp) else clamp.eta,
        always_on=isinstance(clamp, Standard) and clamp.always_on,
        pulse=settings.pulse,
    )


def _recorded_epochs(epochs: int) -> IntArray:
    even = np.linspace(0, epochs, CURVE_POINTS + 1)
    marks = np.unique(np.append(even, np.geomspace(1, max(epochs, 1), CURVE_POINTS)).round())
    return marks[marks < epochs].astype(np.int64)
