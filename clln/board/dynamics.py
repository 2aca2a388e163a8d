"""Fitting each edge's learning circuit and rails, by replaying short windows from measured gates.

All errors of one edge act through that edge's rate. So the derivatives need one run for each edge,
with a little more charge per pulse, and one for each kind of error, to say what charge it is worth.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from clln.board.estimation import Estimate, Model, Parameters, Priors, Values, estimate
from clln.board.recording import Recording
from clln.board.replaying import Player
from clln.board.statics import evenly
from clln.devices.board import REFERENCE_GATE
from clln.devices.device import Device
from clln.engine.lanes import LANES
from clln.errors import ConvergenceError
from clln.learning.pool import Progress
from clln.spec import FloatArray


class Population(NamedTuple):
    """The prior of one error over the edges. That of a `positive` one is of its logarithm."""

    mean: float
    doubt: float  # about the mean
    spread: float
    positive: bool = False


RATE_ERRORS = {
    "charge": Population(0.0, 2e-5, 2e-5),
    "creep": Population(0.0, 0.02, 0.01),
    "gain": Population(0.0, 2.0, 0.3, positive=True),
    "gain_split": Population(0.0, 0.01, 0.01),
    "input_offset": Population(0.0, 2e-3, 2e-3),
    "common_mode": Population(0.0, 0.005, 0.005),
    "output_offset": Population(0.0, 10.0, 8.0),
    "gate_feedback": Population(0.0, 2.0, 1.0),
    "pickup": Population(0.0, 50.0, 80.0),
    "crosstalk": Population(0.0, 0.01, 0.03),
    "rise_limit": Population(4.0, 2.0, 0.2, positive=True),
    "fall_limit": Population(4.0, 2.0, 0.2, positive=True),
    "rise_slope": Population(0.0, 0.3, 0.05),
    "fall_slope": Population(0.0, 0.3, 0.05),
}
_AT_RAIL = 5e-3  # V
_TRIAL = 0.01  # of a spread
_STEP, _MOST_STRIDE = 4e-4, 64  # s of learning, and steps of the board, in one simulated step
_COARSER = 3  # times that step, for rough derivatives. Near the optimum, they point astray.
_PIECE = 16  # steps that are too few for learning to answer a change of rate
_SHORTEST, _LONGEST = 0.02, 1.5  # s of learning in a window
_EACH, _IN_ALL = 3.2, 24.0  # s of learning in the windows of a recording, and of a fit
_GATE_NOISE, _RATE_MISS, _MEMORY = 3e-3, 0.3, 0.4  # V, V/s and s, for a window's typical miss
_OUTPUT_NOISE, _OUTPUT_MISS = 1e-3, 0.1  # V, and relative


def windows(recording: Recording, budget: float = _EACH) -> list[tuple[int, int]]:
    """Pairs of snapshots: the earliest ones, and then a spread of the others."""
    times, waits = recording.protocol.times, recording.protocol.clock_time
    clock = times if waits is None else np.append(0, waits.cumsum())
    found, first = [], 0
    for last in range(1, len(times)):
        span = times[last] - times[first]
        idle = span < _SHORTEST / 20 and clock[last] - clock[first] > 0.8  # shows the creep alone
        if span >= max(_SHORTEST, min(0.3 * times[first], 0.1)) or idle:
            found += [(first, last)] if span <= _LONGEST else []
            first = last
    spans = np.array([times[last] - times[first] for first, last in found])
    early = int((spans.cumsum() <= budget / 2).sum())
    order = np.append(np.arange(early), early + evenly(len(found) - early))
    return [found[index] for index in sorted(order[spans[order].cumsum() <= budget])]


def by_edge(values: Values) -> Values:
    """Each rate error, from its mean and the deviations."""
    sums = {name: values[f"mean_{name}"] + values[name] for name in RATE_ERRORS}
    return {name: np.exp(x) if RATE_ERRORS[name].positive else x for name, x in sums.items()}


def fit_dynamics(
    recordings: Sequence[Recording],
    rails: Priors,
    build: Callable[[Values], Device],
    pool: Executor,
    progress: Progress,
) -> Estimate:
    """The recordings share their terminals. `build` makes a twin with that one set-up."""
    edges, priors = np.zeros(recordings[0].gates.shape[1]), dict(rails)
    for name, prior in RATE_ERRORS.items():
        priors |= {f"mean_{name}": (prior.mean, prior.doubt), name: (edges, prior.spread)}
    for name in ("clamp_offset", "feedback_offset"):
        priors[name] = np.zeros(len(recordings[0].terminals[1])), 5e-3
    parameters, usable = Parameters(priors), list(filter(windows, recordings))
    budget = float(np.clip(_IN_ALL / len(usable), _LONGEST, _EACH))

    stretches = [_Windows(item, windows(item, budget)) for item in usable]
    expected = parameters.named(parameters.mean)
    base, base_errors = build(expected), _errors(expected)

    def misses(candidates: Sequence[Values]) -> list[FloatArray]:
        """Each candidate has a lane, as a change to one device."""
        each = [_errors(values) for values in candidates]
        errors = {name: np.array([x[name] for x in each]) for name in base_errors}
        changes = {name: errors[name] - base_errors[name] for name in errors}
        rails = errors["lowest_gate"].min(), errors["highest_gate"].max()
        device = base.replace(lowest_gate=rails[0], highest_gate=rails[1])
        return list(pool.map(lambda item: item.misses(device, changes), stretches))

    def slopes(values: Values, rough: bool) -> Iterator[FloatArray]:
        device = build(values)
        return pool.map(lambda item: item.slopes(device, parameters, rough), stretches)

    model = Model(misses=misses, slopes=slopes, at_once=LANES)
    return estimate(parameters, model, progress, _starts(expected))


def _starts(expected: Values) -> list[dict[str, float]]:
    """A nearly linear circuit of the published gain, and one that saturates. That one drives the
    gate through a resistor, and so ever more slowly toward the rail."""
    slope = 1 / max(float(np.median(expected["highest_gate"])) - REFERENCE_GATE, 1.0)
    saturating = dict.fromkeys(["mean_gain", "mean_rise_limit", "mean_fall_limit"], 3.0)
    return [{}, saturating | {"mean_rise_slope": -slope, "mean_fall_slope": slope}]


def _errors(values: Values) -> Values:
    others = ("lowest_gate", "highest_gate", "clamp_offset", "feedback_offset")
    return by_edge(values) | {name: values[name] for name in others}


class _Windows:
    """How far the gates and outputs miss at the end of each window of one recording."""

    def __init__(self, recording: Recording, spans: Sequence[tuple[int, int]]) -> None:
        self._recording, self._spans, protocol = recording, spans, recording.protocol
        self._edges, (firsts, lasts) = recording.gates.shape[1], np.array(spans).T
        steps_a_second = protocol.steps.sum() / max(protocol.times[-1], 1e-12)
        self._stride = round(np.clip(_STEP * steps_a_second, 1, _MOST_STRIDE))
        durations = np.minimum(protocol.times[lasts] - protocol.times[firsts], _MEMORY)
        outputs = recording.outputs[lasts].reshape(len(spans), -1)
        self._measured = np.hstack([recording.gates[lasts], outputs])
        self._known = np.isfinite(self._measured)
        self._typical = np.hstack(
            [
                np.outer(np.hypot(_GATE_NOISE, _RATE_MISS * durations), np.ones(self._edges)),
                np.hypot(_OUTPUT_NOISE, _OUTPUT_MISS * outputs),
            ]
        )

    def misses(self, device: Device, changes: Values) -> FloatArray:
        return ((self._ends(device, changes, self._stride) - self._measured) / self._typical)[
            :, self._known
        ]

    def slopes(self, device: Device, parameters: Parameters, rough: bool) -> FloatArray:
        stride = self._stride * (_COARSER if rough else 1)
        protocol, edges = self._recording.protocol, self._edges
        assert device.board is not None
        setup, column = device.board.setups[0], parameters.columns
        sizes = np.repeat([0.1 * protocol.pulse, 1e-4], [edges, len(setup.outputs)])  # V
        trials = np.vstack([0 * sizes, np.diag(sizes)])  # the first run has none
        runs = []
        for rows in np.split(trials, range(LANES, len(trials), LANES)):
            offsets = dict.fromkeys(["clamp_offset", "feedback_offset"], rows[:, edges:])
            runs += [*self._ends(device, {"charge": rows[:, :edges], **offsets}, stride)]
        if not np.isfinite(runs).all():
            raise ConvergenceError(f"{self._recording.file}: the replay did not converge.")
        reached = runs[0]
        response = np.moveaxis(runs[1:] - reached, 0, -1) / sizes  # (window, miss, change)

        slopes, errors = np.zeros((*reached.shape, len(parameters))), setup.learners.arrays(edges)
        for name, worth in self._worth_in_charge(device, errors, stride).items():
            slopes[..., column[name]] = response[..., :edges] * worth[:, None]
            slopes[..., column[f"mean_{name}"].start] = slopes[..., column[name]].sum(axis=-1)
        for window, (_, last) in enumerate(self._spans):
            feedback = getattr(protocol.clamps[last - 1], "feedback", True)
            name = "feedback_offset" if feedback else "clamp_offset"
            slopes[window, :, column[name]] = response[window, :, edges:]
        gates, each = reached[:, :edges], np.arange(edges)
        low = errors["lowest_gate"] + protocol.rail_shift(setup.floor)
        slopes[:, each, column["lowest_gate"].start + each] = gates < low + _AT_RAIL
        slopes[:, each, column["highest_gate"].start + each] = (
            gates > errors["highest_gate"] - _AT_RAIL
        )
        return (slopes / self._typical[..., None])[self._known]

    def _ends(self, device: Device, changes: Values, stride: int) -> FloatArray:
        """(run, window, gate or output)"""
        player, found = Player(self._recording, device, stride, changes), []
        for first, last in self._spans:
            group = player.after(self._recording.gates[first], first, last)
            gates = group.gates
            found.append(np.hstack([gates, group.outputs().reshape(len(gates), -1)]))
        return np.stack(found, axis=1)

    def _worth_in_charge(self, device: Device, errors: Values, stride: int) -> Values:
        """For each rate error, the charge per pulse that one unit of it equals: (window, edge)."""
        gained: Values = {}
        all_names = list(RATE_ERRORS)
        for index in range(0, len(all_names), LANES - 1):
            names = all_names[index : index + LANES - 1]
            sizes = np.array([_TRIAL * RATE_ERRORS[name].spread for name in names])
            trials = np.vstack([0 * sizes, np.diag(sizes)]).T[..., None]  # the first run has none
            changes = {
                name: trial * (errors[name] if RATE_ERRORS[name].positive else 1)
                for name, trial in zip(names, trials, strict=True)
            }
            player = Player(self._recording, device, stride, changes)
            total = np.zeros((len(names), len(self._spans), self._edges))
            for window, (first, last) in enumerate(self._spans):
                for group in player.play(self._recording.gates[first], first, last, _PIECE):
                    gates = group.gates
                    total[:, window] += gates[1:] - gates[0]
                    group.gates = gates[0]
            gained |= dict(zip(names, total / sizes[:, None, None], strict=True))
        pulses = gained["charge"]  # those that did not find the edge at a rail
        return {name: total * pulses / (pulses**2 + 1e-2) for name, total in gained.items()}
