"""Named parameters with Gaussian priors, and robust least squares over them."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from clln.errors import ConvergenceError
from clln.learning.pool import Progress
from clln.spec import FloatArray

Values: TypeAlias = dict[str, FloatArray]
Priors: TypeAlias = dict[str, tuple[ArrayLike, float]]  # mean and width
_CAUCHY = 2.4  # typical misses at which a residual's weight halves
# Steps to try, in turn: a damping, and how much of the last two steps to repeat. Errors that stand
# in for each other make a long, bent valley, along which plain steps crawl.
_TRIALS = [
    *[(1, 0), (4, 0), (32, 0), (256, 0), (1, 0.3), (4, 0.3), (4, 0.7), (4, 1.2)],
    *[(0, 0), (16, 0), (128, 0), (1024, 0), (8192, 0), (16, 0.5), (128, 0.5), (1024, 0.5)],
]
_FAR = 0.05  # of the cost: while a step gains more, rough slopes serve
# A smaller gain in three steps ends the search: a share of the cost, or one standard deviation.
_SETTLED, _CHANCE = 2e-3, 1.0
_HEAT = 3  # steps from each start
_USUAL_ITERATIONS = 24


class Parameters:
    """Each has a prior mean and width. The solver works in widths from the mean."""

    def __init__(self, priors: Priors) -> None:
        means = [np.atleast_1d(np.asarray(mean, dtype=float)) for mean, _ in priors.values()]
        ends = np.cumsum([len(mean) for mean in means]).tolist()
        self.columns = dict(zip(priors, map(slice, [0, *ends], ends), strict=False))
        self.mean = np.concatenate(means)
        self.width = np.repeat([width for _, width in priors.values()], np.diff([0, *ends]))

    def __len__(self) -> int:
        return len(self.mean)

    def named(self, vector: FloatArray) -> Values:
        return {name: vector[span] for name, span in self.columns.items()}

    def values_at(self, place: FloatArray) -> Values:
        return self.named(self.mean + self.width * place)

    def place_of(self, values: Mapping[str, float]) -> FloatArray:
        """With the others at their means."""
        vector = self.mean.copy()
        for name, value in values.items():
            vector[self.columns[name]] = value
        return (vector - self.mean) / self.width


@dataclass(frozen=True, kw_only=True)
class Model:
    """Misses are in units of a typical one, and come in blocks that count as independent. Those
    within a block may be correlated, and the errors allow for that."""

    misses: Callable[[Sequence[Values]], list[FloatArray]]  # (candidate, row); NaN if one fails
    slopes: Callable[[Values, bool], Iterable[FloatArray]]  # (row, parameter); rough ones if True
    at_once: int = 1  # candidates that cost as much as one
    redundancy: float = 1.0  # misses that count as one against the prior


class _Point(NamedTuple):
    place: FloatArray
    cost: float
    misses: list[FloatArray]


@dataclass(frozen=True)
class Estimate:
    values: Values
    errors: Values  # one standard deviation
    undetermined: dict[str, list[int]]  # the data do not halve the prior's width


def estimate(
    parameters: Parameters,
    model: Model,
    progress: Progress,
    starts: Sequence[Mapping[str, float]] = ({},),
) -> Estimate:
    """Levenberg and Marquardt's method with Cauchy's loss. Each of `starts` overrides some of the
    prior's means, and the search goes on from the one that leads after a few steps.

    SciPy's needs the whole Jacobian at once, and tries one point at a time."""
    searches, iterations = [_Search(parameters, model, x) for x in starts], itertools.count()

    def advance(search: _Search) -> None:
        done = next(iterations)
        progress(done / max(_USUAL_ITERATIONS, done + 2))
        search.advance()

    for search in searches:
        for _ in range(_HEAT):
            advance(search)
    leader = min(searches, key=lambda search: search.at.cost)
    while not leader.settled:
        advance(leader)
    progress(1.0)
    # The larger of two accounts: the curvature's, and the scatter of the blocks' own pulls.
    covariance = np.linalg.inv(leader.curvature)
    scatter = ((leader.pulls @ covariance) ** 2).sum(axis=0)
    shrunk = np.sqrt(np.maximum(covariance.diagonal(), np.minimum(scatter, 1)))
    vague = {name: np.flatnonzero(x > 0.5).tolist() for name, x in parameters.named(shrunk).items()}
    return Estimate(
        values=parameters.values_at(leader.at.place),
        errors=parameters.named(parameters.width * shrunk),
        undetermined={name: entries for name, entries in vague.items() if entries},
    )


class _Search:
    """The way down from one start."""

    def __init__(self, parameters: Parameters, model: Model, start: Mapping[str, float]) -> None:
        self._parameters, self._model, self._rough, self.settled = parameters, model, True, False
        self._path = [self._best_of([parameters.place_of(start)])]

    @property
    def at(self) -> _Point:
        return self._path[-1]

    def advance(self) -> None:
        before = self.at
        self.curvature, self.pulls = self._normal_equations()
        self._path.append(at := self._step())
        gain = self._path[-4:][0].cost - at.cost
        stalled = at is before or gain < max(_SETTLED * at.cost, _CHANCE)
        self.settled = stalled and not self._rough
        self._rough &= before.cost - at.cost > max(_FAR * at.cost, _CHANCE)

    def _normal_equations(self) -> tuple[FloatArray, FloatArray]:
        """The curvature, and each block's share of the gradient."""
        parameters, model = self._parameters, self._model
        curvature, pulls = np.eye(len(parameters)), []
        slopes = model.slopes(parameters.values_at(self.at.place), self._rough)
        for misses, block in zip(self.at.misses, slopes, strict=True):
            root = 1 / np.sqrt(model.redundancy * (1 + (misses / _CAUCHY) ** 2))
            weighted = block * parameters.width * root[:, None]
            curvature += weighted.T @ weighted
            pulls.append(weighted.T @ (root * misses))
        return curvature, np.array(pulls)

    def _step(self) -> _Point:
        """The present point again, if no trial is better."""
        at, identity = self.at, np.eye(len(self._parameters))
        gradient, lately = self.pulls.sum(axis=0) + at.place, at.place - self._path[-3:][0].place
        move = functools.cache(lambda x: np.linalg.solve(self.curvature + x * identity, -gradient))
        for first in range(0, len(_TRIALS), self._model.at_once):
            trials = _TRIALS[first : first + self._model.at_once]
            places = [at.place + move(damping) + share * lately for damping, share in trials]
            with contextlib.suppress(ConvergenceError):
                if (trial := self._best_of(places)).cost < at.cost:
                    return trial
        return at

    def _best_of(self, places: Sequence[FloatArray]) -> _Point:
        blocks = self._model.misses([self._parameters.values_at(place) for place in places])
        losses = sum(np.log1p((misses / _CAUCHY) ** 2).sum(axis=1) for misses in blocks)
        costs = _CAUCHY**2 * losses / self._model.redundancy + np.square(places).sum(axis=1)
        if np.isnan(costs).all():
            raise ConvergenceError("The fit's replays did not converge. Check the gates' units.")
        best = int(np.nanargmin(costs))
        return _Point(places[best], costs[best], [misses[best] for misses in blocks])
