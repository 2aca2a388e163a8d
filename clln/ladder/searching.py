"""The worst parts that still meet a yield, at each size.

A run yields if its final error is no worse than that of the same run with ideal parts, plus an
allowance. The search steps down a logarithmic grid, and then halves the steps where the yield
crosses its target. Every value is a one-cell ladder, so it is stored and resumed like any other.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from clln.errors import InputError
from clln.ladder.limits import resampled_yields
from clln.ladder.protocol import Conditions, Protocol
from clln.ladder.runner import Ladder, campaign
from clln.ladder.search import Search
from clln.learning.pool import Progress
from clln.spec import FloatArray, IntArray, Place
from clln.statistics import interval
from clln.store import provenance


def tolerance(
    search: Search,
    protocol: Protocol | Place = "tolerance",
    out: Place | None = None,
    *,
    workers: int | None = None,
    memory: float | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Search under a protocol's conditions, sizes, tasks and draws. The rest is as for `run`.

    Returns the final errors over (edges, value, task, draw), NaN where a value was not tried.
    `tolerance_table` turns them into limits.
    """
    protocol = Protocol.resolve(protocol)
    grid, sizes = _checked_grid(search, protocol), sorted(protocol.sizes)
    described = protocol.replace(methods=["clean", search.method]).describe()
    described["search"] = search.describe()
    tries = len(sizes) * [2 + search.steps / 2 + 2 * search.halvings]  # about, for the time left
    weights = np.array(sizes) ** 2.4 / np.dot(np.array(sizes) ** 2.4, tries)
    done, tell = 0.0, progress or (lambda share: None)
    with campaign(described, out, workers, memory, client) as (folder, executor):

        def errors(size: int, value: float | None = None) -> xr.DataArray:
            """With ideal parts, unless a value is given."""
            nonlocal done
            changes = {} if value is None else {search.parameter: value}
            method = "clean" if value is None else search.method
            one = protocol.replace(sizes=[size], methods=[method], variants={"tried": changes})
            weight = weights[sizes.index(size)]
            ladder = Ladder(one).complete(
                folder, executor, lambda x: tell(min(done + x * weight, 0.99))
            )
            done += weight
            # A run that did not converge yields nothing.
            return ladder["final_error"].isel(variant=0, arm=0, edges=0, drop=True).fillna(np.inf)

        clean = list(map(errors, sizes))
        tried = np.full((len(sizes), len(grid), *clean[0].shape), np.nan)
        for size, ideal, found in zip(sizes, clean, tried, strict=True):
            _explore(search, grid, found, ideal.values, functools.partial(errors, size))
        result = xr.Dataset(
            {
                "final_error": (("edges", "value", "task", "draw"), tried),
                "clean_error": (("edges", "task", "draw"), np.array(clean)),
            },
            {"edges": [2 * size**2 for size in sizes], "value": grid, **clean[0].coords},
            provenance("tolerance", described),
        )
        if folder:
            folder.conclude(result)
    return result


def _checked_grid(search: Search, protocol: Protocol) -> FloatArray | IntArray:
    if protocol.variants or protocol.sweep:
        raise InputError(
            "A tolerance search takes one set of conditions. Remove variants and sweep."
        )

    def conditions(value: float) -> Conditions:
        return protocol.replace(sweep={search.parameter: [value]}).conditions.popitem()[1]

    ends = [conditions(value) for value in (search.best, search.worst)]
    if len({(end.law, end.settings(8, search.method, 1, 0)) for end in ends}) == 1:
        raise InputError(
            f"{search.parameter} has no effect on {search.method}. Choose a method that uses it."
        )
    present: Any = ends[0]
    for name in search.parameter.split("."):
        present = getattr(present, name)
    return search.grid(whole=isinstance(present, int))


def _explore(
    search: Search,
    grid: FloatArray | IntArray,
    found: FloatArray,
    clean: FloatArray,
    errors_at: Callable[[float], xr.DataArray],
) -> None:
    """Fill `found` until the yield is surely below its target, then where it might cross it."""
    bounds: dict[int, tuple[float, float, float]] = {}
    # A count can fall in step with the samples, and fail between two that pass.
    stride = 1 if grid.dtype.kind == "i" else 2**search.halvings

    def attempt(at: int) -> None:
        found[at] = errors_at(grid[at].item())
        bounds[at] = interval(resampled_yields(found[at], clean, search))

    for at in range(0, len(found), stride):
        attempt(at)
        if bounds[at][2] < search.target:
            break
    for _ in range(search.halvings):
        steps, middles = list(itertools.pairwise(sorted(bounds))), set()
        for side in range(3):  # the yield, and each end of its interval
            failing = [(a + b) // 2 for a, b in steps if bounds[b][side] < search.target]
            middles.update(failing[:1] if bounds[0][side] >= search.target else [])
        for at in sorted(middles - bounds.keys()):
            attempt(at)
