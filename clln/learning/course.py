"""From a task and settings to the engine's course: the teacher, and the order of the samples."""

import math

import numpy as np

from clln import seeds
from clln.circuit.wiring import Wiring
from clln.devices.draws import electronics
from clln.devices.mount import Mount
from clln.engine import instruction
from clln.engine.course import Course, Watch
from clln.errors import InputError
from clln.learning.clamps import Clamp, Overclamp, Pull, Standard
from clln.learning.corrections import Noise
from clln.learning.settings import Settings
from clln.spec import FloatArray, IntArray
from clln.tasks.task import Task

CURVE_POINTS = 100  # evenly spaced, and up to as many again on a log scale
MOST_STEPS = 2**22  # in one period of a schedule
_SHORT_STEP = 0.05  # s between moves of the gates, for circuits of the published gain
_GOALS = {
    "regression": instruction.REGRESSION,
    "signs": instruction.SIGNS,
    "classes": instruction.CLASSES,
}


def make_course(
    mount: Mount,
    wiring: Wiring,
    task: Task,
    settings: Settings,
    done: int,
    calibrated: bool,
) -> Course:
    """`done` is the number of epochs in the run that this one continues."""
    epochs, phases = range(done, done + settings.epochs), task.phases or (task.training_samples,)
    rounds = _rounds(task, settings, mount.gain)
    order, pulse = sample_order(task, settings.pulse, rounds), settings.pulse / rounds
    steps = len(order) // len(phases)
    phase, within = np.divmod(np.arange(len(order)), steps)
    batch = _batch_sizes(task, settings)[phase]
    watches = []
    if settings.trace:
        watches.append(
            settings.trace.watch(epochs, len(phase), len(task.inputs), bool(task.phases))
        )
    if task.phases:
        switches = epochs.stop * len(phase) - steps * np.arange(len(phases))[::-1]
        watches.append(Watch("switch", switches.clip(done * len(phase)), True, False, []))
    return Course(
        circuit=wiring.circuit,
        learners=len(wiring.network.learners),
        outputs=np.array([[wiring.behind.get(node, node) for node in x] for x in mount.outputs]),
        electronics=electronics(settings.device),
        stages=[stage for item in settings.correction if (stage := item.stage())],
        scrambled=Noise() in settings.correction,
        teacher=make_teacher(settings.clamp, task, pulse, pulse * mount.clock_ratio),
        symmetric=settings.clamp.symmetric,
        meters_energy=settings.energy,
        training_samples=task.training_samples,
        order=order,
        closes_batch=((within + 1) % batch == 0) | (within + 1 == steps),
        shuffle_from=phase * steps if settings.shuffle else None,
        shuffle_key=seeds.key(settings.seed, "shuffle"),
        epochs=epochs,
        calibrated=calibrated,
        record_at=done + _recorded_epochs(settings.epochs),
        watches=watches,
    )


def _rounds(task: Task, settings: Settings, gain: float) -> int:
    """Fast circuits take a long pulse in several rounds through the samples. Their steps are then
    either short, or no coarser than those of ordinary circuits."""
    step = min(_batch_sizes(task, settings).max(), task.training_samples) * settings.pulse
    return math.ceil(max(gain * min(step / _SHORT_STEP, 1), 1))


def _batch_sizes(task: Task, settings: Settings) -> IntArray:
    """In each phase."""
    sizes = np.array(task.phases or [task.training_samples])
    if settings.update == "epoch":
        return sizes
    return np.full(len(sizes), 1 if settings.update == "sample" else settings.update)


def sample_order(task: Task, pulse: float, rounds: int = 1) -> IntArray:
    """The samples of one epoch."""
    sizes = np.array(task.phases or [task.training_samples])
    steps = rounds * _steps_in_a_phase(task, pulse)
    phase, within = np.divmod(np.arange(len(sizes) * steps), steps)
    return (sizes.cumsum() - sizes)[phase] + within % sizes[phase]


def _steps_in_a_phase(task: Task, pulse: float) -> int:
    if task.period is None:
        return task.training_samples
    share, most = task.period / len(task.phases), max(task.phases)
    steps = share / pulse
    if steps * len(task.phases) > MOST_STEPS:
        raise InputError(
            f"A period of {task.period:g} s holds over {MOST_STEPS:,} pulses of {pulse:g} s, "
            "which is the limit. Use a longer pulse."
        )
    if round(steps) < most or abs(steps - round(steps)) > 1e-3 * steps:
        raise InputError(
            f"Each task lasts {share:g} s, or {steps:.4g} pulses of {pulse:g} s. That must be a "
            f"whole number, and at least {most}: try pulse = "
            f"{share / (most * max(1, round(steps / most))):.6g}."
        )
    return round(steps)


def judged(
    task: Task, outputs: FloatArray, rows: slice = slice(None)
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The engine's verdict on (..., sample, output), for these rows of the training samples: which
    are wrong, their losses, and the change wanted of each output."""
    labels, by_output = task.labels[: task.training_samples][rows].T, np.moveaxis(outputs, -1, 0)
    wanted, margin = np.empty_like(by_output), np.full(outputs.shape[:-1], task.margin)
    on_arrays = instruction.judge.py_func  # type: ignore[attr-defined]
    wrong, losses = on_arrays(_GOALS[task.goal], by_output, labels, len(labels), margin, wanted)
    return wrong, losses, np.moveaxis(wanted, 0, -1)


def make_teacher(clamp: Clamp, task: Task, pulse: float, clock: float) -> instruction.Teacher:
    """`clock` is the time from one sample to the next."""
    if not isinstance(clamp, Standard | Overclamp | Pull):
        raise InputError(f"clamp = {clamp!r} is not valid. Use Standard, Overclamp or Pull.")
    label = clamp.label if isinstance(clamp, Pull) else None
    if label is not None and task.goal != "signs":
        raise InputError(f"Task {task.name} has its own labels. Leave the clamp's label out.")
    return instruction.Teacher(
        goal=_GOALS[task.goal],
        overclamp=isinstance(clamp, Overclamp),
        strength=clamp.amplitude if isinstance(clamp, Overclamp) else clamp.eta,
        always_on=isinstance(clamp, Pull) or (isinstance(clamp, Standard) and clamp.always_on),
        pulse=pulse,
        clock=clock,
        beyond=0.0 if label is None else label - task.margin,
        timed=isinstance(clamp, Pull) and clamp.timed,
    )


def _recorded_epochs(epochs: int) -> IntArray:
    even = np.linspace(0, epochs, CURVE_POINTS + 1)
    marks = np.unique(np.append(even, np.geomspace(1, max(epochs, 1), CURVE_POINTS)).round())
    return marks[marks < epochs].astype(np.int64)
