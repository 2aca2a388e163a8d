"""A twin of a board, from its recordings."""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clln.board import dynamics, statics
from clln.board.estimation import Priors, Values
from clln.board.recording import Recording, Terminals
from clln.circuit.elements import Soft
from clln.circuit.solution import solve_wired
from clln.circuit.wiring import wire
from clln.devices.board import Board, Learners, Pairs, Setup, Transistors, mismatch_in
from clln.devices.device import Device
from clln.errors import InputError
from clln.learning.clamps import Pull
from clln.learning.pool import Progress
from clln.resources import worker_count
from clln.spec import Spec

MOST_EDGES = 128
_RAIL_REACH = 0.5  # V from the board's extreme gate, within which an edge may be at its own rail


@dataclass(frozen=True)
class Fit:
    device: Device
    files: tuple[str, ...]
    uncertainty: Values  # one standard deviation; `name.1` belongs to the second set-up
    undetermined: dict[str, list[int]]  # entries that rest on their prior more than on the data


def fit(
    recordings: Sequence[Recording], workers: int | None = None, progress: Progress | None = None
) -> Fit:
    """First the circuit, from node voltages at measured gates. Then the learning, from gates."""
    _check(recordings)
    with ThreadPoolExecutor(worker_count(workers)) as pool:
        return _fit([item.with_law(Soft()) for item in recordings], pool, progress)


def _fit(recordings: Sequence[Recording], pool: Executor, progress: Progress | None) -> Fit:
    by_setup: dict[Terminals, list[Recording]] = {}
    for recording in recordings:
        by_setup.setdefault(recording.terminals, []).append(recording)
    # The share of the work at which the circuit's fit begins and ends, and each set-up's ends.
    marks = np.cumsum([0, 0.1, *(0.9 * len(x) / len(recordings) for x in by_setup.values())])

    def tell(stage: int, share: float) -> None:
        if progress:
            progress(float(marks[stage] + share * (marks[stage + 1] - marks[stage])))

    jumpers = {terminals: statics.find_jumpers(items) for terminals, items in by_setup.items()}
    circuit = statics.fit_statics(recordings, jumpers, partial(tell, 0))
    errors, vague = dict(circuit.errors), dict(circuit.undetermined)
    boards: list[Any] = []
    for number, (terminals, items) in enumerate(by_setup.items()):
        ending = f".{number}"
        values = {name.removesuffix(ending): x for name, x in circuit.values.items()}
        ohms = _clamp_resistance(items, jumpers[terminals], values)
        values["clamp_resistance"], errors[f"clamp_resistance{ending}"] = np.vstack(
            ohms or (0.0, 100.0)
        )
        vague |= {} if ohms else {f"clamp_resistance{ending}": [0]}
        build = partial(_device, items, jumpers[terminals], values)
        found = dynamics.fit_dynamics(items, _rails(items), build, pool, partial(tell, 1 + number))
        errors |= {name + ending: x for name, x in found.errors.items()}
        vague |= {name + ending: x for name, x in found.undetermined.items()}
        boards.append(build(found.values).board)
    whole = boards[0].replace(setups=[board.setups[0] for board in boards])
    files = tuple(item.file.name for item in recordings)
    return Fit(twin_of(whole), files, errors, vague)


def twin_of(board: Board) -> Device:
    """The device that is this board, and has no other errors."""
    return Device(
        read_period=board.setups[0].pulse,
        lowest_gate=min(min(setup.learners.lowest_gate) for setup in board.setups),
        highest_gate=max(max(setup.learners.highest_gate) for setup in board.setups),
        board=board,
    )


def _check(recordings: Sequence[Recording]) -> None:
    if not recordings:
        raise InputError("There is no recording to fit. Give at least one.")
    first = recordings[0]
    if first.network.fixed or len(first.network.edges) > MOST_EDGES:
        raise InputError(
            f"{first.file}: a fit takes up to {MOST_EDGES} edges, all of which learn, "
            f"and not {first.network!r}."
        )
    for other in recordings:
        if other.network.fixed or not np.array_equal(other.network.edges, first.network.edges):
            raise InputError(
                f"{first.file} and {other.file} are of different boards. Fit each alone."
            )
    if not any(len(item.states.snapshot) for item in recordings):
        raise InputError("No recording has node voltages, which fix the circuit. Add some.")
    windowed = {item.terminals for item in recordings if dynamics.windows(item)}
    for item in recordings:
        if item.terminals not in windowed:
            raise InputError(
                f"Neither {item.file} nor another recording with its terminals has snapshots from "
                "0.02 to 1.5 s of learning apart, which fix the learning circuits. Add one."
            )


def _clamp_resistance(
    recordings: Sequence[Recording], jumpers: Pairs, values: Values
) -> tuple[float, float] | None:
    """Ohms and their error: the slope of the nudge's shortfall against the clamp's current."""
    network = recordings[0].network.replace(law=statics.law_of(values))
    (sources, outputs), mismatch = recordings[0].terminals, mismatch_in(values, -1)
    free_wiring = wire(network, sources, jumpers=jumpers)
    currents, shortfalls = [], []
    for item in recordings:
        pulls = {
            leg + 1: clamp
            for leg, clamp in enumerate(item.protocol.clamps)
            if isinstance(clamp, Pull) and not clamp.feedback
        }
        if item.nudges is None or not pulls:
            continue
        task, gates = item.task, item.gates[list(pulls), None]
        output, nudge = item.outputs[list(pulls), :, 0], item.nudges[list(pulls), :, 0]
        pinned = solve_wired(free_wiring, gates, task.inputs, mismatch).voltages
        pinned[..., outputs] += nudge[..., None] * [0.5, -0.5]
        wiring = wire(network, sources + outputs, jumpers=jumpers)
        clamped = solve_wired(wiring, gates, pinned[..., sources + outputs], mismatch)
        currents += [*clamped.source_currents[..., -2:] @ [1, -1]]
        for clamp, reached, nudged in zip(pulls.values(), output, nudge, strict=True):
            size = (clamp.label or task.margin) if task.goal == "signs" else 1.0
            shortfalls.append(clamp.eta * (size * task.labels[:, 0] - reached) - nudged)
    if len(currents) < 4:
        return None
    fitted, covariance = np.polyfit(np.hstack(currents), np.hstack(shortfalls), 1, cov=True)
    return max(float(fitted[0]), 0.0), float(np.sqrt(covariance[0, 0]))


def _floor(recordings: Sequence[Recording]) -> float:
    return min((x.protocol.floor for x in recordings if x.protocol.floor is not None), default=0.0)


def _rails(recordings: Sequence[Recording]) -> Priors:
    """An edge that never came near the extremes starts with a typical rail."""
    floor = _floor(recordings)
    lows = np.min([x.gates.min(axis=0) - x.protocol.rail_shift(floor) for x in recordings], axis=0)
    highs = np.max([item.gates.max(axis=0) for item in recordings], axis=0)
    priors: Priors = {}
    for name, sign, seen in (("lowest_gate", -1, lows), ("highest_gate", 1, highs)):
        near = sign * seen > (sign * seen).max() - _RAIL_REACH
        typical = np.median(seen[near])
        if sign * (getattr(Device(), name) - typical) > _RAIL_REACH:  # no rail was met
            near, typical = np.zeros_like(near), getattr(Device(), name)
        priors[name] = np.where(near, seen, typical), 0.1
    return priors


def _device(
    recordings: Sequence[Recording], jumpers: Pairs, circuit: Values, learning: Values
) -> Device:
    """A twin with one set-up."""
    values = circuit | learning | dynamics.by_edge(learning)
    for name in ("source_resistance", "clamped_source_resistance"):
        values[name] = values[name].clip(0)

    def fields(spec: type[Spec]) -> dict[str, Any]:
        return {name: values[name].tolist() for name in spec.model_fields if name in values}

    protocols = [item.protocol for item in recordings]
    pulse = min(protocol.pulse for protocol in protocols)
    ratios = [
        protocol.clock_time.sum() / (protocol.steps.sum() * pulse)
        for protocol in protocols
        if protocol.pulse == pulse and protocol.clock_time is not None
    ]
    setup: dict[str, Any] = fields(Setup) | {
        "sources": recordings[0].terminals[0],
        "outputs": recordings[0].terminals[1],
        "jumpers": jumpers,
        "clamp_resistance": values["clamp_resistance"].item(),
        "pulse": pulse,
        "clock_ratio": np.median(ratios or 1.0),
        "floor": _floor(recordings),
        "learners": fields(Learners),
    }
    law, ends = statics.law_of(values), recordings[0].network.edges.tolist()
    transistors, setups = Transistors(**fields(Transistors)), (Setup(**setup),)
    return twin_of(
        Board(**fields(Board), law=law, ends=ends, transistors=transistors, setups=setups)
    )
