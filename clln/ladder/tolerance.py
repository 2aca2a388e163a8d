"""The worst parts that still meet a yield, at each size.

A run yields if its final error is no worse than that of the same run with ideal parts, plus an
allowance. The search steps down a logarithmic grid, and then halves the steps where the yield
crosses its target. Every value is a one-cell ladder, so it is stored and resumed like any other.
"""

import contextlib
import itertools
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field, model_validator

from clln.errors import InputError
from clln.ladder.executors import executor_for
from clln.ladder.folder import claim
from clln.ladder.protocol import AnyMethod, Conditions, Protocol
from clln.ladder.runner import Ladder
from clln.learning.pool import Progress
from clln.spec import FloatArray, IntArray, Place, Positive, Real, Spec, Whole
from clln.statistics import interval, resampled_means
from clln.store import configuration_of, provenance

RESULT = "tolerance.h5"
# Where to look by default, from the best value to the worst, by a field's name without `_spread`.
_RANGES = {
    "gain": (1e-3, 1.0),
    "input_offset": (1e-4, 1.0),
    "output_offset": (1e-4, 1e3),
    "threshold": (1e-4, 1.0),
    "strength": (1e-4, 1.0),
    "common_mode": (1e-5, 1.0),
    "gate_leakage": (1e-6, 10.0),
    "dead_fraction": (1e-3, 1.0),
    "read_noise": (1e-2, 1e3),
    "wander": (1e-3, 1e2),
    "error_scale": (1e-3, 1e2),
    "gain_error": (1e-5, 1.0),
    "pedestal": (1e-7, 1e-2),
    "offset": (1e-7, 1e-2),
    "droop": (1e-2, 1e3),
    "noise": (1e-5, 1.0),
    "time_constant": (1e-6, 1e-2),
    "switch_resistance": (1e2, 1e7),
    "injected_charge": (1e-16, 1e-10),
    "bias_current": (1e-12, 1e-5),
    "refresh": (1, 256),
}
_LARGER_IS_BETTER = {"sampler.capacitance": (1e-8, 1e-13), "sampler.acquisition_time": (1e-4, 1e-8)}


class Search(Spec):
    parameter: str  # as in a sweep: "device.read_noise", "sampler.pedestal", "error_scale"
    # Yield falls from the best value to the worst, which for a capacitor is the smaller.
    best: Positive
    worst: Positive
    method: AnyMethod = "sdil-cds"
    target: Annotated[Real, Field(gt=0, le=1)] = 0.9
    allowance: Annotated[Real, Field(ge=0, lt=1)] = 0.0  # more wrong samples, as a share
    steps: Annotated[Whole, Field(ge=1, le=100)] = 6  # of the first grid
    halvings: Annotated[Whole, Field(ge=0, le=8)] = 3

    @model_validator(mode="before")
    @classmethod
    def _usual_range(cls, keys: dict[str, Any]) -> dict[str, Any]:
        name = str(keys.get("parameter"))
        stem = re.sub(r"^\w+\.|_(spread|mean)$", "", name)
        span = _LARGER_IS_BETTER.get(name) or _RANGES.get(stem)
        if "." not in name and name not in Conditions.model_fields:
            raise InputError(
                f"Say whose {name!r} it is, as in device.read_noise or sampler.offset_spread."
            )
        if span is None and not {"best", "worst"} <= keys.keys():
            raise InputError(
                f"There is no usual range for {name!r}. Check the name, or give best and worst."
            )
        return dict(zip(("best", "worst"), span or (), strict=False)) | keys

    @model_validator(mode="after")
    def _spans_something(self) -> Self:
        if self.best == self.worst:
            raise InputError(f"best and worst are both {self.best:g}. Give a range to search.")
        return self

    def grid(self, whole: bool) -> FloatArray | IntArray:
        """Every value that may be tried, from the best to the worst."""
        values = np.geomspace(self.best, self.worst, self.steps * 2**self.halvings + 1)
        if whole:
            return np.array(list(dict.fromkeys(map(round, values))))
        return np.array([float(f"{value:.5g}") for value in values])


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
    protocol = protocol if isinstance(protocol, Protocol) else Protocol.load(protocol)
    grid, sizes = _checked_grid(search, protocol), sorted(protocol.sizes)
    described = protocol.replace(methods=["clean", search.method]).describe()
    described["search"] = search.describe()
    tries = len(sizes) * [2 + search.steps / 2 + 2 * search.halvings]  # about, for the time left
    weights = np.array(sizes) ** 2.4 / np.dot(np.array(sizes) ** 2.4, tries)
    done, tell = 0.0, progress or (lambda share: None)
    with (
        executor_for(workers, memory, client) as executor,
        contextlib.nullcontext() if out is None else claim(out, described) as folder,
    ):

        def errors(size: int, method: str, changes: dict[str, float]) -> xr.DataArray:
            nonlocal done
            one = protocol.replace(sizes=[size], methods=[method], variants={"tried": changes})
            weight = weights[sizes.index(size)]
            ladder = Ladder(one).complete(
                folder, executor, lambda x: tell(min(done + x * weight, 0.99))
            )
            done += weight
            # A run that did not converge yields nothing.
            return ladder["final_error"].isel(variant=0, arm=0, edges=0, drop=True).fillna(np.inf)

        clean = [errors(size, "clean", {}) for size in sizes]
        tried = np.full((len(sizes), len(grid), *clean[0].shape), np.nan)
        for size, ideal, found in zip(sizes, clean, tried, strict=True):
            _explore(
                search,
                # A count can fall in step with the samples, and fail between two that pass.
                1 if grid.dtype.kind == "i" else 2**search.halvings,
                found,
                ideal.values,
                lambda at, size=size: (
                    errors(size, search.method, {search.parameter: grid[at].item()}).values
                ),  # type: ignore[misc]
            )
        result = xr.Dataset(
            {
                "final_error": (("edges", "value", "task", "draw"), tried),
                "clean_error": (("edges", "task", "draw"), np.array(clean)),
            },
            {"edges": [2 * size**2 for size in sizes], "value": grid, **clean[0].coords},
            provenance("tolerance", described),
        )
        if folder:
            folder.conclude(result, RESULT)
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
    stride: int,
    found: FloatArray,
    clean: FloatArray,
    errors_at: Callable[[int], FloatArray],
) -> None:
    """Fill `found` until the yield is surely below its target, then where it might cross it."""
    bounds: dict[int, tuple[float, float, float]] = {}

    def attempt(at: int) -> None:
        found[at] = errors_at(at)
        bounds[at] = interval(_yields(found[at], clean, search))

    for at in range(0, len(found), stride):
        attempt(at)
        if bounds[at][2] < search.target:
            break
    for _ in range(search.halvings):
        crossings = {
            next(
                (
                    (a, b)
                    for a, b in itertools.pairwise(sorted(bounds))
                    if bounds[b][side] < search.target
                ),
                None,
            )
            for side in range(3)  # the yield, and each end of its interval
            if bounds[0][side] >= search.target
        }
        for first, second in sorted(pair for pair in crossings if pair and pair[1] > pair[0] + 1):
            attempt((first + second) // 2)


def _yields(errors: FloatArray, clean: FloatArray, search: Search) -> FloatArray:
    good = np.isfinite(errors) & (errors <= clean + search.allowance + 1e-12)
    return resampled_means(good.astype(np.float64))


def search_of(result: xr.Dataset) -> Search:
    if result.attrs.get("kind") != "tolerance":
        raise InputError("This needs the result of a tolerance search, with its attributes.")
    return Search(**configuration_of(result)["search"])


def yield_curves(result: xr.Dataset) -> dict[int, tuple[FloatArray, FloatArray]]:
    """For each size: the values tried, and their yields as (value, resample)."""
    curves, search = {}, search_of(result)
    result = result if "edges" in result.dims else result.expand_dims("edges")
    for edges in result["edges"].values.tolist():
        part = result.sel(edges=edges).dropna("value", subset=["final_error"])
        yields = _yields(part["final_error"].values, part["clean_error"].values, search)
        curves[edges] = part["value"].values, yields
    return curves


def tolerance_table(result: xr.Dataset) -> pd.DataFrame:
    """For each size, the `limit` at which the yield first falls below its target, with a 95%
    interval. It is 0 or inf where that lies beyond the values searched."""
    search, rows = search_of(result), []
    way = 1 if search.worst > search.best else -1
    for edges, (values, yields) in yield_curves(result).items():
        # The logarithm of each resample's crossing, by straight lines between the values tried.
        below, logs = yields < search.target, np.log(values)
        after, resample = below.argmax(axis=0), np.arange(yields.shape[1])
        before = np.maximum(after - 1, 0)
        upper, lower = yields[before, resample], yields[after, resample]
        share = (upper - search.target) / np.maximum(upper - lower, 1e-12)
        if values.dtype.kind == "i":  # the last count that passes
            share = np.zeros_like(share)
        crossing = logs[before] + share * (logs[after] - logs[before])
        crossing = np.where(
            below[0], -way * math.inf, np.where(below.any(axis=0), crossing, way * math.inf)
        )
        low, high = np.percentile(crossing[1:], [2.5, 97.5], method="inverted_cdf")
        limits = dict(zip(("limit", "low", "high"), np.exp([crossing[0], low, high]), strict=True))
        rows.append({"edges": edges, "parameter": search.parameter, **limits, "tried": len(values)})
    return pd.DataFrame(rows)
