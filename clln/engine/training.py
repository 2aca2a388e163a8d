"""All that the training loop reads and writes, for one group of runs."""

import numpy as np

from clln.engine.course import Course, Samples
from clln.engine.instruction import Teacher
from clln.engine.memory import Counters, FloatArray, Ints, Rows, Struct, to_rows, zero_rows
from clln.engine.parts import Parts
from clln.engine.readout import Readout, make_readout
from clln.engine.states import States, make_states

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


def make_training(course: Course, gates: FloatArray, parts: Parts, samples: Samples) -> Training:
    _, count, sources = samples.inputs.shape
    gate_rows, outputs = to_rows(gates), len(course.outputs)
    batch = len(course.order) // int(course.closes_batch.sum())
    batched = not course.closes_batch.all() or parts.gate_leakage is not None or bool(parts.flaws)
    lesson = Lesson(
        inputs=to_rows(samples.inputs),
        labels=to_rows(samples.labels),
        margin=to_rows(samples.margin),
        sample_count=count,
        source_count=sources,
        length=len(course.order),
        listed=course.order,
        order=course.order.astype(np.int64),
        closes_batch=course.closes_batch,
        shuffled=course.shuffle_from is not None,
        shuffle_from=[] if course.shuffle_from is None else course.shuffle_from,
        shuffle_key=to_rows(course.shuffle_key),
    )
    ends = course.circuit.layout.ends[: course.learners]
    terminals = by_edge = None
    if flaws := parts.flaws:
        terminals = flaws.terminals
        by_edge = np.stack([flaws.lowest_gate, flaws.highest_gate, flaws.pumping, flaws.creep], -1)
    neutral_is_seen = bool(
        course.stages or course.scrambled or any(w.rates for w in course.watches)
    )
    run = Training(
        states=make_states(
            course.circuit, course.outputs, gate_rows, parts.mismatch, terminals, count, batch
        ),
        readout=make_readout(
            ends, gate_rows, course.electronics, parts, course.stages, course.scrambled
        ),
        teacher=course.teacher,
        lesson=lesson,
        symmetric=course.symmetric,
        epochs=course.epochs.stop,
        calibrates_at=-1 if course.calibrated else course.epochs.start,
        meters_energy=course.meters_energy,
        gates=gate_rows,
        learners=course.learners,
        lowest_gate=course.electronics.lowest_gate,
        highest_gate=course.electronics.highest_gate,
        batched=batched,
        pending=zero_rows(course.learners * batched),
        leaks=parts.gate_leakage is not None,
        leakage=to_rows(parts.gate_leakage),
        flawed=by_edge is not None,
        flaws=to_rows(by_edge),
        needs_rest=not flaws or neutral_is_seen,
        outputs=zero_rows(outputs),
        nudges=zero_rows(outputs),
        clock=np.zeros(CLOCK_SIZE, dtype=np.int64),
        tally=zero_rows(TALLY_SIZE),
        record_at=np.append(course.record_at, -1),
        curves=zero_rows(len(course.record_at), 2),
    )
    run.tally[LEARNING], run.clock[STEP] = 1, course.steps.start
    return run
