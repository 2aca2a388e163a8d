"""Reading back what a result of `train` says about how it was made."""

import json
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from clln.errors import InputError
from clln.store import configuration_of, marked

if TYPE_CHECKING:
    from clln.circuit.network import Network

RUN = ("task", "draw")
_FURTHER: dict[Hashable, str] = {
    **{name: name for name in (*RUN, "epoch", "time")},
    **dict.fromkeys(["error", "loss"], "epoch"),
    **dict.fromkeys(["gates", "wander", "first_node", "second_node"], "edge"),
    **{f"trace_{name}": "time" for name in ("epoch", "learning_time", "error", "loss")},
    **{f"trace_{name}": "time edge" for name in ("gates", "signal", "bias", "residual")},
    "correction_memory": "held edge",
    "correction_age": "stage",
    "switch_gates": "switch edge",
}


def as_runs(result: xr.Dataset) -> xr.Dataset:
    """With (task, draw) first, and every dimension that selecting or squeezing took away."""
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") != "train":
        raise InputError("This needs a result of clln.train, with its attributes.")

    def restored(name: Hashable, *leading: str) -> xr.Variable:
        variable, dims = result.variables[name], [*leading, *_FURTHER.get(name, "").split()]
        return variable.set_dims([*dims, *(dim for dim in variable.dims if dim not in dims)])

    variables = {name: restored(name, *RUN) for name in result.data_vars}
    coords = {name: restored(name) for name in result.coords}
    return marked(xr.Dataset(variables, coords, result.attrs))


def one_run(result: xr.Dataset) -> xr.Dataset:
    """The first run, unless one has been selected."""
    return as_runs(result).isel(task=0, draw=0)


def traced(result: xr.Dataset, quantity: str) -> xr.DataArray:
    if f"trace_{quantity}" not in result:
        raise InputError(f"The result has no trace of its {quantity}. Train with trace=True.")
    return result[f"trace_{quantity}"]


def seeded_by(result: xr.Dataset) -> list[str]:
    """The name that seeds each task's parts. A draw's number does the rest."""
    stored = configuration_of(result)
    names = dict(zip((task["name"] for task in stored["tasks"]), stored["seeded_by"], strict=True))
    tasks, draws = (
        np.atleast_1d(result[dim]).tolist() if dim in result.coords else [None] for dim in RUN
    )
    if not set(tasks) <= set(names) or None in draws or len(set(draws)) < len(draws):
        raise InputError(
            "The result no longer says which task and draw each run is, so its parts are unknown. "
            "Select from one result, without drop=True, and do not average it."
        )
    return [names[task] for task in tasks]


def check_network(result: xr.Dataset, network: "Network") -> None:
    from clln.devices.device import resolve  # with the engine, which tables and curves do without

    ends = np.stack([result["first_node"].values, result["second_node"].values], axis=1)
    stored, ours = configuration_of(result)["network"], json.loads(json.dumps(network.describe()))
    device = resolve(configuration_of(result)["device"])
    if board := device.board:  # it brought its own law and source resistances
        board.check_law(network)
        ours["law"] = stored["law"]
        ours["source_resistance"] = stored["source_resistance"] | ours["source_resistance"]
    differing = [key for key in ("law", "fixed", "source_resistance") if stored[key] != ours[key]]
    if differing or not np.array_equal(ends, network.edges):
        raise InputError(
            f"The result was trained on a network that differs in its {[*differing, 'edges'][0]}. "
            'Pass that network, or start afresh with train(gates=result["gates"]).'
        )
