"""The parts that a result's gates were trained on, drawn again from their seeds."""

import functools
import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from clln.circuit.network import Network
from clln.devices import device as devices
from clln.devices.draws import Identity, draw_parts
from clln.errors import InputError
from clln.learning.stored import RUN, as_runs, seeded_by
from clln.spec import FloatArray

_OWN_LABELS = {
    *(*RUN, "time", "trace_epoch", "epoch", "switch"),
    *("edge", "first_node", "second_node", "trace_sample", "node_name"),
}


@dataclass(frozen=True, eq=False)
class Runs:
    """Those that an array over edges was selected from."""

    values: xr.DataArray
    configuration: str

    @classmethod
    def of(cls, values: xr.DataArray) -> Self | None:
        marked = values.coords.variables.get("first_node")
        text = None if marked is None else marked.attrs.get("configuration")
        return None if text is None else cls(values, text)

    @property
    def device(self) -> devices.Device:
        return _device(self.configuration)

    def mismatch(self, learners: int) -> FloatArray | None:
        """Of the free copies, as (..., learning edge, 2). None for ideal transistors."""
        device = self.device
        if not (device.threshold_spread or device.strength_spread or device.dead_fraction):
            return None
        found = draw_parts(device, self.identities(), learners).mismatch
        return None if found is None else self.along_axes(found[:, 0])

    def along_axes(self, by_run: FloatArray) -> FloatArray:
        """With the run's axis replaced by axes that broadcast against the array's leading ones."""
        sizes = {dim: self.values.sizes.get(dim, 1) for dim in RUN}
        numbers = xr.Variable(RUN, np.arange(len(by_run)).reshape(*sizes.values()))
        numbers = numbers.squeeze([dim for dim in RUN if dim not in self.values.dims])
        return by_run[numbers.set_dims(self.values.dims[:-1]).values]

    def identities(self) -> list[Identity]:
        # Joined results keep only the first one's configuration.
        if others := {*self.values.dims, *self.values.coords} - _OWN_LABELS:
            raise InputError(
                f"The gates have a {others.pop()!r}, as if from joined results, so their parts are "
                "unknown. Analyse each result by itself, or give `gates.values` and a `mismatch`."
            )
        labels = self.values.coords.to_dataset().assign_attrs(configuration=self.configuration)
        seed, names = json.loads(self.configuration)["seed"], seeded_by(labels)
        draws = np.atleast_1d(labels["draw"]).tolist()
        return [(seed, name, draw) for name in names for draw in draws]


@functools.lru_cache(maxsize=8)
def _device(configuration: str) -> devices.Device:
    return devices.resolve(json.loads(configuration)["device"])


def runs_of(result: xr.Dataset) -> Runs:
    return Runs(as_runs(result)["gates"], result.attrs["configuration"])


def mismatch_of(run: xr.Dataset, network: Network) -> FloatArray | None:
    """That of one run's free copy, for gates that are plain arrays. None for ideal transistors."""
    runs = runs_of(run)
    if runs.device.board:
        raise InputError('A twin is more than a mismatch. Analyse run["gates"], which carry it.')
    if runs.values[..., 0].size > 1:
        raise InputError("Each run has its own mismatch. Select one, as in isel(task=0, draw=0).")
    mismatch = runs.mismatch(len(network.learners))
    return None if mismatch is None else mismatch[0, 0]
