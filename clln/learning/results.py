"""The engine's outcomes as a Dataset that explains itself. docs/format.md lists the variables."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from clln.devices.device import RandomGates
from clln.engine.course import Outcome
from clln.learning.job import Job
from clln.learning.stored import RUN
from clln.spec import FloatArray
from clln.store import marked, provenance

SPENT = ("updates", "reads", "learning_time")
COST = ("updates_to_target", "reads_to_target", "time_to_target")
_TRACED = {
    "gates": ("V", "gate voltage", "edge"),
    "signal": ("V/s", "clean rate while learning", "edge"),
    "bias": ("V/s", "error of the rate before correction", "edge"),
    "residual": ("V/s", "error of the rate after correction", "edge"),
    "voltages": ("V", "free node voltage", "trace_sample node"),
    "error": ("1", "share of wrong training samples", ""),
    "loss": ("V^2", "mean loss over the training samples", ""),
}


class _Variable(NamedTuple):
    name: str
    values: Any  # the run comes first
    units: str
    meaning: str
    dims: str = ""


def collect(job: Job, outcomes: Sequence[Outcome]) -> xr.Dataset:
    runs = {
        name: np.concatenate([item.pop(name) for item in outcomes]) for name in list(outcomes[0])
    }
    shape, failed = (len(job.tasks), job.settings.draws), runs["failed"].astype(bool)
    variables: dict[str, Any] = {}
    for part in (_scores, _state, _cycle, _trace):
        for name, values, units, meaning, dims in part(job, runs):
            values = np.ascontiguousarray(values, dtype=np.float64)
            values[failed] = np.nan  # a run that failed is never a number
            values = values.reshape(*shape, *values.shape[1:])
            variables[name] = (*RUN, *dims.split()), values, {"units": units, "long_name": meaning}
    variables["failed"] = RUN, failed.reshape(shape), {"long_name": "the solver did not converge"}
    configuration = {
        **job.settings.describe(),
        "network": job.network.describe(),
        "tasks": [task.describe() for task in job.tasks],
        "seeded_by": list(job.names),
        "gates": job.start.describe() if isinstance(job.start, RandomGates) else "given",
    }
    return marked(xr.Dataset(variables, _coordinates(job), provenance("train", configuration)))


def _coordinates(job: Job) -> dict[str, Any]:
    course, network = job.course, job.network
    coords = {
        "task": [task.name for task in job.tasks],
        "draw": np.array(job.origin.draws),
        "epoch": np.append(course.record_at, course.epochs.stop),
        "first_node": ("edge", network.edges[:, 0]),
        "second_node": ("edge", network.edges[:, 1]),
    }
    if job.settings.trace:
        watch = course.watches[0]
        coords["time"] = (
            "time",
            (watch.steps - course.steps.start) * course.teacher.pulse,
            {"units": "s"},
        )
        coords["trace_epoch"] = "time", watch.steps / len(course.order)
        if watch.samples:
            coords["trace_sample"] = list(watch.samples)
            coords["node_name"] = "node", list(map(str, network.nodes))
    return coords


def _scores(job: Job, runs: Outcome) -> Iterator[_Variable]:
    trained, epochs = job.course.training_samples, job.course.epochs.stop
    error, loss = (runs[name][:, :trained].mean(axis=1) for name in ("wrong", "loss"))
    yield _Variable("final_error", error, "1", "share of wrong training samples at the end")
    yield _Variable("final_loss", loss, "V^2", "mean loss over the training samples at the end")
    if job.tasks[0].test_samples:
        wrong, lost = (runs[name][:, trained:].mean(axis=1) for name in ("wrong", "loss"))
        yield _Variable("test_error", wrong, "1", "share of wrong test samples at the end")
        yield _Variable("test_loss", lost, "V^2", "mean loss over the test samples at the end")

    reached = error == 0
    settled = np.where(reached, runs["settled_at"], epochs)
    stable = reached & (settled <= epochs - math.ceil(epochs / 10))
    yield _Variable("stable_failure", ~stable, "1", "an error in the last tenth of the epochs")
    yield _Variable("reached_target", reached, "1", "the error ended at zero")
    yield _Variable("epochs_to_target", settled, "1", "epochs until the error is zero for good")
    for_all_edges = np.array([1, job.course.learners, 1])
    spent = (runs["spent"] * for_all_edges).T
    cost = np.where(reached, (runs["spent_until_settled"] * for_all_edges).T, spent)
    meanings = "samples learned from", "scalar reads over all edges", "learning time"
    for row, (units, meaning) in enumerate(zip("11s", meanings, strict=True)):
        yield _Variable(SPENT[row], spent[row], units, meaning)
        yield _Variable(COST[row], cost[row], units, f"{meaning} until the error is zero for good")
    if job.settings.energy:
        yield _Variable("energy", runs["energy"], "J", "dissipated in both copies while learning")
    yield _Variable("error", np.c_[runs["curves"][..., 0], error], *_TRACED["error"][:2], "epoch")
    yield _Variable("loss", np.c_[runs["curves"][..., 1], loss], *_TRACED["loss"][:2], "epoch")


def _state(job: Job, runs: Outcome) -> Iterator[_Variable]:
    by_edge = job.wiring.by_edge
    yield _Variable("gates", by_edge(runs["gates"]), "V", "final gate voltage", "edge")
    yield _Variable("outputs", runs["outputs"], "V", "final free output", "sample output")
    if runs["wander"].size:
        yield _Variable(
            "wander", by_edge(runs["wander"]), "V/s", "final drift of the offset", "edge"
        )
    if runs["memory"].size:
        memory = by_edge(runs["memory"].swapaxes(1, 2))
        yield _Variable("correction_memory", memory, "mixed", "what corrections hold", "held edge")
    if runs["ages"].size:
        yield _Variable("correction_age", runs["ages"], "1", "updates since a refresh", "stage")


def _cycle(job: Job, runs: Outcome) -> Iterator[_Variable]:
    if "switch_gates" not in runs:
        return
    gates = runs["switch_gates"][..., : job.course.learners]
    spans = [
        np.linalg.norm(gates - one[:, None], axis=-1).max(axis=1) for one in gates.swapaxes(0, 1)
    ]
    at = "at the switches of the last cycle"
    yield _Variable("switch_gates", job.wiring.by_edge(gates), "V", f"gates {at}", "switch edge")
    yield _Variable("cycle_span", np.max(spans, axis=0), "V", f"distance between the gates {at}")
    error, loss = runs["switch_error"].mean(axis=1), runs["switch_loss"].mean(axis=1)
    yield _Variable("combined_error", error, "1", f"share of all tasks' samples wrong {at}")
    yield _Variable("combined_loss", loss, "V^2", f"mean loss over all tasks' samples {at}")


def _trace(job: Job, runs: Outcome) -> Iterator[_Variable]:
    if "trace_time" in runs:
        yield _Variable("trace_learning_time", runs["trace_time"], "s", "learning time", "time")
    for name, (units, meaning, dims) in _TRACED.items():
        values: FloatArray | None = runs.pop(f"trace_{name}", None)
        if values is not None:
            if dims == "edge":
                values = job.wiring.by_edge(values)
            elif dims:
                values = values[..., : len(job.network.nodes)]
            yield _Variable(f"trace_{name}", values, units, meaning, f"time {dims}")
