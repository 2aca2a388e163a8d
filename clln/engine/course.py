"""What goes into a group of runs, and what comes out. Arrays have the run as their first axis."""

from collections.abc import Sequence
from dataclasses import dataclass

from clln.engine.circuit import Circuit, Outputs
from clln.engine.instruction import Teacher
from clln.engine.memory import FloatArray, IntArray
from clln.engine.parts import Electronics
from clln.engine.stage import StageSpec

Outcome = dict[str, FloatArray]


@dataclass(frozen=True)
class Watch:
    """Pauses at which a group is looked at. Its outcome gains `{name}_gates` and so on."""

    name: str
    steps: IntArray
    judged: bool  # error and loss over the training samples
    rates: bool
    samples: Sequence[int]  # whose free voltages are kept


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
    meters_energy: bool
    training_samples: int  # the rest are for testing
    order: IntArray  # the samples of one epoch
    closes_batch: IntArray
    shuffle_from: IntArray | None
    shuffle_key: FloatArray
    epochs: range
    calibrated: bool  # already, by the run that this one continues
    record_at: IntArray  # some of `epochs`
    watches: Sequence[Watch]

    @property
    def steps(self) -> range:
        return range(self.epochs.start * len(self.order), self.epochs.stop * len(self.order))


@dataclass(frozen=True)
class Samples:
    inputs: FloatArray  # (run, sample, source)
    labels: FloatArray  # (run, sample, output)
    margin: FloatArray  # (run,)
