"""`clln.train`."""

import warnings
from collections.abc import Sequence

import xarray as xr
from numpy.typing import ArrayLike

from clln.circuit.network import Network
from clln.devices import device as devices
from clln.devices.device import Device, RandomGates
from clln.errors import ConvergenceError, InputError
from clln.learning import clamps, corrections
from clln.learning import trace as traces
from clln.learning.clamps import Clamp
from clln.learning.corrections import Corrections
from clln.learning.job import Job
from clln.learning.pool import Progress, run_jobs
from clln.learning.results import collect
from clln.learning.settings import Settings, Update
from clln.learning.trace import Trace
from clln.spec import Place
from clln.tasks.task import Task


def train(
    network: Network,
    tasks: Task | Sequence[Task],
    *,
    device: Place | Device = "ideal",
    correction: Corrections = None,
    clamp: str | Clamp = "standard",
    update: Update = "sample",
    epochs: int = 600,
    pulse: float = 10e-3,
    draws: int = 1,
    seed: int = 0,
    gates: ArrayLike | RandomGates | None = None,
    shuffle: bool = False,
    trace: Trace | bool | None = None,
    energy: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Train one network for each task and device draw.

    Args:
        device: "ideal", "nominal", "board", "twin", a TOML file, or a `clln.Device`.
        correction: None, "static", "neutral" (SDIL), "fitted", "noise", an object from
            `clln.corrections`, or a list of them.
        clamp: "standard", "overclamp", or an object from `clln.clamps`.
        update: move the gates after each "sample", as hardware does, each "epoch", or each
            mini-batch of this many samples.
        pulse: seconds of learning on one sample.
        seed: with a task's name and a draw's number, fixes that run's parts, gates and noise.
        gates: starting gates in volts, as (edge,) or (task, draw, edge), or a `RandomGates`.
        shuffle: show the samples in a new order each epoch, the same for all runs of a seed.
        trace: True or a `clln.Trace`, to record gates, voltages and rates along the way.
        energy: also meter the energy that training takes.
        workers: threads; all cores by default. It never changes the result.
        progress: called now and then with the share of the work that is done.

    Returns:
        A Dataset over (task, draw). A run that did not converge is `failed`, and NaN elsewhere.

    Raises:
        ConvergenceError: if there is only one run, and it did not converge.
    """
    settings = Settings(
        device=devices.resolve(device),
        correction=corrections.resolve(correction),
        clamp=clamps.resolve(clamp),
        update=update,
        epochs=epochs,
        pulse=pulse,
        draws=draws,
        seed=seed,
        shuffle=shuffle,
        trace=traces.resolve(trace),
        energy=energy,
    )
    return complete(Job(network, tasks, settings, gates), workers, progress)


def complete(job: Job, workers: int | None, progress: Progress | None) -> xr.Dataset:
    if not (progress is None or callable(progress)):
        raise InputError(f"progress = {progress!r} is not valid. Give a function, such as print.")
    tell = progress and (lambda spent: progress(spent / (job.groups * job.effort)))
    [(_, outcomes)] = run_jobs([job], workers, tell)
    result = collect(job, outcomes)
    if failed := int(result["failed"].sum()):
        advice = "Check the units of the inputs, the law and the device."
        if job.runs == 1:
            raise ConvergenceError(f"Training on {job.tasks[0].name} did not converge. {advice}")
        warnings.warn(
            f"{failed} of {job.runs} runs did not converge, and are NaN. {advice}", stacklevel=3
        )
    return result
