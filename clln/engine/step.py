"""One sample: show it, clamp it, and move the gates."""

import numpy as np

from clln.engine.compiler import inline, kernel
from clln.engine.elementary import exp
from clln.engine.instruction import instruct, judge, size_of
from clln.engine.lanes import Lanes, Mask, any_lane
from clln.engine.memory import Rows
from clln.engine.newton import power
from clln.engine.readout import (
    begin_reading,
    correct_block,
    end_reading,
    read_block,
)
from clln.engine.stage import BLOCK
from clln.engine.states import (
    CLAMPED,
    FREE,
    OPPOSITE,
    RESTING,
    gates_moved,
    read_outputs,
    solve_clamped,
    solve_free,
    voltages_in,
)
from clln.engine.training import (
    BATCH_TIME,
    BATCHED,
    ENERGY,
    ERRORS,
    ERRORS_BEFORE,
    FAILED,
    LEARNING,
    LOSS,
    READS,
    STEP,
    TIME,
    UPDATES,
    WRONG,
    Training,
)


@inline
def _fail(tally: Rows, failed: Mask) -> None:
    if any_lane(failed):
        tally[FAILED] = np.where(failed, 1.0, tally[FAILED])
        tally[LEARNING] = np.where(failed, 0.0, tally[LEARNING])


@kernel
def show(run: Training, sample: int, active: Mask) -> tuple[Mask, Lanes]:
    """Solve the free state and judge it. Leaves the wanted changes in `nudges`."""
    lesson, states, count = run.lesson, run.states, run.states.output_count
    inputs = lesson.inputs + sample * lesson.source_count
    _fail(run.tally, solve_free(states, inputs, sample, active))
    read_outputs(states, run.outputs)
    labels = lesson.labels + sample * count
    return judge(run.teacher.goal, run.outputs, labels, count, lesson.margin[0], run.nudges)


@inline
def rest(run: Training, sample: int, active: Mask) -> None:
    if run.states.twins_differ:
        _fail(run.tally, solve_clamped(run.states, RESTING, run.nudges, 0.0, sample, active))


@kernel
def clamp(run: Training, sample: int, active: Mask) -> tuple[Rows, Rows, Rows, Rows]:
    """Returns the states that the learning circuit compares."""
    states = run.states
    if run.flawed:
        nudge = run.readout.nudge
        nudge[0], nudge[1] = size_of(run.nudges, states.output_count), 0.0
        for output in range(states.output_count):
            nudge[1] += run.nudges[output]
    if run.needs_rest:
        rest(run, sample, active)
    share = 0.5 if run.symmetric else 1.0
    _fail(run.tally, solve_clamped(states, CLAMPED, run.nudges, share, sample, active))
    if run.symmetric:
        _fail(run.tally, solve_clamped(states, OPPOSITE, run.nudges, -share, sample, active))
    return (
        voltages_in(states, OPPOSITE if run.symmetric else FREE),
        voltages_in(states, CLAMPED),
        voltages_in(states, FREE),
        voltages_in(states, RESTING),
    )


@inline
def _clip(run: Training, gate: Lanes) -> Lanes:
    return min(run.highest_gate, max(run.lowest_gate, gate))  # in this order, a NaN survives


@inline
def _learn(run: Training, sample: int, time: Lanes) -> None:
    readout, active, tick = run.readout, time > 0, run.clock[STEP]
    compared = clamp(run, sample, active)
    if run.meters_energy:
        watts = power(run.states.free_copy, compared[0], run.states.inner)
        watts += power(run.states.clamped_copy, compared[1], run.states.inner)
        run.tally[ENERGY] += np.where(active, time * watts, 0.0)
    plain = not (run.symmetric or run.states.twins_differ)
    begin_reading(readout, time)
    rate = readout.block.reading
    for first in range(0, run.learners, BLOCK):
        count = min(BLOCK, run.learners - first)
        read_block(readout, compared, plain, first, count, tick)
        correct_block(readout, readout.stage_count, first, count, tick)
        if run.batched:
            pending = run.pending + first
            for i in range(count):
                pending[i] = np.where(active, pending[i] + time * rate[i], pending[i])
        else:
            gates = run.gates + first
            for i in range(count):
                gates[i] = np.where(active, _clip(run, gates[i] + time * rate[i]), gates[i])
    run.tally[UPDATES] += np.where(active, 1.0, 0.0)
    run.tally[READS] += end_reading(readout, readout.stage_count)
    run.tally[TIME] += time
    run.tally[BATCH_TIME] += time


@inline
def _decay(x: Lanes) -> Lanes:
    large, series = abs(x) > 1e-5, 1 - x * (1 - 0.5 * x)
    return np.where(large, exp(-x), series) if any_lane(large) else series


@kernel
def _close_batch(run: Training, shown: int) -> None:
    elapsed, learned = shown * run.teacher.clock, run.tally[BATCH_TIME]
    for edge in range(run.learners):
        gate = run.gates[edge]
        if run.leaks:
            gate *= _decay(elapsed * run.leakage[edge])
        gate += run.pending[edge]
        if run.flawed:
            flaws = run.flaws + 4 * edge
            gate += learned * flaws[2] + elapsed * flaws[3]
            run.gates[edge] = min(flaws[1], max(flaws[0], gate))
        else:
            run.gates[edge] = _clip(run, gate)
        run.pending[edge] = 0.0
    run.tally[BATCH_TIME] = 0.0


@kernel
def _share_of_time(run: Training, sample: int, position: int) -> Lanes:
    """One over the mean error: the last epoch's, or else found by looking at every sample."""
    tally, lesson, count = run.tally, run.lesson, run.states.output_count
    if position == 0:
        tally[ERRORS_BEFORE], tally[ERRORS] = tally[ERRORS], 0.0
    size, active = size_of(run.nudges, count), tally[LEARNING] > 0
    tally[ERRORS] += size
    unknown = active & (tally[ERRORS_BEFORE] == 0) & (size > 0)
    if any_lane(unknown):
        for other in range(lesson.length):
            show(run, lesson.order[other], unknown)
            tally[ERRORS_BEFORE] += np.where(unknown, size_of(run.nudges, count), 0.0)
        show(run, sample, active)
    return lesson.length / max(max(tally[ERRORS_BEFORE], tally[ERRORS]), 1e-300)


@inline
def step(run: Training, position: int) -> None:
    tally, sample = run.tally, run.lesson.order[position]
    wrong, loss = show(run, sample, tally[LEARNING] > 0)
    tally[WRONG] += np.where(wrong, 1.0, 0.0)
    tally[LOSS] += loss
    if run.teacher.timed:
        share = _share_of_time(run, sample, position)
        time = share * instruct(run.teacher, run.nudges, run.states.output_count)
    else:
        time = instruct(run.teacher, run.nudges, run.states.output_count)
    time = np.where(tally[LEARNING] > 0, time, 0.0)
    learns = any_lane(time > 0)
    if learns:
        _learn(run, sample, time)
    run.clock[BATCHED] += 1
    if run.lesson.closes_batch[position]:
        if run.batched:
            _close_batch(run, run.clock[BATCHED])
        run.clock[BATCHED] = 0
        if learns or run.batched:
            gates_moved(run.states)
