"""Up to LANES runs that train side by side."""

from collections import defaultdict

import numpy as np

from clln.engine import loop, probe, training
from clln.engine.course import Course, Outcome, Samples, Watch
from clln.engine.instruction import Teacher
from clln.engine.memory import FloatArray, from_rows, to_rows, zero_rows
from clln.engine.parts import Parts

_COUNTS = {
    "spent": slice(training.UPDATES, training.COST),
    "spent_until_settled": slice(training.COST, 2 * training.COST),
    "settled_at": training.SETTLED_AT,
    "energy": training.ENERGY,
}


class Group:
    def __init__(
        self, course: Course, gates: FloatArray, parts: Parts, samples: Samples, earlier: Outcome
    ) -> None:
        """`earlier` holds the counts and the corrections' ages of a run that this one continues."""
        self._course, self._runs = course, len(gates)
        self._run = training.make_training(course, gates, parts, samples)
        # Watching happens in a second workspace, so that it cannot change a bit of the run.
        looks = any(watch.judged for watch in course.watches)
        self._shadow = training.make_training(course, gates, parts, samples) if looks else self._run
        for name, rows in _COUNTS.items():
            if name in earlier:
                self._run.tally[rows] = to_rows(earlier[name])
        if "ages" in earlier:
            for stage, age in zip(self._run.readout.stages, earlier["ages"].T, strict=True):
                stage.age[:] = to_rows(age)

    @property
    def share_done(self) -> float:
        """Safe to read from another thread."""
        steps = self._course.steps
        return float(self._run.clock[training.STEP] - steps.start) / max(len(steps), 1)

    @property
    def nbytes(self) -> int:
        """Of its workspace, most of which is not touched until it runs."""
        return sum((self._run.arrays() | self._shadow.arrays()).values())

    def stop(self) -> None:
        """From another thread: make the running kernel return after its present sample."""
        self._run.clock[training.STOP] = self._shadow.clock[training.STOP] = 1

    def finish(self) -> Outcome:
        run, watches = self._run, self._course.watches
        seen = defaultdict(list)
        for step, number in sorted((int(s), n) for n, w in enumerate(watches) for s in w.steps):
            if run.clock[training.STOP]:
                return {}
            self._advance(step)
            for name, snapshot in self._look(watches[number]).items():
                seen[f"{watches[number].name}_{name}"].append(snapshot)
        self._advance(self._course.steps.stop)
        verdicts, stages = _evaluate(run, [], 0).verdicts, run.readout.stages
        rows = {
            **{name: np.array(snapshots) for name, snapshots in seen.items()},
            **{name: run.tally[index] for name, index in _COUNTS.items()},
            "gates": run.gates,
            "wrong": verdicts[:, 0],
            "loss": verdicts[:, 1],
            "outputs": verdicts[:, 2:],
            "curves": run.curves,
            "wander": run.readout.wander,
            "memory": np.concatenate([zero_rows(run.learners, 0), *(s.memory for s in stages)], 1),
            "ages": np.concatenate([zero_rows(0), *(stage.age for stage in stages)]),
        }
        finite = np.isfinite(run.gates).all(axis=0) & np.isfinite(verdicts).all(axis=(0, 1))
        rows["failed"] = (
            run.tally[training.FAILED] + self._shadow.tally[training.FAILED] > 0
        ) | ~finite
        return {name: from_rows(values, self._runs) for name, values in rows.items()}

    @property
    def gates(self) -> FloatArray:
        """Of the learning edges, as (run, edge); NaN in a run that has failed."""
        gates = self._run.gates[: self._run.learners]
        return from_rows(np.where(self._run.tally[training.FAILED] > 0, np.nan, gates), self._runs)

    @gates.setter
    def gates(self, gates: FloatArray) -> None:
        self._run.gates[: self._run.learners] = to_rows(np.atleast_2d(gates))

    def teach(self, steps: range, teacher: Teacher) -> None:
        """Show these steps of the course, out of turn if need be, under another teacher."""
        run = self._run
        if teacher is not run.teacher:
            fields = {name: getattr(run, name) for name in training.Training.kind.fields}
            fields["teacher"] = teacher
            run = self._run = training.Training(**fields)
        if steps.start != run.clock[training.STEP]:
            run.tally[training.ERRORS] = run.tally[training.ERRORS_BEFORE] = 0
        run.tally[training.LEARNING] = run.tally[training.FAILED] == 0
        run.clock[training.STEP] = steps.start
        self._advance(steps.stop)

    def outputs(self) -> FloatArray:
        """As (run, sample, output), at the present gates."""
        return from_rows(_evaluate(self._run, [], 0).verdicts[:, 2:], self._runs)

    def _advance(self, until_step: int) -> None:
        self._run.clock[training.UNTIL] = until_step
        loop.advance(self._run)

    def _look(self, watch: Watch) -> dict[str, FloatArray]:
        run, shadow, trained = self._run, self._shadow, self._course.training_samples
        seen = {"gates": run.gates.copy(), "time": run.tally[training.TIME].copy()}
        if not watch.judged:
            return seen
        shadow.gates[:], shadow.clock[training.STEP] = run.gates, run.clock[training.STEP]
        shadow.readout.wander[:] = run.readout.wander
        for ours, theirs in zip(shadow.readout.stages, run.readout.stages, strict=True):
            ours.memory[:], ours.age[:] = theirs.memory, theirs.age
        found = _evaluate(shadow, list(watch.samples), trained * watch.rates)
        seen["error"], seen["loss"] = found.verdicts[:trained, :2].mean(axis=0)
        if watch.samples:
            seen["voltages"] = found.voltages[:, self._course.circuit.layout.position]
        if watch.rates:
            with np.errstate(invalid="ignore"):  # in a run that failed, or was stopped
                clean, read, corrected = np.moveaxis(found.rates / found.weight, 1, 0)
            seen |= {"signal": clean, "bias": read - clean, "residual": corrected - clean}
        return seen


def _evaluate(run: training.Training, kept_samples: list[int], rated_samples: int) -> probe.Probe:
    places = np.full(run.lesson.sample_count, -1)
    places[kept_samples] = np.arange(len(kept_samples))
    found = probe.Probe(
        run=run,
        verdicts=zero_rows(len(places), 2 + run.states.output_count),
        voltage_rows=places,
        voltages=zero_rows(len(kept_samples), run.states.free_copy.node_count),
        rated_samples=rated_samples,
        rates=zero_rows(run.learners if rated_samples else 0, 3),
        weight=zero_rows(1),
    )
    probe.evaluate(found)
    return found
