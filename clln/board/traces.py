"""Any lab's recording: a TOML file that describes the experiment, and its traces in CSV."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from clln.board.recording import NodeStates, Protocol, Recording
from clln.errors import InputError
from clln.learning.course import sample_order
from clln.learning.experiment import Experiment
from clln.learning.settings import AnyClamp
from clln.spec import FloatArray, Positive, Real, Spec, beside_file, from_toml
from clln.spreadsheet import Sheet
from clln.tasks.task import Task

MOST_PULSES = 10**9
_MOST_VOLTS = 50


class _Description(Spec):
    network: Any
    task: Any
    pulse: Positive  # s
    clamp: AnyClamp = Field(default="standard", validate_default=True)
    gates: str
    nodes: str | None = None
    decimal: str | None = None
    floor: Real | None = None


def read_traces(path: Path) -> Recording:
    return from_toml(path, lambda values: _recording(path, _Description(**values)))


def _recording(path: Path, given: _Description) -> Recording:
    experiment = Experiment(network=given.network, task=given.task)
    network, task = experiment.network, experiment.task
    columns = [f"gate_{edge}" for edge in network.learners]
    sheet = Sheet.read(beside_file(given.gates), ["time", *columns], given.decimal)
    sheet.refuse_near_misses(["clock"], {})
    times, gates = _rising(sheet, "time"), _volts(sheet, columns)
    clock = _rising(sheet, "clock") if "clock" in sheet else None

    snapshots = samples = np.zeros(0, dtype=np.int64)
    free = np.zeros((0, len(network.nodes)))
    if given.nodes is not None:
        columns = [f"node_{name}" for name in network.nodes]
        sheet = Sheet.read(beside_file(given.nodes), ["time", "sample", *columns], given.decimal)
        free = _volts(sheet, columns)
        snapshots = _places(sheet, "time", times, "is not a time of the gates")
        known = np.arange(len(task.inputs), dtype=np.float64)
        samples = _places(sheet, "sample", known, f"is not from 0 to {len(known) - 1}")
    plus, minus = task.terminals(network)[1].T
    outputs = np.full((len(times), *task.labels.shape), np.nan)
    outputs[snapshots, samples] = free[:, plus] - np.where(minus >= 0, free[:, minus], 0.0)
    return Recording(
        file=path,
        network=network,
        task=task,
        protocol=_protocol(task, given, times, clock),
        gates=gates,
        states=NodeStates(snapshot=snapshots, inputs=task.inputs[samples], free=free),
        outputs=outputs,
    )


def _protocol(
    task: Task, given: _Description, times: FloatArray, clock: FloatArray | None
) -> Protocol:
    pulse = given.pulse
    if times[-1] - times[0] > MOST_PULSES * pulse:
        raise InputError(
            f"{times[-1] - times[0]:g} s hold over {MOST_PULSES:,} pulses of {pulse:g} s, which is "
            "the limit. Check that both are in seconds."
        )
    order = sample_order(task, pulse)
    shown = (times / pulse).round()
    return Protocol(
        order=np.roll(order, -int(shown[0] % len(order))),
        steps=np.diff(shown).astype(np.int64),
        learning_time=np.diff(times),
        clock_time=None if clock is None else np.diff(clock),
        clamps=(given.clamp,) * (len(times) - 1),
        pulse=pulse,
        floor=given.floor,
    )


def _refuse(sheet: Sheet, bad: Any, problem: str) -> None:
    if bad.any():
        raise InputError(f"{sheet.path}, line {sheet.lines[int(bad.argmax())]}: {problem}.")


def _rising(sheet: Sheet, column: str) -> FloatArray:
    values = sheet.numbers([column])[:, 0]
    if len(values) < 2:
        raise InputError(f"{sheet.path} has one snapshot. Give at least two.")
    _refuse(sheet, np.diff(values, prepend=-np.inf) <= 0, f"{column} must rise from row to row")
    return values


def _volts(sheet: Sheet, columns: list[str]) -> FloatArray:
    values = sheet.numbers(columns)
    problem = f"a value is beyond {_MOST_VOLTS} V. Give volts"
    _refuse(sheet, (abs(values) > _MOST_VOLTS).any(axis=1), problem)
    return values


def _places(sheet: Sheet, column: str, known: FloatArray, problem: str) -> Any:
    values = sheet.numbers([column])[:, 0]
    places = np.searchsorted((known[1:] + known[:-1]) / 2, values)
    _refuse(sheet, ~np.isclose(known[places], values, rtol=1e-6, atol=1e-9), f"{column} {problem}")
    return places
