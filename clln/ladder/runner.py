"""Running a ladder."""

import contextlib

import numpy as np
import xarray as xr

from clln.errors import InputError
from clln.ladder.folder import Folder, claim
from clln.ladder.protocol import Protocol
from clln.ladder.shards import Cell, cells_of, figures_of_merit
from clln.learning.pool import Progress, run_jobs, worker_count
from clln.learning.results import collect
from clln.spec import Place
from clln.store import provenance

MOST_RUNS = 20_000_000


def run(
    protocol: Protocol | Place = "scaling",
    out: Place | None = None,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Run a ladder, by name, file or object. Returns (variant, arm, edges, task, draw),
    where an arm is a method.

    With `out`, finished work is stored in that folder, and work found there is not done again.
    """
    if not isinstance(protocol, Protocol):
        protocol = Protocol.load(protocol)
    workers, cells = worker_count(workers), cells_of(protocol)
    runs = len(cells) * len(protocol.radii) * len(protocol.rotations) * protocol.draws
    if runs > MOST_RUNS:
        raise InputError(f"The ladder has {runs:,} runs. The limit is {MOST_RUNS:,}: split it.")
    with contextlib.nullcontext() if out is None else claim(out, protocol.describe()) as folder:
        pieces = _compute(list(dict.fromkeys(cells.values())), protocol, folder, workers, progress)
        result = _assemble(protocol, {key: pieces[cell] for key, cell in cells.items()})
        if folder:
            folder.conclude(result)
    return result


def _compute(
    cells: list[Cell],
    protocol: Protocol,
    folder: Folder | None,
    workers: int,
    progress: Progress | None,
) -> dict[Cell, list[xr.Dataset]]:
    pieces = {cell: folder.finished(cell) if folder else [] for cell in cells}
    shards = {}
    for cell in reversed(cells):  # largest first, so that no long group runs alone at the end
        done = {draw for piece in pieces[cell] for draw in piece["draw"].values.tolist()}
        if missing := sorted(set(range(protocol.draws)) - done):
            shards.update({cell.job(shard.draws): shard for shard in cell.split(missing)})
    with contextlib.closing(run_jobs(list(shards), workers, progress)) as ended:
        for job, outcomes in ended:
            piece = figures_of_merit(collect(job, outcomes))
            if folder:
                folder.keep(shards[job], piece)
            pieces[shards[job].cell].append(piece)
    return pieces


def _assemble(
    protocol: Protocol, pieces: dict[tuple[str, str, int], list[xr.Dataset]]
) -> xr.Dataset:
    variants, sizes = list(protocol.conditions), sorted(protocol.sizes)
    example = next(iter(pieces.values()))[0]
    coords = {
        "variant": variants,
        "arm": list(protocol.methods),  # `method` is taken: it is an argument of xarray's sel()
        "edges": [2 * size**2 for size in sizes],
        "task": example["task"].values.tolist(),
        "draw": np.arange(protocol.draws),
    }
    shape = tuple(map(len, coords.values()))
    variables = {}
    for name, variable in example.data_vars.items():
        values = np.zeros(shape, variable.dtype)
        for (variant, method, size), found in pieces.items():
            cell = values[
                variants.index(variant), protocol.methods.index(method), sizes.index(size)
            ]
            for piece in found:
                draws = piece.variables["draw"].values
                wanted = draws < protocol.draws
                cell[:, draws[wanted]] = piece.variables[name].values[:, wanted]
        variables[name] = (list(coords), values, variable.attrs)
    attrs = provenance("ladder", protocol.describe())
    return xr.Dataset(variables, {**coords, "size": ("edges", sizes)}, attrs)
