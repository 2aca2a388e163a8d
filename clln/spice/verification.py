"""Every check against ngspice, run together."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from clln.learning.corrections import Sampler
from clln.learning.pool import Progress
from clln.resources import worker_count
from clln.spec import Positive, checked
from clln.spice import closed_loop, operating_points
from clln.spice.closed_loop import Trajectories
from clln.spice.design import Design
from clln.spice.extraction import summarise
from clln.spice.measurements import Measurement, cases_of, measure
from clln.spice.ngspice import TIME_LIMIT
from clln.spice.operating_points import Comparison

VOLTS_APART = 1e-8
TRAJECTORY_SHARE = 0.02
GAIN_SHARE = 0.05


@dataclass(frozen=True)
class Check:
    subject: str
    name: str
    value: float
    limit: float
    unit: str = "1"

    @property
    def passed(self) -> bool:
        return self.value <= self.limit


@dataclass(frozen=True, eq=False)
class DesignReport:
    name: str
    design: Design
    measurements: Sequence[Measurement]
    loop: Trajectories

    def varying(self, what: str) -> list[Measurement]:
        return [each for each in self.measurements if each.case.varies == what]

    @property
    def sampler(self) -> Sampler:
        """The design as the engine takes it."""
        return summarise([each.extraction.sampler for each in self.varying("mismatch")])

    @property
    def corners(self) -> list[Measurement]:
        return [each for each in self.measurements if each.case.varies != "mismatch"]

    @property
    def is_modelled(self) -> bool:
        """Whether `sampler` can stand in for the circuit, however good or bad the circuit is."""
        return self._gain_error <= GAIN_SHARE and all(
            each.misfit <= 1 for each in self.varying("mismatch")
        )

    @property
    def _gain_error(self) -> float:
        return max(abs(each.extraction.signal_gain - 1) for each in self.varying("mismatch"))

    @property
    def checks(self) -> Iterator[Check]:
        for what in dict.fromkeys(each.case.varies for each in self.measurements):
            misfit = max(each.misfit for each in self.varying(what))
            yield Check(self.name, f"model's misfit over {what}", misfit, 1)
        yield Check(self.name, "error of the signal's gain", self._gain_error, GAIN_SHARE)
        left = float(np.sqrt(np.mean([each.residual**2 for each in self.varying("mismatch")])))
        yield Check(self.name, "RMS residual", left, self.design.residual_limit, "V")
        yield Check(self.name, "closed-loop gates", self.loop.disagreement, TRAJECTORY_SHARE)


@dataclass(frozen=True, eq=False)
class Report:
    designs: Sequence[DesignReport]
    uncorrected: Trajectories
    operating_points: Sequence[Comparison]

    @property
    def checks(self) -> list[Check]:
        worst: dict[str, float] = {}
        for each in self.operating_points:
            worst[each.law] = max(worst.get(each.law, 0), each.difference)
        return [
            *(Check(law, "operating points", v, VOLTS_APART, "V") for law, v in worst.items()),
            Check(
                "no sampler", "closed-loop gates", self.uncorrected.disagreement, TRAJECTORY_SHARE
            ),
            *(check for design in self.designs for check in design.checks),
        ]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def describe(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "checks": [asdict(check) | {"passed": check.passed} for check in self.checks],
            "operating_points": list(map(asdict, self.operating_points)),
            "samplers": {d.name: d.sampler.describe() for d in self.designs if d.is_modelled},
        }


@checked
def _seconds(time_limit: Positive) -> float:
    return time_limit


def verify(
    designs: Mapping[str, Design],
    *,
    seed: int = 0,
    workers: int | None = None,
    time_limit: float = TIME_LIMIT,
    progress: Progress | None = None,
) -> Report:
    """Measure each design and check the engine against it. `time_limit` is for one ngspice run."""
    limit = _seconds(time_limit)
    learn = functools.partial(closed_loop.learn, seed=seed, time_limit=limit)
    jobs: dict[Any, list[Callable[[], Any]]] = {
        name: [functools.partial(measure, design, case, limit) for case in cases_of(design, seed)]
        + [functools.partial(learn, design)]
        for name, design in designs.items()
    }
    jobs[None] = [
        functools.partial(operating_points.compare, law, size, seed, limit)
        for law in operating_points.LAWS
        for size in operating_points.SIZES
    ] + [learn]
    queue = [(name, job) for name, group in jobs.items() for job in group]
    found: dict[Any, list[Any]] = {name: [] for name in jobs}
    with ThreadPoolExecutor(worker_count(workers)) as pool:
        for done, result in enumerate(pool.map(lambda item: item[1](), queue)):
            found[queue[done][0]].append(result)
            if progress:
                progress((done + 1) / len(queue))
    *points, uncorrected = found.pop(None)
    reports = [DesignReport(name, designs[name], got[:-1], got[-1]) for name, got in found.items()]
    return Report(reports, uncorrected, points)
