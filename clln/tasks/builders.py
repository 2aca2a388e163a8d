"""Tasks from arrays."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clln.errors import InputError, listed
from clln.spec import FloatArray, finite_array
from clln.tasks.task import Task

MARGIN = 0.02  # V
TOLERANCE = 0.05  # of the targets' range


def regression(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    sources: Sequence[Hashable],
    outputs: Sequence[Any],
    constants: Mapping[Hashable, float] | None = None,
    tolerance: float | None = None,
    name: str = "regression",
) -> Task:
    """Bring the outputs to `targets`. Both arrays are in volts, with a row for each sample.

    An output is a node, or a pair `[plus, minus]`. `constants` are sources that never change.
    `tolerance` only decides which samples count as wrong: 5% of the targets' range by default.
    """
    labels = _columns("targets", targets)
    if tolerance is None and labels.size:
        tolerance = TOLERANCE * (np.ptp(labels) or abs(labels).max() or MARGIN)
    return Task(
        name=name,
        **_driven(inputs, sources, constants),
        outputs=_nodes("outputs", outputs),
        labels=labels,
        goal="regression",
        margin=MARGIN if tolerance is None else tolerance,
    )


def classification(
    inputs: ArrayLike,
    labels: ArrayLike,
    *,
    sources: Sequence[Hashable],
    outputs: Sequence[Any],
    constants: Mapping[Hashable, float] | None = None,
    margin: float = MARGIN,
    name: str = "classification",
) -> Task:
    """Tell classes apart, with one output for each, or by the sign of one output for two classes.

    Classes are the sorted values of `labels`; the sign is positive for the second.
    """
    given, outputs = np.asarray(labels), _nodes("outputs", outputs)
    if given.ndim != 1:
        raise InputError(f"labels has shape {given.shape}. Give one class for each sample.")
    masked = np.ma.isMaskedArray(labels)  # whose list has None for a masked entry
    for row, label in enumerate((labels if masked else np.asarray(labels, object)).tolist()):  # type: ignore[union-attr]
        if label is None or str(label) in ("", "nan", "<NA>"):
            raise InputError(f"labels[{row}] is missing. Fill it in, or remove the sample.")
    try:
        classes, numbers = np.unique(given, return_inverse=True)
    except TypeError:
        raise InputError("labels cannot be sorted. Give all text, or all numbers.") from None
    binary = len(classes) == 2 and len(outputs) == 1
    if len(classes) < 2 or not (binary or len(classes) == len(outputs)):
        raise InputError(
            f"There are {len(outputs)} outputs for {len(classes)} classes "
            f"({listed(classes.tolist() or ['none'])}). Give one for each, or one for two classes."
        )
    return Task(
        name=name,
        **_driven(inputs, sources, constants),
        outputs=outputs,
        labels=2.0 * numbers[:, None] - 1 if binary else np.eye(len(classes))[numbers],
        goal="signs" if binary else "classes",
        margin=margin,
        classes=tuple(classes.tolist()),
    )


def allostery(
    sources: Mapping[Hashable, float],
    targets: Mapping[Hashable, float],
    *,
    tolerance: float | None = None,
    name: str = "allostery",
) -> Task:
    """One pattern of source voltages is to give one pattern of output voltages."""
    sources, targets = _by_node("sources", sources), _by_node("targets", targets)
    return regression(
        [list(sources.values())],
        [list(targets.values())],
        sources=list(sources),
        outputs=list(targets),
        tolerance=tolerance,
        name=name,
    )


def alternate(tasks: Sequence[Task], period: float, *, name: str | None = None) -> Task:
    """A schedule: each task in turn, for an equal share of `period` seconds. That is one epoch."""
    tasks = list(tasks) if np.iterable(tasks) else []
    if len(tasks) < 2 or not all(isinstance(task, Task) and not task.phases for task in tasks):
        raise InputError("alternate takes a list of two or more tasks, none of them a schedule.")
    if not finite_array("period", period) > 0:
        raise InputError(f"period = {period} is not valid: it must be above 0 s.")
    first = tasks[0]
    for task in tasks:
        alike = (task.sources, task.outputs, task.goal) == (
            first.sources,
            first.outputs,
            first.goal,
        )
        if not alike or (task.goal != "regression" and task.margin != first.margin):
            raise InputError(
                f"Tasks {first.name} and {task.name} differ in their terminals, goal or margin. "
                "Alternating tasks must share them."
            )

    def joined(field: str) -> FloatArray:
        parts = [np.split(getattr(task, field), [task.training_samples]) for task in tasks]
        return np.vstack([part[side] for side in (0, 1) for part in parts])

    return first.replace(
        name=name or " / ".join(task.name for task in tasks),
        inputs=joined("inputs"),
        labels=joined("labels"),
        margin=min(task.margin for task in tasks),
        test_samples=sum(task.test_samples for task in tasks),
        phases=tuple(task.training_samples for task in tasks),
        period=float(period),
    )


def _nodes(what: str, nodes: Any) -> tuple[Any, ...]:
    if isinstance(nodes, str | Mapping | set | frozenset) or not np.iterable(nodes):
        raise InputError(f"{what} = {nodes!r} is not valid. Give a list of nodes, in order.")
    return tuple(nodes.tolist() if isinstance(nodes, np.ndarray) else nodes)


def _by_node(what: str, volts: Any) -> dict[Hashable, float]:
    if not hasattr(volts, "items"):  # as a dict and a pandas Series have
        raise InputError(f"{what} must map nodes to volts, such as {{0: 0.4, 5: 0.0}}.")
    return dict(volts.items())


def _columns(what: str, values: ArrayLike) -> FloatArray:
    array = finite_array(what, values)
    return array.reshape(-1, 1) if array.ndim < 2 else array


def _driven(
    inputs: ArrayLike, sources: Sequence[Hashable], constants: Mapping[Hashable, float] | None
) -> dict[str, Any]:
    varying, sources, constants = (
        _columns("inputs", inputs),
        _nodes("sources", sources),
        {} if constants is None else _by_node("constants", constants),
    )
    if varying.shape[1:] != (len(sources),):
        raise InputError(
            f"inputs has shape {varying.shape} for {len(sources)} sources. Give a row for each "
            "sample, and a column for each source."
        )
    steady = np.tile(finite_array("constants", list(constants.values())), (len(varying), 1))
    return {"sources": (*sources, *constants), "inputs": np.hstack([varying, steady])}
