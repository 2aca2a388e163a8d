"""The training loop. It can pause after any sample, and resumes with the same bits."""

import numpy as np

from clln.engine.compiler import Entry, inline, kernel
from clln.engine.elementary import exp
from clln.engine.instruction import Teacher, instruct, judge, size_of
from clln.engine.lanes import Lanes, Mask, any_lane, first_lane
from clln.engine.memory import Counters, Ints, Rows, Struct
from clln.engine.newton import power
from clln.engine.noise import uniform
from clln.engine.readout import (
    Readout,
    begin_reading,
    correct_block,
    end_reading,
    read_block,
    run_stage,
)
from clln.engine.stage import BLOCK
from clln.engine.states import (
    CLAMPED,
    FREE,
    OPPOSITE,
    RESTING,
    States,
    gates_moved,
    read_outputs,
    solve_clamped,
    solve_free,
    voltages_in,
)

# `clock`: STEP counts samples shown, and indexes the noise. OPENED counts epochs prepared.
STEP, UNTIL, STOP, OPENED, RECORDED, BATCHED = range(6)
CLOCK_SIZE = 6
# `tally`, for each run. The COST rows hold the first three as of the last epoch with an error.
UPDATES, READS, TIME, COST = 0, 1, 2, 3
SETTLED_AT, LEARNING, FAILED, WRONG, LOSS, UPDATES_BEFORE, LAST_ERROR, LAST_LOSS = range(6, 14)
ENERGY = 14
ERRORS, ERRORS_BEFORE = 15, 16  # summed over this epoch and the last, for a timed teacher
BATCH_TIME = 17
TALLY_SIZE = 18


class Lesson(Struct):
    """The samples, and the order in which an epoch shows them."""

    inputs: Rows  # (sample, source)
    labels: Rows  # (sample, output)
    margin: Rows
    sample_count: int  # test samples too
    source_count: int
    length: int
    listed: Ints
    order: Counters  # `listed`, as shuffled for this epoch
    closes_batch: Ints
    shuffled: bool
    shuffle_from: Ints  # each position trades only with those from this one up to itself
    shuffle_key: Rows  # alike in all lanes, which show the same sample


class Training(Struct):
    states: States
    readout: Readout
    teacher: Teacher
    lesson: Lesson
    symmetric: bool
    epochs: int  # in all, counting those of the run that this one continues
    calibrates_at: int  # the epoch of the first calibration
    meters_energy: bool
    gates: Rows
    learners: int  # the first edges; the rest are fixed
    lowest_gate: float
    highest_gate: float
    batched: bool
    pending: Rows  # change of each gate since the batch began
    leaks: bool
    leakage: Rows
    flawed: bool
    flaws: Rows  # four an edge: the two rails, pumping and creep
    needs_rest: bool  # something looks at the neutral reading
    outputs: Rows
    nudges: Rows
    clock: Counters
    tally: Rows
    record_at: Ints  # epochs, ending with -1
    curves: Rows  # error and loss at each of them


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
def _rest(run: Training, sample: int, active: Mask) -> None:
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
        _rest(run, sample, active)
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
def _calibrate(run: Training, number: int, done_before: int) -> None:
    """Show one stage its neutral readings, as the stages before it leave them."""
    readout, lesson, tally = run.readout, run.lesson, run.tally
    readout.nudge[0] = readout.nudge[1] = 0.0
    free, resting = voltages_in(run.states, FREE), voltages_in(run.states, RESTING)
    for index in range(readout.stages[number].readings):
        if run.clock[STOP]:
            return
        active = tally[LEARNING] > 0
        tick = -1 - (run.clock[STEP] * 32 + number) * 2**20 - index  # apart from the samples'
        sample = lesson.order[(done_before + index) % lesson.length]
        show(run, sample, active)
        _rest(run, sample, active)
        begin_reading(readout, np.where(active, readout.read_period, 0.0))
        for first in range(0, run.learners, BLOCK):
            count = min(BLOCK, run.learners - first)
            read_block(readout, (free, resting, free, resting), False, first, count, tick)
            correct_block(readout, number, first, count, tick)
            run_stage(readout, number, first, count, tick, index)
        tally[READS] += end_reading(readout, number)


@kernel
def _open_epoch(run: Training, epoch: int) -> None:
    lesson = run.lesson
    if lesson.shuffled:
        for i in range(lesson.length):
            draw = first_lane(uniform(lesson.shuffle_key[0], epoch * lesson.length + i))
            j = lesson.shuffle_from[i] + int(draw * (i + 1 - lesson.shuffle_from[i]))
            lesson.order[i] = lesson.order[j]
            lesson.order[j] = lesson.listed[i]
    for number in range(run.readout.stage_count):
        stage = run.readout.stages[number]
        if epoch == run.calibrates_at:
            _calibrate(run, number, 0)
        elif stage.interval and epoch % stage.interval == 0:
            _calibrate(run, number, epoch // stage.interval * stage.readings)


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
def _close_epoch(run: Training, epoch: int) -> None:
    tally = run.tally
    learning = tally[LEARNING] > 0
    tally[LAST_ERROR] = np.where(learning, tally[WRONG] / run.lesson.length, tally[LAST_ERROR])
    tally[LAST_LOSS] = np.where(learning, tally[LOSS] / run.lesson.length, tally[LAST_LOSS])
    tally[WRONG] = tally[LOSS] = 0.0
    erred = tally[LAST_ERROR] > 0
    tally[SETTLED_AT] = np.where(erred, epoch + 1, tally[SETTLED_AT])
    for row in range(COST):
        tally[COST + row] = np.where(erred, tally[row], tally[COST + row])
    if not (run.leaks or run.flawed):
        # After an epoch with no update, the gates can never move again.
        tally[LEARNING] = np.where(tally[UPDATES] > tally[UPDATES_BEFORE], tally[LEARNING], 0.0)
        tally[UPDATES_BEFORE] = tally[UPDATES]
    recorded = run.clock[RECORDED]
    if epoch == run.record_at[recorded]:
        run.curves[2 * recorded] = tally[LAST_ERROR]
        run.curves[2 * recorded + 1] = tally[LAST_LOSS]
        run.clock[RECORDED] += 1


@inline
def _step(run: Training, position: int) -> None:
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


@Entry
def advance(run: Training) -> None:
    """Train until the clock's STEP reaches UNTIL, or another thread sets STOP."""
    clock, length = run.clock, run.lesson.length
    epoch, position = clock[STEP] // length, clock[STEP] % length
    gates_moved(run.states)
    while not clock[STOP]:
        steps, learning = 1, any_lane(run.tally[LEARNING] > 0)
        if learning and clock[OPENED] <= epoch < run.epochs:
            _open_epoch(run, epoch)  # before any pause, so that a probe sees the calibration
            clock[OPENED] = epoch + 1
        if clock[STEP] >= clock[UNTIL]:
            return
        if learning:
            _step(run, position)
        else:
            steps = min(length - position, clock[UNTIL] - clock[STEP])
        clock[STEP] += steps
        position += steps
        if position == length:
            _close_epoch(run, epoch)
            epoch, position = epoch + 1, 0
