"""Samples, and the nodes at which they enter and leave."""

import dataclasses
import html
import math
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from clln import seeds
from clln.circuit.network import Network
from clln.errors import InputError, listed, remedy_for
from clln.spec import FloatArray, IntArray, finite_array

Goal = Literal["regression", "signs", "classes"]
_ROWS_SHOWN, _COLUMNS_SHOWN = 8, 10


@dataclass(frozen=True)
class Site:
    """A node of the 4 x 4 lattice. On a larger one, both coordinates scale with the side."""

    row: int
    column: int

    def __repr__(self) -> str:
        return f"Site({self.row}, {self.column})"

    def on(self, network: Network, task: str) -> int:
        side = math.isqrt(len(network.nodes))
        if network.grid is None and side**2 != len(network.nodes):
            raise InputError(
                f"Task {task} has its terminals on a lattice, and {len(network.nodes)} nodes do "
                "not make a square. Use clln.lattice(4), or a task with this network's nodes."
            )
        rows, columns = network.grid or (side, side)
        if rows % 4 or columns % 4:
            raise InputError(
                f"Task {task} needs a lattice whose size is a multiple of 4, not {rows} x "
                f"{columns}. Use a size such as {4 * math.ceil(rows / 4)}."
            )
        if self.row not in range(4) or self.column not in range(4):
            raise InputError(f"{self!r} is off the lattice. Give a row and a column from 0 to 3.")
        index = self.row * rows // 4 * columns + self.column * columns // 4
        if network.grid:
            return index
        # A graph or a file lists its nodes in any order, so only their names can place them.
        pairs = [divmod(number, side) for number in range(side**2)]
        for names in (range(side**2), pairs, list(map(str, pairs))):
            if set(network.nodes) == set(names):
                return network.index(names[index])
        raise InputError(
            f"Task {task} has its terminals on a lattice, and the nodes {listed(network.nodes)} do "
            f"not say where they lie. Name them 0 to {side**2 - 1} row by row, or (row, column)."
        )


@dataclass(frozen=True)
class Difference:
    """A differential output: one node's voltage less another's."""

    plus: Hashable
    minus: Hashable

    def __repr__(self) -> str:
        return f"Difference({self.plus!r}, {self.minus!r})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Task:
    """Input voltages with their labels. The functions of `clln.tasks` build one.

    The `goal` says what labels are, and what `margin` (in volts) means:

    - `regression`: output voltages. A sample is wrong when an output misses by over the margin.
    - `signs`: +1 or -1. Each output is pushed until it has that sign by the margin.
    - `classes`: one-hot. The true class's output is pushed to lead all others by the margin.
    """

    name: str  # also seeds this task's draws
    sources: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]  # each a node, or a Difference
    inputs: FloatArray  # (sample, source), in volts
    labels: FloatArray  # (sample, output)
    goal: Goal
    margin: float
    test_samples: int = 0  # the last ones; they are judged, and never learned from
    classes: tuple[Any, ...] = ()  # what the negative and positive sign, or each output, stand for
    phases: tuple[int, ...] = ()  # of a schedule: the number of samples in each task, in turn
    period: float | None = None  # of a schedule, in seconds

    def __post_init__(self) -> None:
        if self.goal not in get_args(Goal):
            raise InputError(f"Unknown goal {self.goal!r}. {remedy_for(self.goal, get_args(Goal))}")
        if not self.outputs:
            raise InputError("outputs is empty. Give at least one node.")
        if np.ndim(self.margin) or not finite_array("margin", self.margin) > 0:
            raise InputError(f"margin = {self.margin} is not valid: give one number above 0 V.")
        inputs, labels = finite_array("inputs", self.inputs), finite_array("labels", self.labels)
        samples = max(len(inputs), 1) if inputs.ndim else 1
        for what, array, column, width in [
            ("inputs", inputs, "source", len(self.sources)),
            ("labels", labels, "output", len(self.outputs)),
        ]:
            if array.shape != (samples, width):
                raise InputError(
                    f"{what} has shape {array.shape}. It must be {(samples, width)}: a row for "
                    f"each sample, and a column for each {column}."
                )
        if self.goal == "signs" and not (abs(labels) == 1).all():
            raise InputError(f"labels holds {labels[abs(labels) != 1][0]}. A sign is +1 or -1.")
        one_hot = np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
        if self.goal == "classes" and not one_hot:
            raise InputError("labels must be one-hot: a single 1 in each row, and zeros elsewhere.")
        if self.test_samples not in range(samples):
            raise InputError(f"test_samples = {self.test_samples}: give 0 to {samples - 1}.")
        if self.phases and (sum(self.phases) != samples - self.test_samples or not self.period):
            raise InputError("phases must add up to the training samples. Use tasks.alternate.")
        outputs = [
            Difference(*x) if isinstance(x, list) and len(x) == 2 else x for x in self.outputs
        ]
        vars(self).update(sources=tuple(self.sources), outputs=tuple(outputs))
        vars(self).update(inputs=inputs, labels=labels, margin=float(self.margin))

    @property
    def training_samples(self) -> int:
        return len(self.inputs) - self.test_samples

    def replace(self, **changes: Any) -> "Task":
        return dataclasses.replace(self, **changes)

    def split(self, test_fraction: float = 0.2, seed: int = 0) -> "Task":
        """Hold out a share of the training samples for testing, class by class.

        Any earlier test samples are dropped, so a second split gives a validation set.
        """
        if self.phases:
            raise InputError("A schedule cannot be split. Split its tasks before alternating them.")
        labels = self.labels[: self.training_samples]
        order, held = split_order(labels, self.goal != "regression", test_fraction, seed)
        return self.replace(inputs=self.inputs[order], labels=labels[order], test_samples=held)

    def terminals(self, network: Network) -> tuple[list[int], IntArray]:
        """Node indices: of the sources, and of each output's plus and minus (-1 for none)."""

        def index(node: Hashable) -> int:
            return node.on(network, self.name) if isinstance(node, Site) else network.index(node)

        def pair(output: Hashable) -> list[int]:
            if isinstance(output, tuple) and len(output) == 2 and output not in network:
                output = Difference(*output)
            if isinstance(output, Difference):
                ends = output.plus, output.minus
                if ends in network and not all(end in network.nodes for end in ends):
                    raise InputError(
                        f"The output {list(ends)} is two nodes, but the network has one named "
                        f"{ends}. Write that as a tuple, or give two nodes by name."
                    )
                return [index(output.plus), index(output.minus)]
            return [index(output), -1]

        return list(map(index, self.sources)), np.array(list(map(pair, self.outputs)))

    def describe(self) -> dict[str, Any]:
        shown = ("name", "goal", "margin", "test_samples", "phases", "period")
        return {name: getattr(self, name) for name in shown}

    def __repr__(self) -> str:
        test = f" and {self.test_samples:,} for testing" if self.test_samples else ""
        period = f", {len(self.phases)} phases in {self.period:g} s" if self.phases else ""
        return (
            f"Task({self.name}: {self.goal}, {self.training_samples:,} samples{test}{period}, "
            f"margin {1e3 * self.margin:.4g} mV, outputs {listed(self.outputs)})"
        )

    def _repr_html_(self) -> str:
        import pandas as pd

        columns = [("volts at", repr(node)) for node in self.sources]
        columns += [("label", repr(output)) for output in self.outputs]
        table = pd.DataFrame(
            np.c_[self.inputs, self.labels], columns=pd.MultiIndex.from_tuples(columns)
        )
        body = table.round(4).to_html(max_rows=_ROWS_SHOWN, max_cols=_COLUMNS_SHOWN)
        return f"<div><code>{html.escape(repr(self))}</code></div>{body}"


def split_order(
    labels: FloatArray, stratified: bool, test_fraction: float, seed: int
) -> tuple[IntArray, int]:
    """An order of the samples that puts the test ones last, and their number."""
    if not isinstance(seed, Integral):
        raise InputError(f"seed = {seed!r} is not valid. Give a whole number.")
    count = len(labels)
    held = math.ceil(round(float(finite_array("test_fraction", test_fraction)) * count, 9))
    if not 0 < held < count:
        raise InputError(
            f"test_fraction = {test_fraction} of {count} samples leaves one side empty. "
            "Give a fraction between 0 and 1, or more samples."
        )
    generator = seeds.generator(int(seed), "split")
    order = generator.permutation(count)
    if stratified:  # every so many samples of an order sorted by class
        order = order[np.lexsort(labels[order].T[::-1])]
    test = order[((np.arange(held) + generator.random()) * count / held).astype(np.int64)]
    return np.argsort(np.isin(np.arange(count), test), kind="stable"), held
