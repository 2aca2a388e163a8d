"""The `[task]` table of a task file."""

import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from clln.errors import InputError
from clln.spec import (
    FloatArray,
    IntArray,
    Positive,
    Real,
    Whole,
    beside_file,
    checked,
    choose,
    finite_array,
)
from clln.spreadsheet import Sheet
from clln.tasks import builders, examples, published
from clln.tasks.task import Task, split_order

Node = str | int
Span = tuple[Real, Real]


def resolve(task: Any) -> Task:
    return choose("task", task, Task, KINDS)


@checked
def from_data(
    goal: Literal["regression", "classification"],
    inputs: Annotated[list[Any], Field(min_length=1)],
    targets: Any,
    sources: list[Node],
    outputs: list[Any],
    constants: dict[str, Real] | None = None,
    data: str | None = None,
    decimal: str | None = None,
    input_range: Span | None = None,
    target_range: Span | None = None,
    margin: Positive | None = None,
    test_fraction: Annotated[Real, Field(ge=0, lt=1)] = 0,
    split: Whole = 0,
    name: str | None = None,
) -> Task:
    """`inputs` and `targets` are arrays, or the names of columns in the CSV file `data`."""
    if data is not None:
        inputs, targets = _read(goal, data, decimal, inputs, targets)
    options: dict[str, Any] = {"sources": sources, "outputs": outputs, "constants": constants}
    options["name"] = name or goal

    def build(inputs: Any, targets: Any) -> Task:
        if goal == "regression":
            return builders.regression(inputs, targets, tolerance=margin, **options)
        return builders.classification(inputs, targets, margin=margin or builders.MARGIN, **options)

    task = build(inputs, targets)
    order: IntArray = np.arange(len(task.inputs))
    held = 0
    if test_fraction:
        order, held = split_order(task.labels, goal != "regression", test_fraction, split)
    if target_range and goal != "regression":
        raise InputError("target_range scales a regression's targets. Remove it.")
    if input_range or target_range:
        seen = order[: len(order) - held]
        task = build(_scaled(inputs, input_range, seen), _scaled(targets, target_range, seen))
    return task.replace(inputs=task.inputs[order], labels=task.labels[order], test_samples=held)


def _read(goal: str, data: str, decimal: str | None, inputs: Any, targets: Any) -> tuple[Any, Any]:
    targets = targets if isinstance(targets, list) else [targets]
    if not targets or not all(isinstance(name, str) for name in [*inputs, *targets]):
        raise InputError("With `data`, inputs and targets must be the names of its columns.")
    sheet = Sheet.read(beside_file(data), [*inputs, *targets], decimal)
    if goal == "regression":
        return tuple(np.split(sheet.numbers([*inputs, *targets]), [len(inputs)], axis=1))  # type: ignore[return-value]
    if len(targets) > 1:
        raise InputError(f"targets = {targets}: a classification has one column of classes.")
    return sheet.numbers(inputs), sheet.classes(targets[0])


def _scaled(values: Any, span: Span | None, training: IntArray) -> FloatArray | Any:
    """Each column so that its training samples fill the span."""
    if span is None:
        return values
    values = finite_array("values", values)
    low, width = values[training].min(axis=0), np.ptp(values[training], axis=0)
    return span[0] + (span[1] - span[0]) * (values - low) / np.where(width > 0, width, np.inf)


@checked
def _allostery(
    sources: dict[str, Real],
    targets: dict[str, Real],
    tolerance: Positive | None = None,
    name: str = "allostery",
) -> Task:
    return builders.allostery(sources, targets, tolerance=tolerance, name=name)  # type: ignore[arg-type]


@checked
def _schedule(tasks: list[Any], period: Positive, name: str | None = None) -> Task:
    return builders.alternate(list(map(resolve, tasks)), period, name=name)


KINDS: Mapping[str, Callable[..., Task]] = {
    "regression": functools.partial(from_data, "regression"),
    "classification": functools.partial(from_data, "classification"),
    "allostery": _allostery,
    "schedule": _schedule,
    "ring": published.ring,
    "xor": published.xor,
    "nonlinear-regression": examples.nonlinear_regression,
    "digits": examples.digits,
}
