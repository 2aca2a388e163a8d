"""The training loop. It can pause after any sample, and resumes with the same bits."""

import numpy as np

from clln.engine.compiler import Entry, inline, kernel
from clln.engine.lanes import any_lane, first_lane
from clln.engine.noise import uniform
from clln.engine.readout import (
    begin_reading,
    correct_block,
    end_reading,
    read_block,
    run_stage,
)
from clln.engine.stage import BLOCK
from clln.engine.states import (
    FREE,
    RESTING,
    gates_moved,
    voltages_in,
)
from clln.engine.step import rest, show, step
from clln.engine.training import (
    COST,
    LAST_ERROR,
    LAST_LOSS,
    LEARNING,
    LOSS,
    OPENED,
    READS,
    RECORDED,
    SETTLED_AT,
    STEP,
    STOP,
    UNTIL,
    UPDATES,
    UPDATES_BEFORE,
    WRONG,
    Training,
)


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
        rest(run, sample, active)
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
            step(run, position)
        else:
            steps = min(length - position, clock[UNTIL] - clock[STEP])
        clock[STEP] += steps
        position += steps
        if position == length:
            _close_epoch(run, epoch)
            epoch, position = epoch + 1, 0
