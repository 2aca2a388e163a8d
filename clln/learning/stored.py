"""Reading back what a result of `train` says about how it was made."""

import json

import numpy as np
import xarray as xr

from clln.circuit.network import Network
from clln.devices import device as devices
from clln.devices.draws import draw_parts
from clln.errors import InputError
from clln.learning.results import RUN
from clln.spec import FloatArray
from clln.store import configuration_of


def as_runs(result: xr.Dataset) -> xr.Dataset:
    """With (task, draw) first, also after selecting one of either."""
    if not isinstance(result, xr.Dataset) or result.attrs.get("kind") != "train":
        raise InputError("This needs a result of clln.train, with its attributes.")
    return result.expand_dims([dim for dim in RUN if dim not in result.dims]).transpose(*RUN, ...)


def one_run(result: xr.Dataset) -> xr.Dataset:
    """The first run, unless one has been selected."""
    return as_runs(result).isel(task=0, draw=0)


def traced(result: xr.Dataset, quantity: str) -> xr.DataArray:
    if f"trace_{quantity}" not in result:
        raise InputError(f"The result has no trace of its {quantity}. Train with trace=True.")
    return result[f"trace_{quantity}"]


def device_of(result: xr.Dataset) -> devices.Device:
    return devices.resolve(configuration_of(as_runs(result))["device"])


def seeded_by(result: xr.Dataset) -> list[str]:
    stored = configuration_of(result)
    names = dict(zip((task["name"] for task in stored["tasks"]), stored["seeded_by"], strict=True))
    return [names[task] for task in np.atleast_1d(result["task"]).tolist()]


def mismatch_of(run: xr.Dataset, network: Network) -> FloatArray | None:
    """That of one run's free copy, drawn again from its seed."""
    identity = configuration_of(run)["seed"], seeded_by(run)[0], int(run["draw"])
    mismatch = draw_parts(device_of(run), [identity], len(network.learners)).mismatch
    return None if mismatch is None else mismatch[0, 0]


def check_network(result: xr.Dataset, network: Network) -> None:
    ends = np.stack([result["first_node"].values, result["second_node"].values], axis=1)
    stored, ours = configuration_of(result)["network"], json.loads(json.dumps(network.describe()))
    differing = [key for key in ("law", "fixed", "source_resistance") if stored[key] != ours[key]]
    if differing or not np.array_equal(ends, network.edges):
        raise InputError(
            f"The result was trained on a network that differs in its {[*differing, 'edges'][0]}. "
            'Pass that network, or start afresh with train(gates=result["gates"]).'
        )
