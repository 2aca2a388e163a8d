"""The health of each edge's learning, from a result."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from clln.analysis.sensitivity import gradient
from clln.circuit.network import Network
from clln.errors import InputError
from clln.learning.job import panel
from clln.learning.stored import as_runs, check_network, device_of, mismatch_of, seeded_by, traced
from clln.tasks.task import Task


def at_rail(result: xr.Dataset, within: float = 1e-3) -> xr.DataArray:
    """-1 where a final gate is `within` volts of the low rail, +1 at the high rail, and else 0."""
    device, gates = device_of(result), result["gates"]
    if device.board:
        raise InputError("Each edge of a twin has its own rails. Compare with device.board.setups.")
    side = 1.0 * (gates >= device.highest_gate - within) - (gates <= device.lowest_gate + within)
    return side.where(gates.notnull()).rename("at_rail").drop_attrs(deep=False)


def signal_to_bias(result: xr.Dataset, corrected: bool = False) -> xr.DataArray:
    """|clean signal| / |bias| of each edge at each traced time, or / |residual| if `corrected`.

    Below one, an edge follows its error and not the task.
    """
    error = traced(result, "residual" if corrected else "bias")
    ratio = abs(traced(result, "signal")) / abs(error)
    return ratio.rename("signal_to_bias").drop_attrs(deep=False)


def alignment(network: Network, tasks: Task | Sequence[Task], result: xr.Dataset) -> xr.Dataset:
    """At each traced time, the cosine between steepest descent on the loss and the mean update:
    as an ideal circuit would make it (`clean`), as read (`raw`), and as `applied`."""
    runs, by_name = as_runs(result), {task.name: task for task in panel(tasks)}
    check_network(runs, network)
    gates = traced(runs, "gates")
    descent = xr.full_like(gates, np.nan)
    seeded_by(runs)
    for row, name in enumerate(runs["task"].values.tolist()):
        if name not in by_name:
            raise InputError(f"The result holds the task {name}. Pass it in `tasks`.")
        for column in np.flatnonzero(~runs["failed"].values[row]):
            mismatch = mismatch_of(runs.isel(task=row, draw=column), network)
            descent.values[row, column] = [
                -gradient(network, by_name[name], snapshot, mismatch)
                for snapshot in gates.values[row, column]
            ]
    signal = traced(runs, "signal")
    updates = {
        "clean": signal,
        "raw": signal + runs["trace_bias"],
        "applied": signal + runs["trace_residual"],
    }
    cosines = xr.Dataset(
        {
            name: (update * descent).sum("edge")
            / np.sqrt((update**2).sum("edge") * (descent**2).sum("edge"))
            for name, update in updates.items()
        }
    )
    return cosines.squeeze([dim for dim in ("task", "draw", "time") if dim not in result.dims])
