"""`clln.resume`."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from clln import store
from clln.circuit.network import Network
from clln.errors import InputError
from clln.learning.job import Job, Origin, panel
from clln.learning.pool import Progress
from clln.learning.results import COST, SPENT
from clln.learning.settings import Settings
from clln.learning.stored import as_runs, check_network, seeded_by
from clln.learning.training import complete
from clln.spec import FloatArray, Place
from clln.tasks.task import Task


def resume(
    result: xr.Dataset | Place,
    network: Network,
    tasks: Task | Sequence[Task],
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> xr.Dataset:
    """Train the networks of a result, or of its file, for `epochs` more.

    Parts, calibrations, noise and counts carry on, as in one unbroken run. Settings stay as stored,
    except those of `clln.train` that are given here. The tasks may be new ones.
    """
    result = as_runs(result if isinstance(result, xr.Dataset) else store.load(result))
    stored, tasks = store.configuration_of(result), panel(tasks)
    _check(result, network, tasks)
    kept = {name: stored[name] for name in Settings.model_fields if name != "trace"}
    kept["draws"] = result.sizes["draw"]
    for name in ("draws", "seed"):
        if changes.get(name, kept[name]) != kept[name]:
            raise InputError(f"A resumed run keeps its {name} ({kept[name]}). Leave `{name}` out.")
    if "correction" not in changes and any(c["kind"] == "custom" for c in stored["correction"]):
        raise InputError("Results hold no code. Pass the custom `correction` again.")
    settings = Settings(**kept | changes)
    if settings.energy and not stored["energy"]:
        raise InputError("The stored run did not meter its energy, so a total would be too low.")
    origin = Origin(
        draws=result["draw"].values.tolist(),
        names=seeded_by(result),
        epochs=int(result["epoch"][-1]),
        state=_state(result, network, stored, json.loads(json.dumps(settings.describe()))),
    )
    return complete(
        Job(network, tasks, settings, result["gates"].values, origin), workers, progress
    )


def _check(result: xr.Dataset, network: Network, tasks: list[Task]) -> None:
    needed = ["gates", "failed", "epoch", "epochs_to_target", *SPENT, *COST]
    epochs = store.configuration_of(result)["epochs"]
    if not all(name in result for name in needed) or np.ptp(result["epoch"].values) != epochs:
        raise InputError("Some variables or epochs are gone. Select only tasks and draws.")
    seeded_by(result)
    check_network(result, network)
    if result.attrs["model_version"] != store.MODEL_VERSION:
        raise InputError(
            'The result is of another model version. Use train(gates=result["gates"]).'
        )
    names, ours = result["task"].values.tolist(), [task.name for task in tasks]
    if len(ours) != len(names) or (ours != names and set(ours) == set(names)):
        raise InputError(f"The result holds {len(names)} tasks. Give as many, in the same order.")
    if result["failed"].any():
        raise InputError(
            "Some runs failed, and have no gates. Select the tasks or draws that did not."
        )


def _state(result: xr.Dataset, network: Network, stored: Any, wanted: Any) -> dict[str, FloatArray]:
    def by_run(name: str) -> FloatArray:
        values = result[name].values.reshape(-1, *result[name].shape[2:])
        return values[..., network.learners] if "edge" in result[name].dims else values

    for_each_edge = np.array([1, len(network.learners), 1])
    state = {
        "spent": np.stack(list(map(by_run, SPENT)), axis=1) / for_each_edge,
        "spent_until_settled": np.stack(list(map(by_run, COST)), axis=1) / for_each_edge,
        "settled_at": by_run("epochs_to_target"),
    }
    same_device = stored["device"] == wanted["device"]
    if "energy" in result:
        state["energy"] = by_run("energy")
    if same_device and "wander" in result:
        state["wander"] = by_run("wander")
    if same_device and stored["correction"] == wanted["correction"] and result["epoch"][-1] > 0:
        if "correction_memory" in result:
            state["memory"] = by_run("correction_memory").swapaxes(1, 2)
        if "correction_age" in result:
            state["ages"] = by_run("correction_age")
    return state
