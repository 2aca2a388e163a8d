"""The free and clamped states of the twin networks, for one sample after another.

A linear network is factorized when its gates move and solved by substitution, or by superposition
where many samples share the gates. A nonlinear one starts Newton from the sample's last visits.
"""

import numpy as np

from clln.engine.circuit import Circuit, Outputs
from clln.engine.compiler import inline, kernel
from clln.engine.elimination import fill
from clln.engine.factor import factorize_exactly, solve_exactly
from clln.engine.lanes import Mask
from clln.engine.memory import ROW_BYTES, FloatArray, Ints, Rows, Struct, to_rows, zero_rows
from clln.engine.newton import LEAST_DRIFT, MOST_DRIFT, Copy, factor_of, settle, sweep

# RESTING is the clamped copy with no nudge. OPPOSITE is the free copy, nudged the other way.
FREE, CLAMPED, RESTING, OPPOSITE = range(4)
_PHASES = 4
_USUAL_DRIFT = 0.1
_FACTOR_BYTES = 2**29
_HISTORY_BYTES = 2**27
_MOST_FACTORS = 64  # with more samples, a factor is stale before its sample comes round again


class States(Struct):
    free_copy: Copy
    clamped_copy: Copy
    twins_differ: bool
    inner: int
    unknowns: int
    output_count: int
    output_nodes: Ints  # two an output: plus, and minus or -1
    flawed: bool
    terminals: Rows  # three for each of `output_nodes`, as in Flaws
    voltages: Rows  # (phase, node), and then a block of zeros
    superposed: bool
    basis: Rows  # the response to each output's nudge, then to each source but the last
    remembers: bool  # each sample has its own history
    history: Rows  # (sample, phase): the last solution, its last change, and the number of visits


def make_states(
    circuit: Circuit,
    outputs: Outputs,
    gates: FloatArray,
    mismatch: FloatArray | None,
    terminals: FloatArray | None,
    samples: int,
    batch: int,
) -> States:
    """`mismatch` is (run, copy, edge, 2). No choice made here may depend on the runs."""
    layout, nodes = circuit.layout, circuit.nodes
    fits = samples <= _MOST_FACTORS and samples * circuit.factor_bytes <= _FACTOR_BYTES
    factors = 0 if circuit.linear else samples if fits else 1
    twins_differ = mismatch is not None and mismatch.shape[1] == 2
    free_copy = circuit.copy(gates, None if mismatch is None else mismatch[:, 0], factors)
    clamped_copy = free_copy
    if mismatch is not None and twins_differ:
        clamped_copy = circuit.copy(gates, mismatch[:, 1], factors)

    terms = len(outputs) + nodes - layout.unknowns - 1
    cheaper = terms * layout.pattern.entries + batch * terms * nodes
    superposed = (
        circuit.linear and terminals is None and cheaper < 2 * batch * layout.pattern.entries
    )
    history_rows = _PHASES * (2 * nodes + 1)
    remembers = not circuit.linear and samples * history_rows * ROW_BYTES <= _HISTORY_BYTES
    return States(
        free_copy=free_copy,
        clamped_copy=clamped_copy,
        twins_differ=twins_differ,
        inner=layout.inner,
        unknowns=layout.unknowns,
        output_count=len(outputs),
        output_nodes=np.where(outputs < 0, -1, layout.position[outputs]),
        flawed=terminals is not None,
        terminals=to_rows(terminals),
        voltages=zero_rows(_PHASES + 1, nodes),
        superposed=superposed,
        basis=zero_rows(terms * superposed, nodes),
        remembers=remembers,
        history=zero_rows(samples if remembers else 1, history_rows),
    )


@inline
def voltages_in(states: States, phase: int) -> Rows:
    shared = phase == RESTING and not states.twins_differ
    return states.voltages + (FREE if shared else phase) * states.free_copy.node_count


@inline
def read_outputs(states: States, outputs: Rows) -> None:
    for output in range(states.output_count):
        plus, minus = states.output_nodes[2 * output], states.output_nodes[2 * output + 1]
        outputs[output] = states.voltages[plus]
        if minus >= 0:
            outputs[output] -= states.voltages[minus]
        if states.flawed:
            ends = states.terminals + 6 * output
            outputs[output] = ends[0] * states.voltages[plus] + ends[1]
            if minus >= 0:
                outputs[output] -= ends[3] * states.voltages[minus] + ends[4]


@inline
def _nudge_output(states: States, voltages: Rows, output: int, nudge: float) -> None:
    plus, minus = states.output_nodes[2 * output], states.output_nodes[2 * output + 1]
    if minus < 0:
        voltages[plus] += nudge
    else:
        voltages[plus] += 0.5 * nudge
        voltages[minus] -= 0.5 * nudge


@inline
def _substitute(copy: Copy, unknowns: int, voltages: Rows) -> None:
    solve_exactly(copy.pattern, copy.work, unknowns, voltages)


@kernel
def gates_moved(states: States) -> None:
    """Must run before the first sample, and after every change of the gates."""
    if not states.free_copy.symmetric:
        return
    for twin in range(2 if states.twins_differ else 1):
        copy = states.clamped_copy if twin else states.free_copy
        sweep(copy, states.voltages, copy.factors[0], True)
        factorize_exactly(copy.pattern, copy.edges, copy.work)
    if states.superposed:
        nodes = states.free_copy.node_count
        for term in range(states.output_count + nodes - states.unknowns - 1):
            response = states.basis + term * nodes
            fill(response, states.inner, nodes, 0.0)
            if term < states.output_count:
                _nudge_output(states, response, term, 1.0)
                _substitute(states.clamped_copy, states.inner, response)
            else:
                response[states.unknowns + term - states.output_count] = 1.0
                _substitute(states.free_copy, states.unknowns, response)


@kernel
def _follow(states: States, phase: int, sample: int, active: Mask) -> Mask:
    """Newton from a guess that continues the sample's last two solutions in a straight line."""
    copy = states.clamped_copy if phase == CLAMPED or phase == RESTING else states.free_copy  # noqa: SIM109
    nodes = copy.node_count
    unknowns = states.unknowns if phase == FREE else states.inner
    voltages = states.voltages + phase * nodes
    base = states.voltages + (_PHASES if phase == FREE else FREE) * nodes
    last = states.history + (sample * states.remembers * _PHASES + phase) * (2 * nodes + 1)
    trend = last + nodes
    for node in range(unknowns):
        voltages[node] = base[node] + last[node] + trend[node]

    # All lanes pay for a factorization, so they are particular on the same visits.
    visits = trend[nodes]
    particular = np.floor(0.25 * visits) == 0.25 * visits
    drift = np.where(particular, LEAST_DRIFT, _USUAL_DRIFT) if phase == FREE else MOST_DRIFT
    failed = settle(copy, voltages, unknowns, factor_of(copy, sample), drift, active)

    visited = min(visits, 1.0)
    for node in range(unknowns):
        solution = voltages[node] - base[node]
        trend[node] = np.where(active, (solution - last[node]) * visited, trend[node])
        last[node] = np.where(active, solution, last[node])
    trend[nodes] = np.where(active, visits + states.remembers * 1.0, visits)
    return failed


@inline
def _add_scaled(into: Rows, start: Rows, term: Rows, scale: float, count: int) -> None:
    for node in range(count):
        into[node] = start[node] + scale * term[node]


@kernel
def solve_free(states: States, inputs: Rows, sample: int, active: Mask) -> Mask:
    """Returns the lanes that did not converge."""
    copy, free, unknowns = states.free_copy, states.voltages, states.unknowns
    sources = copy.node_count - unknowns
    for source in range(sources):
        free[unknowns + source] = inputs[source]
    if not copy.symmetric:
        return _follow(states, FREE, sample, active)
    if states.superposed:
        basis = states.basis + states.output_count * copy.node_count
        common = inputs[sources - 1]  # the responses to all sources sum to one
        for node in range(unknowns):
            total = common
            for source in range(sources - 1):
                total += (inputs[source] - common) * basis[source * copy.node_count + node]
            free[node] = total
    else:
        _substitute(copy, unknowns, free)
    return active & ~active


@kernel
def solve_clamped(
    states: States, phase: int, nudges: Rows, share: float, sample: int, active: Mask
) -> Mask:
    """Pin the outputs at their free values plus `share` of the nudges. RESTING comes first."""
    copy = states.free_copy if phase == OPPOSITE else states.clamped_copy
    nodes, inner = copy.node_count, states.inner
    voltages = states.voltages + phase * nodes
    for node in range(inner, nodes):
        voltages[node] = states.voltages[node]
    if phase != RESTING:
        for output in range(states.output_count):
            _nudge_output(states, voltages, output, share * nudges[output])
    if states.flawed and phase != OPPOSITE:  # a neutral reading goes through the same clamp
        for end in range(2 * states.output_count):
            if states.output_nodes[end] >= 0:
                offset = np.where(nudges[end // 2] != 0, states.terminals[3 * end + 2], 0.0)
                voltages[states.output_nodes[end]] += offset
    if not copy.symmetric:
        return _follow(states, phase, sample, active)
    if states.superposed and (phase == CLAMPED or not states.twins_differ):
        start = voltages_in(states, RESTING)
        for output in range(states.output_count):
            _add_scaled(
                voltages, start, states.basis + output * nodes, share * nudges[output], inner
            )
            start = voltages
    else:
        _substitute(copy, inner, voltages)
    return active & ~active
