"""The `.mat` files of the board of Dillavou, Guzman, Liu and Durian."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clln.board.recording import NodeStates, Protocol, Recording
from clln.circuit.topologies import lattice
from clln.errors import InputError
from clln.learning.clamps import Pull
from clln.learning.course import MOST_STEPS
from clln.spec import FloatArray, IntArray
from clln.tasks.builders import regression
from clln.tasks.task import Difference, Task

SIDE = 4
_FULL_ETA = 129
_FEEDBACK_ETA = 128  # the controller's feedback on the clamp shows only from here up
_DAC_STEPS = 255
# Settings that change the experiment in ways that are not modelled, with their ordinary values.
_ORDINARY = {"DEL": 1, "DUP": 1, "LOK": 1, "VEG": SIDE, "HEG": SIDE, "AML": 1000}
_ORDINARY |= {"TARGFLAG": 3, "LEARNFLAG": 1, "ISPERIODIC": 1}
_ORDINARY |= dict.fromkeys(["ANT", "EOO", "TNO", "SNO", "REG", "BIO", "DIF", "ALFS", "DUPS"], 0)


class AbortedError(InputError):
    """The board stopped before it had recorded a run."""


def load_variables(path: Path) -> dict[str, Any]:
    try:
        import matio
    except ImportError:
        raise InputError(f"{path} needs mat-io. In the clone: pip install '.[board]'") from None
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about classes that it leaves raw
            return matio.load_from_mat(str(path))
    except Exception as error:  # damage surfaces as almost any type
        raise InputError(
            f"{path} is truncated or damaged, or is not a MATLAB file ({error}). Copy it again."
        ) from None


def read_matlab(path: Path) -> Recording:
    variables = load_variables(path)
    experiment = variables.get("experiment")
    fields = getattr(experiment, "properties", None)
    if isinstance(experiment, np.ndarray) and experiment.dtype.names and experiment.size == 1:
        fields = {name: experiment.flat[0][name] for name in experiment.dtype.names}  # a struct
    if not isinstance(fields, Mapping):
        names = ", ".join(name for name in variables if not name.startswith("__")) or "nothing"
        raise InputError(
            f"{path} is not a board recording: it holds {names}, and no `experiment` object."
        )
    try:
        return _recording(path, _Fields(fields))
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


class _Fields:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def has(self, name: str) -> bool:
        return np.size(self._values.get(name, [])) > 0

    def array(self, name: str, *shape: int) -> FloatArray:
        """MATLAB adds and drops axes of length one, so those are not compared."""
        if name not in self._values:
            raise InputError(f"the field {name} is missing.")
        try:
            values = np.asarray(self._values[name], dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError(f"the field {name} does not hold numbers.") from None
        if not values.size:
            raise InputError(f"the field {name} is empty.")
        if not np.isfinite(values).all():
            raise InputError(f"the field {name} holds {values[~np.isfinite(values)][0]}.")
        if shape and [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
            raise InputError(f"the field {name} has shape {values.shape}, not {shape}.")
        return values.reshape(shape or -1)

    def number(self, name: str) -> float:
        return float(self.array(name, 1)[0])

    def positive(self, name: str) -> float:
        if (value := self.number(name)) <= 0:
            raise InputError(f"the field {name} is {value:g}. It must be above 0.")
        return value

    def nodes(self, name: str) -> list[int]:
        values = self.array(name)
        if not np.isin(values, range(SIDE**2)).all():
            raise InputError(f"the field {name} holds {values.tolist()}. Nodes run from 0 to 15.")
        return values.astype(int).tolist()


def _recording(path: Path, fields: _Fields) -> Recording:
    planned = len(fields.array("DOTEST"))
    if not (fields.has("AbsoluteTimes") or fields.has("HorizontalCapacitors")):
        raise AbortedError("the run was aborted: its measurements are empty. Leave this file out.")
    # A run that ends early pads its arrays, and its clock then stands still.
    taken = int(np.cumprod(fields.array("AbsoluteTimes", planned) > 0).sum())
    if taken < 2:
        raise AbortedError("the run was aborted before its second snapshot. Leave this file out.")
    for name, ordinary in _ORDINARY.items():
        if fields.has(name) and (unusual := set(fields.array(name).tolist()) - {ordinary}):
            raise InputError(f"{name} = {unusual.pop():g} is not modelled, only {ordinary}.")
    for name in ("DIODES", "BROKENLOC"):
        if fields.has(name):
            raise InputError(f"{name} changes the circuit, and that is not modelled.")

    task, volts = _task(fields, path.stem), fields.positive("NODEMULT")
    protocol = _protocol(fields, task, planned, taken)
    gates = [
        fields.array(f"{way}Capacitors", SIDE, SIDE, planned).reshape(SIDE**2, planned)
        for way in ("Horizontal", "Vertical")
    ]

    def outputs(name: str) -> FloatArray:
        minus, plus = volts * fields.array(name, 2, len(task.inputs), planned)
        return (plus - minus).T[:taken, :, None]

    free, clamped = outputs("TrainMeasurements"), outputs("TrainMeasurementsClamped")
    clamped[0] = np.nan  # the first snapshot precedes the labels
    return Recording(
        file=path,
        network=lattice(SIDE),
        task=task,
        protocol=protocol,
        gates=fields.positive("GATEMULT") * np.vstack(gates).T[:taken],
        states=_states(fields, task, planned, taken),
        outputs=free,
        nudges=clamped - free,
    )


def _requests(fields: _Fields, name: str) -> FloatArray:
    """(sample, source then target) in volts, with the rounding of the converters' codes."""
    rows = len(fields.array("SOURCELOCS")) + 2
    wanted = fields.array(name, rows, max(len(fields.array(name)) // rows, 1))
    if fields.has(f"SEND{name}"):
        rounding = fields.array(f"SEND{name}", *wanted.shape) / _DAC_STEPS - wanted
        wanted = wanted + rounding - np.median(rounding, axis=1, keepdims=True)
    return fields.positive("NODEMULT") * wanted.T


def _task(fields: _Fields, name: str) -> Task:
    sources, targets = fields.nodes("SOURCELOCS"), fields.nodes("TARGETLOCS")
    if len(targets) != 2 or fields.number("CLA") not in (1, 2):
        raise InputError("only two target nodes, with regression or two classes, are modelled.")
    if len({*sources, *targets}) < len(sources) + 2:
        raise InputError("SOURCELOCS and TARGETLOCS name a node twice.")
    samples, outputs = _requests(fields, "TRAIN"), (Difference(targets[1], targets[0]),)
    if fields.number("CLA") == 1:
        labels = samples[:, -1] - samples[:, -2]
        return regression(samples[:, :-2], labels, sources=sources, outputs=outputs, name=name)
    return Task(
        name=name,
        sources=tuple(sources),
        outputs=outputs,
        inputs=samples[:, :-2],
        labels=2 * fields.array("TRAINCLASSES", len(samples))[:, None] - 1,
        goal="signs",
        margin=fields.positive("NODEMULT") * fields.positive("BUF") / 2000,
    )


def _order(fields: _Fields, samples: int) -> IntArray:
    codes = np.unique(fields.array("TRAINIDX"))
    if len(codes) > 1 or codes[0] > -1:
        raise InputError(f"TRAINIDX = {codes[-1]:g} is not modelled, only one fixed cycle (-n).")
    if -codes[0] * samples > MOST_STEPS:
        raise InputError(f"TRAINIDX = {codes[0]:g} makes a cycle of over {MOST_STEPS:,} steps.")
    groups = fields.array("TRAINGROUP", samples)
    if not groups.any():
        groups = np.arange(samples, dtype=np.float64)
    return np.concatenate(
        [np.tile(np.flatnonzero(groups == group), int(-codes[0])) for group in np.unique(groups)]
    )


def _protocol(fields: _Fields, task: Task, planned: int, taken: int) -> Protocol:
    timed = task.goal == "signs" and fields.number("UPD") == 4
    if task.goal == "signs" and fields.number("UPD") != 3 and not (timed and fields.number("NOR")):
        raise InputError(f"UPD = {fields.number('UPD'):g} is not modelled, only 3, or 4 with NOR.")
    clamps, eta = [], fields.positive("ETA")
    for setting in fields.array("ETAS", planned)[: taken - 1]:
        eta = setting or eta  # zero leaves it as it was
        feedback = bool(fields.number("TFB")) and round(eta) >= _FEEDBACK_ETA
        label = None
        if task.goal == "signs":
            label = fields.positive("NODEMULT") * fields.positive("HOT") / 500
            label *= 1.25 if feedback else 1.0
        clamps.append(Pull(eta=eta / _FULL_ETA, label=label, timed=timed, feedback=feedback))
    steps = np.diff(fields.array("DOTEST")[:taken]).astype(np.int64)
    learning = 1e-6 * fields.array("LearnTimes", planned)[1:taken]
    if steps.min() < 0 or learning.min() < 0:
        raise InputError("DOTEST or LearnTimes runs backward.")
    return Protocol(
        order=_order(fields, len(task.inputs)),
        steps=steps,
        learning_time=learning,
        clock_time=1e-6 * fields.array("AbsoluteTimes", planned)[1:taken],
        clamps=tuple(clamps),
        pulse=1e-6 * fields.positive("MNA" if timed else "ALF"),
        floor=fields.number("VMN") * fields.number("VMNMULT") + fields.number("VMNSHIFT"),
    )


def _states(fields: _Fields, task: Task, planned: int, taken: int) -> NodeStates:
    """The test patterns where there are some, and otherwise the sample being trained."""
    kind = "Test" if fields.has("TEST") else "Train"
    patterns = _requests(fields, "TEST")[:, :-2] if kind == "Test" else task.inputs
    count = len(patterns) if kind == "Test" else 1

    def readings(copy: str) -> FloatArray:
        values = fields.array(f"{kind}{copy}State", SIDE, SIDE, planned, count)[:, :, :taken]
        return fields.number("NODEMULT") * values.reshape(SIDE**2, -1).T

    free = readings("Free")
    if kind == "Test":
        shown = np.tile(np.arange(count), taken)
    else:  # the file does not say which one that was, but its sources do
        shown = (
            abs(free[:, None, fields.nodes("SOURCELOCS")] - patterns).sum(axis=-1).argmin(axis=1)
        )
    return NodeStates(
        snapshot=np.repeat(np.arange(taken), count),
        inputs=patterns[shown],
        free=free,
        clamped=readings("Clamped"),
    )
