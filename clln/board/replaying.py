"""A recorded experiment run again on the training engine."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from clln.board.recording import Recording
from clln.devices.device import Device, resolve
from clln.engine.group import Group
from clln.errors import ConvergenceError
from clln.learning.course import make_teacher
from clln.learning.job import Job
from clln.learning.settings import Settings
from clln.spec import FloatArray, Place

_STEPS_AT_ONCE = 100_000  # so that Ctrl-C is heard


class Player:
    """Plays stretches of a recording's protocol. It never sees what the board did.

    With a `stride`, one simulated step stands for about that many of the board's.
    """

    def __init__(
        self,
        recording: Recording,
        device: Device,
        stride: int = 1,
        changes: Mapping[str, FloatArray] | None = None,
    ) -> None:
        """`changes` to a twin's errors have a row for each of up to eight runs."""
        self._network, self._task = recording.network, recording.task
        self._protocol, self._changes = recording.protocol, changes or {}
        self._device = _as_set(device, recording)
        board, clock = self._device.board, self._protocol.clock_time
        pace = board.setups[0].clock_ratio if board else 1.0
        self._clock = pace * self._protocol.learning_time if clock is None else clock
        cycle = len(self._protocol.order)
        # A stride with no factor in common with the cycle still meets every sample equally often.
        allowed = [n for n in range(1, 2 * stride + 1) if math.gcd(n, cycle) == 1]
        self._stride = min(allowed, key=lambda n: abs(math.log(n / stride)))
        self._starts = np.append(0, self._protocol.steps.cumsum()).tolist()
        self._groups: dict[bool, Group] = {}

    def play(self, gates: FloatArray, first: int, last: int, piece: int) -> Iterator[Group]:
        """From snapshot `first` to `last`, pausing after at most `piece` steps."""
        protocol, cycle = self._protocol, len(self._protocol.order)
        for leg in range(first, last):
            steps, group = int(protocol.steps[leg]), self._group(leg)
            count = max(round(steps / self._stride), 1)
            start = self._starts[leg]
            if self._stride > 1:
                start = start * pow(self._stride, -1, cycle) % cycle
            times = protocol.learning_time[leg] / count, self._clock[leg] / count
            teacher = make_teacher(protocol.clamps[leg], self._task, *times)
            group.gates = gates
            for bounds in itertools.pairwise([*range(0, count, piece), count]):
                group.teach(range(start + bounds[0], start + bounds[1]), teacher)
                yield group
            gates = group.gates

    def after(self, gates: FloatArray, first: int, last: int) -> Group:
        *_, group = self.play(gates, first, last, _STEPS_AT_ONCE)
        return group

    def at_rest(self, gates: FloatArray) -> Group:
        group = self._group(0)
        group.gates = gates
        return group

    def _group(self, leg: int) -> Group:
        clamp, order = self._protocol.clamps[leg], self._protocol.order
        feedback = getattr(clamp, "feedback", True)  # without it, the circuit is another
        if feedback not in self._groups:
            settings = Settings(
                device=self._device,
                correction=(),
                clamp=clamp,
                update="sample",
                epochs=0,
                pulse=self._protocol.pulse,
                draws=max(map(len, self._changes.values()), default=1),
                seed=0,
            )
            task = self._task.replace(phases=(), period=None)
            job = Job(self._network, task, settings, self._device.lowest_gate)
            job.course = dataclasses.replace(
                job.course,
                order=order[np.arange(len(order)) * self._stride % len(order)],
                closes_batch=np.ones(len(order), dtype=np.int32),
            )
            changes = dict(self._changes)
            if (offset := changes.pop("feedback_offset", None)) is not None and feedback:
                changes["clamp_offset"] = offset  # a job has the one that its clamp uses
            self._groups[feedback] = job.group(0, changes)
        return self._groups[feedback]


def _as_set(device: Device, recording: Recording) -> Device:
    """A twin with this experiment's set-up alone, and its pulse and lower rails."""
    if (board := device.board) is None:
        return device
    setup = board.setup_for(recording.network, *recording.terminals)
    shift = recording.protocol.rail_shift(setup.floor)
    learners = setup.learners.replace(lowest_gate=[x + shift for x in setup.learners.lowest_gate])
    board = board.replace(setups=[setup.replace(pulse=recording.protocol.pulse, learners=learners)])
    return device.replace(lowest_gate=device.lowest_gate + shift, board=board)


@dataclass(frozen=True)
class Replay:
    gates: FloatArray  # (snapshot, edge)
    outputs: FloatArray  # (snapshot, sample, output), as the board would read them


def replay(
    recording: Recording, device: Place | Device, tick: Callable[[], None] = lambda: None
) -> Replay:
    """Pulse by pulse, from the first gates alone. `tick` is called now and then."""
    device = resolve(device)
    if device.board:
        recording = recording.with_law(device.board.law)
    player, gates = Player(recording, device), [recording.gates[0]]
    outputs = [player.at_rest(gates[0]).outputs()[0]]
    for leg in range(len(recording.protocol.steps)):
        for group in player.play(gates[-1], leg, leg + 1, _STEPS_AT_ONCE):  # noqa: B007
            tick()
        gates.append(group.gates[0])
        outputs.append(group.outputs()[0])
        if not np.isfinite(gates[-1]).all():
            raise ConvergenceError("The replay did not converge. Check the units of the gates.")
    return Replay(np.array(gates), np.array(outputs))
