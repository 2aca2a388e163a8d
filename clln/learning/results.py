"""The engine's outcomes as a Dataset that explains itself."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from clln.devices.device import RandomGates
from clln.engine.group import Outcome
from clln.learning.job import Job
from clln.spec import FloatArray
from clln.store import provenance

_RUN = ("task", "draw")


def collect(job: Job, outcomes: Sequence[Outcome]) -> xr.Dataset:
    runs = Outcome(
        **{
            field.name: np.concatenate([getattr(outcome, field.name) for outcome in outcomes])
            for field in fields(Outcome)
        }
    )
    epochs, shape = job.settings.epochs, (len(job.tasks), job.settings.draws)

    def variable(values: FloatArray, units: str, meaning: str, *dims: str) -> Any:
        values = values.astype(np.float64)
        values[runs.failed] = np.nan  # a run that failed is never a number
        attrs = {"units": units, "long_name": meaning}
        return (*_RUN, *dims), values.reshape(*shape, *values.shape[1:]), attrs

    error, loss = runs.wrong.mean(axis=1), runs.loss.mean(axis=1)
    reached = error == 0
    stable = reached & (runs.settled_at <= epochs - math.ceil(epochs / 10))
    for_all_edges = np.array([1, job.course.learners, 1])
    spent = (runs.spent * for_all_edges).T
    cost = np.where(reached, (runs.spent_until_settled * for_all_edges).T, spent)
    variables = {
        "final_error": variable(error, "1", "share of wrong samples after training"),
        "final_loss": variable(loss, "V^2", "mean squared shortfall after training"),
        "stable_failure": variable(~stable, "1", "an error in the last tenth of the epochs"),
        "reached_target": variable(reached, "1", "the error ended at zero"),
        "updates": variable(spent[0], "1", "samples that the network learned from"),
        "reads": variable(spent[1], "1", "scalar reads, over all edges"),
        "learning_time": variable(spent[2], "s", "time with the learning circuits on"),
        "updates_to_target": variable(cost[0], "1", "updates until the error is zero for good"),
        "reads_to_target": variable(cost[1], "1", "reads until the error is zero for good"),
        "time_to_target": variable(cost[2], "s", "learning time until the error is zero for good"),
        "error": variable(
            np.c_[runs.curves[..., 0], error], "1", "share of wrong samples", "epoch"
        ),
        "loss": variable(
            np.c_[runs.curves[..., 1], loss], "V^2", "mean squared shortfall", "epoch"
        ),
        "gates": variable(runs.gates, "V", "final gate voltage", "edge"),
        "outputs": variable(runs.outputs, "V", "final free output", "sample", "output"),
        "failed": (_RUN, runs.failed.reshape(shape), {"long_name": "the solver did not converge"}),
    }
    coords = {
        "task": [task.name for task in job.tasks],
        "draw": np.array(job.draws),
        "epoch": np.append(job.course.record_at, epochs),
        "tail": ("edge", job.network.edges[:, 0]),
        "head": ("edge", job.network.edges[:, 1]),
    }
    configuration = {
        **job.settings.describe(),
        "network": job.network.describe(),
        "tasks": [task.describe() for task in job.tasks],
        "gates": job.start.describe() if isinstance(job.start, RandomGates) else "given",
    }
    return xr.Dataset(variables, coords, provenance("train", configuration))
