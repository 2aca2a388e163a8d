"""Named parameters with Gaussian priors, and robust least squares over them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from clln.errors import ConvergenceError
from clln.spec import FloatArray

Values: TypeAlias = dict[str, FloatArray]
Priors: TypeAlias = dict[str, tuple[ArrayLike, float]]  # mean and width
# Misses (row,) and their derivatives (row, parameter), if asked for, in units of a typical miss.
Block: TypeAlias = tuple[FloatArray, FloatArray | None]
Model: TypeAlias = Callable[[Values, bool], Iterable[Block]]
_CAUCHY = 2.4  # typical misses at which a residual's weight halves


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


@dataclass(frozen=True)
class Estimate:
    values: Values
    errors: Values  # one standard deviation
    undetermined: dict[str, list[int]]  # the data do not halve the prior's width


def estimate(
    parameters: Parameters,
    model: Model,
    iterations: int,
    redundancy: float = 1.0,
    tick: Callable[[], None] = lambda: None,
    starts: Iterable[Mapping[str, float]] = ({},),
) -> Estimate:
    """Levenberg and Marquardt's method with Cauchy's loss. The model's blocks are the units that
    count as independent: misses within one may be correlated, and the errors allow for that.
    Against the prior, `redundancy` misses count as one. The search begins at the best of
    `starts`, each of which overrides some of the prior's means."""
    width, identity = parameters.width, np.eye(len(parameters))

    def cost(point: FloatArray) -> float:
        try:
            blocks = list(model(parameters.named(parameters.mean + width * point), False))
        except ConvergenceError:
            return np.inf
        total = sum(np.log1p((misses / _CAUCHY) ** 2).sum() for misses, _ in blocks)
        return float(_CAUCHY**2 * total / redundancy + point @ point)

    def point_of(start: Mapping[str, float]) -> FloatArray:
        vector = parameters.mean.copy()
        for name, value in start.items():
            vector[parameters.columns[name]] = value
        return (vector - parameters.mean) / width

    lowest, at = min(((cost(x), x) for x in map(point_of, starts)), key=lambda pair: pair[0])
    damping = 1.0
    for _ in range(iterations):
        curvature, pulls = identity.copy(), []
        for misses, slopes in model(parameters.named(parameters.mean + width * at), True):
            assert slopes is not None
            root = 1 / np.sqrt(redundancy * (1 + (misses / _CAUCHY) ** 2))
            slopes = slopes * width * root[:, None]
            curvature += slopes.T @ slopes
            pulls.append(slopes.T @ (root * misses))
        gradient, before = np.sum(pulls, axis=0) + at, lowest
        for _ in range(6):
            trial = at - np.linalg.solve(curvature + damping * identity, gradient)
            if (reached := cost(trial)) < lowest:
                at, lowest, damping = trial, reached, damping / 5
                break
            damping = max(6 * damping, 1.0)
        tick()
        if before - lowest < 2e-3 * lowest:
            break
    # The larger of two accounts: the curvature's, and the scatter of the blocks' own pulls.
    covariance = np.linalg.inv(curvature)
    scatter = ((np.array(pulls) @ covariance) ** 2).sum(axis=0)
    shrunk = np.sqrt(np.maximum(covariance.diagonal(), np.minimum(scatter, 1)))
    vague = {name: np.flatnonzero(x > 0.5).tolist() for name, x in parameters.named(shrunk).items()}
    return Estimate(
        values=parameters.named(parameters.mean + width * at),
        errors=parameters.named(width * shrunk),
        undetermined={name: entries for name, entries in vague.items() if entries},
    )
