"""The health of each edge's learning, from a result."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from clln.analysis.bench import set_up
from clln.analysis.parts import runs_of
from clln.analysis.sensitivity import gradient
from clln.circuit.network import Network
from clln.errors import InputError
from clln.learning.job import panel
from clln.learning.stored import as_runs, check_network, seeded_by, traced
from clln.tasks.task import Task


def at_rail(
    result: xr.Dataset,
    within: float = 1e-3,
    *,
    network: Network | None = None,
    task: Task | None = None,
) -> xr.DataArray:
    """-1 where a final gate is `within` volts of the low rail, +1 at the high rail, and else 0.

    A twin's rails depend on how it was wired, so it needs the `network` and one `task`.
    """
    device, gates = runs_of(result).device, result["gates"]
    low, high = np.array([[device.lowest_gate], [device.highest_gate]])
    if device.board:
        if network is None or task is None:
            raise InputError("Each edge of a twin has its own rails. Give `network` and `task`.")
        bench = set_up(network, task, gates.fillna(0), None)
        assert bench.rails is not None
        low, high = bench.wiring.by_edge(bench.rails)
    side = 1.0 * (gates.values >= high - within) - (gates.values <= low + within)
    side[np.isnan(gates.values)] = np.nan
    return gates.copy(deep=False, data=side).rename("at_rail").drop_attrs(deep=False)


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
    seeded_by(runs)
    gates, signal = traced(runs, "gates"), traced(runs, "signal")
    descent = np.full(gates.shape, np.nan)
    for row, name in enumerate(runs["task"].values.tolist()):
        if name not in by_name:
            raise InputError(f"The result holds the task {name}. Pass it in `tasks`.")
        if len(draws := np.flatnonzero(~runs["failed"].values[row])):
            descent[row, draws] = -gradient(network, by_name[name], gates[row, draws])
    cosines = {}
    for name, error in [("clean", None), ("raw", "bias"), ("applied", "residual")]:
        update = signal.values + (traced(runs, error).values if error else 0)
        a, b = update.take(network.learners, -1), descent.take(network.learners, -1)
        with np.errstate(invalid="ignore"):  # where every sample is satisfied
            cosine = np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
        cosines[name] = signal.dims[:-1], cosine
    found = xr.Dataset(cosines, signal.isel(edge=0, drop=True).coords)
    return found.squeeze([dim for dim in ("task", "draw", "time") if dim not in result.dims])
