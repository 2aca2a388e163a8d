"""What to record while a network trains, and when."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from clln.engine.course import Watch
from clln.errors import InputError
from clln.spec import Count, NonNegative, Spec, Whole

Quantity = Literal["gates", "error", "voltages", "rates"]
_Sequence = BeforeValidator(lambda v: v.tolist() if isinstance(v, np.ndarray) else v)
_SAMPLES_BY_DEFAULT = 8


class Trace(Spec):
    """Snapshots of a run. Gates are always kept, and looking never changes the run.

    `rates` are each edge's clean signal, its bias before correction, and its residual after it.
    """

    points: Annotated[Count, Field(ge=2, le=10**6)] = 60  # at most, from the start to the end
    spacing: Literal["log", "linear"] = "log"
    # In place of `points`: epochs since this call's start. A fraction falls within an epoch.
    at: Annotated[tuple[NonNegative, ...], _Sequence, Field(min_length=1)] | None = None
    keep: tuple[Quantity, ...] = ("gates", "error", "voltages", "rates")
    samples: Annotated[tuple[Whole, ...], _Sequence] | None = None  # for voltages; the first eight

    def watch(self, epochs: range, length: int, samples: int, cyclic: bool) -> Watch:
        """`length` is the steps in an epoch. A `cyclic` schedule has its last cycle traced too."""
        steps = len(epochs) * length
        if self.at is not None:
            if max(self.at) > len(epochs):
                raise InputError(f"trace.at holds {max(self.at):g}, past the {len(epochs)} epochs.")
            marks = np.array(self.at) * length
        elif self.spacing == "log":
            marks = np.append(0, np.geomspace(max(steps, 1), 1, self.points - 1))
        else:
            marks = np.linspace(0, steps, self.points)
        if (
            self.at is None
        ):  # whole epochs after the first, so that the samples' order leaves no ripple
            marks = np.where(marks > length, (marks / length).round() * length, marks)
        if self.at is None and cyclic:
            marks = np.append(marks, np.linspace(steps - length, steps, self.points))
        chosen = range(min(samples, _SAMPLES_BY_DEFAULT)) if self.samples is None else self.samples
        if not set(chosen) <= set(range(samples)):
            raise InputError(
                f"trace.samples = {self.samples}: give samples from 0 to {samples - 1}."
            )
        return Watch(
            name="trace",
            steps=epochs.start * length + np.unique(marks.round().clip(0, steps)).astype(np.int64),
            judged=bool(set(self.keep) - {"gates"}),
            rates="rates" in self.keep,
            samples=sorted(set(chosen)) if "voltages" in self.keep else [],
        )


def resolve(trace: Any) -> Any:
    return (Trace() if trace else None) if isinstance(trace, bool | np.bool_) else trace
