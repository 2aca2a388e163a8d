"""Up to LANES runs that train side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clln.engine import loop
from clln.engine.circuit import Circuit, Outputs
from clln.engine.instruction import Teacher
from clln.engine.memory import FloatArray, IntArray, from_rows, to_rows, zero_rows
from clln.engine.readout import Electronics, Parts, make_readout
from clln.engine.stage import StageSpec
from clln.engine.states import make_states


@dataclass(frozen=True)
class Course:
    """All that the runs of one call share."""

    circuit: Circuit
    learners: int  # the circuit's first edges
    outputs: Outputs
    electronics: Electronics
    stages: Sequence[StageSpec]
    scrambled: bool
    teacher: Teacher
    symmetric: bool
    order: IntArray  # the samples of one epoch
    closes_batch: IntArray
    shuffle_from: IntArray | None
    shuffle_key: FloatArray
    epochs: int
    record_at: IntArray  # epochs, each below `epochs`

    @property
    def steps(self) -> int:
        return self.epochs * len(self.order)


@dataclass(frozen=True)
class Outcome:
    """The first axis is the run."""

    failed: NDArray[np.bool]
    gates: FloatArray
    outputs: FloatArray  # (run, sample, output)
    wrong: FloatArray  # (run, sample)
    loss: FloatArray
    curves: FloatArray  # (run, recorded epoch, error or loss)
    settled_at: FloatArray  # the first epoch from which none showed an error
    spent: FloatArray  # (run, updates or reads for each edge or time)
    spent_until_settled: FloatArray


class Group:
    def __init__(
        self,
        course: Course,
        gates: FloatArray,
        parts: Parts,
        inputs: FloatArray,
        labels: FloatArray,
        margin: FloatArray,
    ) -> None:
        """The arrays are (run, edge), (run, sample, source), (run, sample, output) and (run,)."""
        self._runs, samples, sources = inputs.shape
        self._steps = course.steps
        gate_rows, outputs = to_rows(gates), len(course.outputs)
        batch = len(course.order) // int(course.closes_batch.sum())
        batched = not course.closes_batch.all() or parts.gate_leakage is not None
        lesson = loop.Lesson(
            inputs=to_rows(inputs),
            labels=to_rows(labels),
            margin=to_rows(margin),
            sample_count=samples,
            source_count=sources,
            length=len(course.order),
            order=course.order.astype(np.int64),
            closes_batch=course.closes_batch,
            shuffled=course.shuffle_from is not None,
            shuffle_from=[] if course.shuffle_from is None else course.shuffle_from,
            shuffle_key=to_rows(course.shuffle_key),
        )
        ends = course.circuit.layout.ends[: course.learners]
        self._run = loop.Training(
            states=make_states(
                course.circuit, course.outputs, gate_rows, parts.mismatch, samples, batch
            ),
            readout=make_readout(ends, course.electronics, parts, course.stages, course.scrambled),
            teacher=course.teacher,
            lesson=lesson,
            symmetric=course.symmetric,
            gates=gate_rows,
            learners=course.learners,
            lowest_gate=course.electronics.lowest_gate,
            highest_gate=course.electronics.highest_gate,
            batched=batched,
            pending=zero_rows(course.learners * batched),
            leaks=parts.gate_leakage is not None,
            leakage=to_rows(parts.gate_leakage),
            outputs=zero_rows(outputs),
            nudges=zero_rows(outputs),
            clock=np.zeros(loop.CLOCK_SIZE, dtype=np.int64),
            tally=zero_rows(loop.TALLY_SIZE),
            record_at=np.append(course.record_at, -1),
            curves=zero_rows(len(course.record_at), 2),
            verdicts=zero_rows(samples, 2 + outputs),
        )
        self._run.tally[loop.LEARNING] = 1

    @property
    def share_done(self) -> float:
        """Safe to read from another thread."""
        return float(self._run.clock[loop.STEP]) / max(self._steps, 1)

    def stop(self) -> None:
        """From another thread: make the running kernel return after its present sample."""
        self._run.clock[loop.STOP] = 1

    def advance(self, until_step: int) -> None:
        self._run.clock[loop.UNTIL] = until_step
        loop.advance(self._run)

    def finish(self) -> Outcome:
        self.advance(self._steps)
        loop.evaluate(self._run)
        run = self._run
        tally, gates, verdicts, curves = (
            from_rows(rows, self._runs) for rows in (run.tally, run.gates, run.verdicts, run.curves)
        )
        finite = np.isfinite(gates).all(axis=1) & np.isfinite(verdicts).all(axis=(1, 2))
        return Outcome(
            failed=(tally[:, loop.FAILED] > 0) | ~finite,
            gates=gates,
            outputs=verdicts[..., 2:],
            wrong=verdicts[..., 0],
            loss=verdicts[..., 1],
            curves=curves,
            settled_at=tally[:, loop.SETTLED_AT],
            spent=tally[:, : loop.COST],
            spent_until_settled=tally[:, loop.COST : 2 * loop.COST],
        )
