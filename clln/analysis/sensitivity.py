"""The loss over the training samples, and its derivatives by the gates."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clln.analysis.bench import set_up
from clln.circuit.network import Network
from clln.errors import InputError
from clln.learning.course import judged
from clln.spec import FloatArray
from clln.tasks.task import Task

MOST_HESSIAN_EDGES = 8192
_NUDGE = 1e-9  # V; the loss is piecewise quadratic, so this only has to stay within one piece


def _judged(task: Task, rows: slice, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """From (..., sample, output): each sample's loss, and its derivatives by the outputs."""
    _, losses, wanted = judged(task, outputs, rows)
    return losses, -2 * wanted


def loss(network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None) -> Any:
    """The mean loss in V², as `final_loss` reports it: a number for each set of gates."""
    bench = set_up(network, task, gates, mismatch, training=True)
    total = np.zeros(math.prod(bench.shape))
    for sets, rows, piece in bench.pieces():
        total[sets] += _judged(task, rows, piece.outputs(piece.states()))[0].sum(axis=1)
    return total.reshape(bench.shape) / task.training_samples


def gradient(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> FloatArray:
    """The loss's gradient by each gate, in V, by the adjoint method. Zero at fixed parts."""
    bench = set_up(network, task, gates, mismatch, training=True)
    total = np.zeros((math.prod(bench.shape), len(network.edges)))
    for sets, rows, piece in bench.pieces():
        states = piece.states()
        pulls = _judged(task, rows, piece.outputs(states))[1] @ bench.reading
        total[sets, network.learners] += states.cases.gradients(states.all_voltages, pulls).sum(1)
    return total.reshape(*bench.shape, len(network.edges)) / task.training_samples


def hessian(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> FloatArray:
    """The loss's full Hessian by the gates, as (edge, edge). Zero at fixed parts."""
    of_learners = _hessian(network, task, gates, mismatch)
    if not network.fixed:
        return of_learners
    whole = np.zeros((len(network.edges),) * 2)
    whole[np.ix_(network.learners, network.learners)] = of_learners
    return whole


def spectrum(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> FloatArray:
    """The Hessian's eigenvalues over the learning edges, largest first."""
    return np.linalg.eigvalsh(_hessian(network, task, gates, mismatch))[::-1].astype(np.float64)


def _hessian(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None
) -> FloatArray:
    if len(network.edges) > MOST_HESSIAN_EDGES:
        raise InputError(
            f"A Hessian is dense, and the limit is {MOST_HESSIAN_EDGES:,} edges. This network has "
            f"{len(network.edges):,}."
        )
    bench = set_up(network, task, gates, mismatch, training=True)
    if math.prod(bench.shape) != 1:
        raise InputError(f"gates has shape {np.shape(gates)}. Select one run, to leave (edge,).")
    total = np.zeros((len(network.learners),) * 2)
    for _, rows, piece in bench.pieces():
        states = piece.states()
        outputs, nudges = piece.outputs(states)[0], _NUDGE * bench.reading.T[:, None]
        pulls, up, down = (
            _judged(task, rows, outputs + shift)[1] @ bench.reading
            for shift in (0, nudges, -nudges)
        )
        bends = (up - down).swapaxes(0, 1) / (2 * _NUDGE)
        total += states.cases.hessian(states.all_voltages, pulls, bends)
    return total / task.training_samples
