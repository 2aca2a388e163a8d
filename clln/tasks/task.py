"""Samples, and the nodes at which they enter and leave."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from clln.circuit.network import Network
from clln.errors import InputError, remedy_for
from clln.spec import FloatArray, IntArray, finite_array

Goal = Literal["regression", "signs", "classes"]


@dataclass(frozen=True)
class Site:
    """A node of the 4 x 4 lattice. On a larger one, both coordinates scale with the side."""

    row: int
    column: int

    def on(self, network: Network, task: str) -> int:
        side = math.isqrt(len(network.nodes))
        rows, columns = network.grid or (side, side)
        if rows * columns != len(network.nodes):
            raise InputError(
                f"Task {task} has its terminals on a lattice, and {len(network.nodes)} nodes do "
                "not make a square. Use clln.lattice(4), or a task with this network's nodes."
            )
        if rows % 4 or columns % 4:
            raise InputError(
                f"Task {task} needs a lattice whose size is a multiple of 4, not {rows} x "
                f"{columns}. Use a size such as {4 * math.ceil(rows / 4)}."
            )
        return self.row * rows // 4 * columns + self.column * columns // 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """Input voltages with their labels.

    The `goal` says what labels are, and what `margin` (in volts) means:

    - `regression`: output voltages. A sample is wrong when an output misses by over the margin.
    - `signs`: +1 or -1. Each output is pushed until it has that sign by the margin.
    - `classes`: one-hot. The true class's output is pushed to lead all others by the margin.
    """

    name: str  # also seeds this task's draws
    sources: tuple[Hashable, ...]
    outputs: tuple[tuple[Hashable, ...], ...]  # each is (node,) or (plus, minus)
    inputs: FloatArray  # (sample, source), in volts
    labels: FloatArray  # (sample, output)
    goal: Goal
    margin: float

    def __post_init__(self) -> None:
        if self.goal not in get_args(Goal):
            raise InputError(f"Unknown goal {self.goal!r}. {remedy_for(self.goal, get_args(Goal))}")
        if not self.outputs or not all(len(output) in (1, 2) for output in self.outputs):
            raise InputError(f"outputs = {self.outputs!r}: each must be (node,) or (plus, minus).")
        if not finite_array("margin", self.margin) > 0:
            raise InputError(f"margin = {self.margin} is not valid: it must be above 0 V.")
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
        vars(self).update(
            sources=tuple(self.sources),
            outputs=tuple(map(tuple, self.outputs)),
            inputs=inputs,
            labels=labels,
            margin=float(self.margin),
        )

    def terminals(self, network: Network) -> tuple[list[int], IntArray]:
        """Node indices: of the sources, and of each output's plus and minus (-1 for none)."""

        def index(node: Hashable) -> int:
            return node.on(network, self.name) if isinstance(node, Site) else network.index(node)

        outputs = [[*map(index, output), -1][:2] for output in self.outputs]
        return list(map(index, self.sources)), np.array(outputs)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "goal": self.goal, "margin": self.margin}
