"""Fitting the circuit at given gates: its law, transistors, readout, sources and clamp."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from clln.board.estimation import Estimate, Model, Parameters, Priors, Values, estimate
from clln.board.recording import Recording, Terminals
from clln.circuit.elements import Soft
from clln.circuit.network import Network
from clln.circuit.solution import solve_wired
from clln.circuit.wiring import LEAK, wire
from clln.devices.board import Pairs, mismatch_in
from clln.learning.pool import Progress
from clln.spec import FloatArray, IntArray

_COPIES = {"": 1, "clamped_": -1}  # the prefix of each copy's parameters, and its side of a split
_LAW = {"threshold": 0.3, "slope_factor": 0.2, "softness": 0.05}  # with their priors' widths
_NODE_MISS, _SOURCE_MISS = 1e-3, 1e-3  # V, typical
_STATES_PER_RECORDING = 160
_REDUNDANCY = 10  # readings at the same gates repeat the same misses
_FEWEST_STATES = 20  # to tell a jumper from chance
_STEP = 1e-6


def law_of(values: Values) -> Soft:
    return Soft(**{name: max(float(values[name][0]), 1e-3) for name in _LAW})


def evenly(count: int) -> IntArray:
    """An order in which any first few are well spread, and not in step with any cycle."""
    return np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)


def fit_statics(
    recordings: Sequence[Recording], jumpers: Mapping[Terminals, Pairs], progress: Progress
) -> Estimate:
    """Node voltages fix only ratios of conductances, so the law keeps its published strength."""
    network, setups = recordings[0].network, list(jumpers)
    edges, nodes = np.zeros(len(network.edges)), np.zeros(len(network.nodes))
    priors: Priors = {name: (getattr(Soft(), name), width) for name, width in _LAW.items()}
    priors |= {"threshold_shift": (edges, 0.15), "threshold_split": (edges, 0.02)}
    priors |= {"strength": (edges + 1, 0.05), "strength_split": (edges, 0.01)}
    for copy in _COPIES:
        priors[f"{copy}readout_gain"] = nodes + 1, 0.02
        priors[f"{copy}readout_offset"] = nodes, 5e-3
    for number, (sources, _) in enumerate(setups):
        priors[f"source_offset.{number}"] = np.zeros(len(sources)), 0.01
        for copy in _COPIES:
            priors[f"{copy}source_resistance.{number}"] = np.zeros(len(sources)), 100.0
    parameters = Parameters(priors)

    def blocks(values: Values, wanted: Parameters | None) -> Iterator[FloatArray]:
        circuit = network.replace(law=law_of(values))
        for recording in recordings:
            setup = setups.index(recording.terminals), jumpers[recording.terminals]
            both = recording.states.clamped is not None
            for copy in list(_COPIES)[: 1 + both] if len(recording.states.snapshot) else []:
                yield _block(circuit, *setup, recording, copy, values, wanted)

    model = Model(
        misses=lambda candidates: [x[None] for x in blocks(candidates[0], None)],
        slopes=lambda values, rough: blocks(values, parameters),
        redundancy=_REDUNDANCY,
    )
    return estimate(parameters, model, progress)


def _block(
    network: Network,
    setup: int,
    jumpers: Pairs,
    recording: Recording,
    copy: str,
    values: Values,
    parameters: Parameters | None,
) -> FloatArray:
    """With the driven nodes pinned at their readings: how far the other nodes miss theirs, and how
    far each source misses its request, less the drop over its resistance."""
    states, side = recording.states, _COPIES[copy]
    rows = evenly(len(states.snapshot))[:_STATES_PER_RECORDING]
    sources, outputs = map(np.array, recording.terminals)
    pinned = np.append(sources, outputs) if copy else sources
    loose = np.setdiff1d(np.arange(len(network.nodes)), pinned)
    read = (states.clamped if copy and states.clamped is not None else states.free)[rows]
    gates, mismatch = recording.gates[states.snapshot[rows]], mismatch_in(values, side)
    gain, offset = values[f"{copy}readout_gain"], values[f"{copy}readout_offset"]
    ohms = values[f"{copy}source_resistance.{setup}"]

    wiring = wire(network, tuple(pinned.tolist()), jumpers=jumpers)
    state = solve_wired(wiring, gates, ((read - offset) / gain)[:, pinned], mismatch)
    volts, (current, by_a, by_b) = state.voltages, state.response
    first, second = np.eye(len(network.nodes))[wiring.ends.T]
    leaving = first - second  # (edge, node)
    supplied = (current @ leaving)[:, sources]
    request = states.inputs[rows] + values[f"source_offset.{setup}"]
    at_nodes = (gain * volts + offset - read)[:, loose]
    at_sources = volts[:, sources] + ohms * supplied - request
    misses = np.hstack([at_nodes / _NODE_MISS, at_sources / _SOURCE_MISS]).ravel()
    if parameters is None:
        return misses

    # Implicit differentiation of Kirchhoff's law. Arrays are (state, node, parameter).
    column, law, (shift, factor) = parameters.columns, law_of(values), mismatch.T
    va, vb = (end[:, : len(shift)] for end in state.end_voltages)
    own, channel = leaving[: len(shift)], current[:, : len(shift)] - LEAK * (va - vb)

    def slope(law: Soft, gates: FloatArray) -> FloatArray:
        return (factor * law.response(gates - shift, va, vb)[0] - channel) / _STEP

    outflow = np.zeros((len(rows), len(network.nodes), len(parameters)))
    for name in _LAW:
        changed = law.replace(**{name: getattr(law, name) + _STEP})
        outflow[..., column[name].start] = slope(changed, gates) @ own
    by_shift, by_factor = slope(law, gates - _STEP), law.response(gates - shift, va, vb)[0]
    for name, by_edge in {
        "threshold_shift": by_shift,
        "threshold_split": side * by_shift,
        "strength": by_factor * (1 + side * values["strength_split"]),
        "strength_split": by_factor * side * values["strength"],
    }.items():
        outflow[..., column[name]] = own.T * by_edge[:, None]
    gains, offsets = (column[f"{copy}readout_{name}"].start for name in ("gain", "offset"))
    moved = np.zeros_like(outflow)
    moved[:, pinned, gains + pinned] = -(volts / gain)[:, pinned]
    moved[:, pinned, offsets + pinned] = -1 / gain[pinned]
    jacobian = leaving.T @ (by_a[..., None] * first + by_b[..., None] * second)
    imbalance = outflow[:, loose] + jacobian[:, loose] @ moved
    moved[:, loose] = -np.linalg.inv(jacobian[:, loose][:, :, loose]) @ imbalance

    at_nodes, each = gain[loose, None] * moved[:, loose], np.arange(len(loose))
    at_nodes[:, each, gains + loose] += volts[:, loose]
    at_nodes[:, each, offsets + loose] += 1
    drawn = outflow[:, sources] + jacobian[:, sources] @ moved
    at_sources, each = moved[:, sources] + ohms[:, None] * drawn, np.arange(len(sources))
    at_sources[:, each, column[f"{copy}source_resistance.{setup}"].start + each] += supplied
    at_sources[:, each, column[f"source_offset.{setup}"].start + each] -= 1
    slopes = np.hstack([at_nodes / _NODE_MISS, at_sources / _SOURCE_MISS])
    return slopes.reshape(-1, len(parameters))


def find_jumpers(recordings: Sequence[Recording]) -> Pairs:
    """Pairs of nodes that read alike throughout, though the circuit as drawn would part them.

    The recordings share their terminals.
    """
    read = np.vstack([item.states.free for item in recordings])
    gates = np.vstack([item.gates[item.states.snapshot] for item in recordings])
    if len(read) < _FEWEST_STATES:
        return ()
    sources = recordings[0].terminals[0]
    wiring = wire(recordings[0].network.replace(law=Soft()), sources)

    def apart(voltages: FloatArray) -> FloatArray:
        covariance = np.cov(voltages.T)
        return np.sqrt(abs(covariance.diagonal() + covariance.diagonal()[:, None] - 2 * covariance))

    seen, expected = apart(read), apart(solve_wired(wiring, gates, read[:, sources]).voltages)
    tied = (seen < 3 * _NODE_MISS) & (expected > 5 * np.maximum(seen, _NODE_MISS))
    return tuple((first, second) for first, second in np.argwhere(np.triu(tied)).tolist())
