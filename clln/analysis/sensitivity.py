"""The loss over the training samples, and its derivatives by the gates."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import splu

from clln.analysis.electrical import output_matrix, states
from clln.circuit.network import Network
from clln.engine.instruction import judge
from clln.errors import InputError
from clln.learning.course import GOALS
from clln.spec import FloatArray
from clln.tasks.task import Task

MOST_HESSIAN_EDGES = 8192
_STEP = 1e-5  # V, for the derivatives of one edge's law, where a central difference is near exact
_VALUES_AT_ONCE = 2**20


class _Linearized:
    """Some samples' states, with their Jacobians factorized as one block-diagonal matrix."""

    def __init__(
        self,
        network: Network,
        task: Task,
        gates: ArrayLike,
        rows: slice,
        mismatch: ArrayLike | None,
    ) -> None:
        self.task, self.labels = task, task.labels[rows]
        self.solution = states(network, task, gates, task.inputs[rows], mismatch)
        self.wiring = wiring = self.solution.wiring
        self.samples, nodes = self.solution.all_voltages.shape
        self.learners, edges = len(network.learners), len(wiring.ends)
        free = np.setdiff1d(np.arange(nodes), wiring.driven)
        # (edge, free node), for each edge's first end and for its second
        self.at_a, self.at_b = (
            sparse.csr_array((np.ones(edges), (np.arange(edges), end)), (edges, nodes))[:, free]
            for end in wiring.ends.T
        )
        self.incidence = self.at_a - self.at_b
        readout = output_matrix(task.terminals(network)[1], nodes)
        self.readout, self.outputs = readout[:, free], self.solution.all_voltages @ readout.T

    def judged(self, shift: FloatArray | float = 0.0) -> tuple[FloatArray, FloatArray]:
        """Each sample's loss, and its derivatives by the outputs."""
        outputs = (self.outputs + shift).T
        wanted, margin = np.empty_like(outputs), np.full(self.samples, self.task.margin)
        on_arrays = judge.py_func  # type: ignore[attr-defined]
        _, losses = on_arrays(
            GOALS[self.task.goal], outputs, self.labels.T, len(outputs), margin, wanted
        )
        return losses, -2 * wanted.T

    def jacobian(self, samples: slice = slice(None)) -> sparse.csc_array:
        _, by_a, by_b = (values[samples] for values in self.solution.response)
        inside = [(m.sum(axis=1) > 0, m.argmax(axis=1)) for m in (self.at_a, self.at_b)]
        size, entries = self.at_a.shape[1], []
        offsets = size * np.arange(len(by_a))[:, None]
        for (row_free, row), sign in zip(inside, (1, -1), strict=True):
            for (column_free, column), slope in zip(inside, (by_a, by_b), strict=True):
                kept = row_free & column_free
                entries.append((sign * slope[:, kept], offsets + row[kept], offsets + column[kept]))
        values, rows, columns = (
            np.concatenate(part, axis=None) for part in zip(*entries, strict=True)
        )
        return sparse.csc_array((values, (rows, columns)), (size * len(by_a),) * 2)

    def adjoint_drops(self) -> FloatArray:
        """(sample, edge): how the loss changes with an extra current along each edge."""
        by_voltage = self.judged()[1] @ self.readout
        adjoint = splu(self.jacobian(), "MMD_AT_PLUS_A").solve(by_voltage.ravel(), trans="T")
        return -(self.incidence @ adjoint.reshape(by_voltage.shape).T).T

    def response(self, gate: float = 0.0, a: float = 0.0, b: float = 0.0) -> FloatArray:
        """(current or a slope, sample, edge), with the gates and the ends moved."""
        solution, (va, vb) = self.solution, self.solution.end_voltages
        return np.array(
            self.wiring.response(solution.learning_gates + gate, va + a, vb + b, solution.mismatch)
        )


def _in_batches(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None
) -> Iterator[_Linearized]:
    if np.ndim(gates) > 1:
        raise InputError(f"gates has shape {np.shape(gates)}. Select one run, to leave (edge,).")
    count, step = task.training_samples, max(1, _VALUES_AT_ONCE // len(network.edges))
    for first in range(0, count, step):
        yield _Linearized(network, task, gates, slice(first, min(first + step, count)), mismatch)


def loss(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> float:
    """The mean loss in V², as `final_loss` reports it."""
    total = sum(batch.judged()[0].sum() for batch in _in_batches(network, task, gates, mismatch))
    return total / task.training_samples


def gradient(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> FloatArray:
    """The loss's gradient by each gate, in V, by the adjoint method. Zero at fixed parts."""
    total = np.zeros(len(network.edges))
    for batch in _in_batches(network, task, gates, mismatch):
        by_gate = (batch.response(gate=_STEP)[0] - batch.response(gate=-_STEP)[0]) / (2 * _STEP)
        total[network.learners] += (batch.adjoint_drops() * by_gate).sum(axis=0)[: batch.learners]
    return total / task.training_samples


def hessian(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> FloatArray:
    """The loss's full Hessian by the gates, as (edge, edge). Zero at fixed parts."""
    if len(network.edges) > MOST_HESSIAN_EDGES:
        raise InputError(
            f"A Hessian is dense, and the limit is {MOST_HESSIAN_EDGES:,} edges. This network has "
            f"{len(network.edges):,}."
        )
    total = np.zeros((len(network.edges),) * 2)
    for batch in _in_batches(network, task, gates, mismatch):
        total[np.ix_(network.learners, network.learners)] += _hessian_of(batch)
    return total / task.training_samples


def _hessian_of(batch: _Linearized) -> FloatArray:
    """With X the node voltages' derivatives by the gates, it is X'(WX + 2C) made symmetric, plus a
    diagonal. W and C are second derivatives of the Lagrangian, by voltages and by a gate."""

    def derivative(name: str) -> FloatArray:
        return (batch.response(**{name: _STEP}) - batch.response(**{name: -_STEP})) / (2 * _STEP)

    count, weights, diag = batch.learners, batch.adjoint_drops(), sparse.diags_array
    by_gate, by_a, by_b = derivative("gate"), derivative("a"), derivative("b")
    bends = [batch.response(gate=way * 10 * _STEP)[0] for way in (1, 0, -1)]
    twice_by_gate = (bends[0] - 2 * bends[1] + bends[2]) / (10 * _STEP) ** 2
    shifts = 1e-9 * np.eye(len(batch.readout))
    curvatures = np.stack([batch.judged(s)[1] - batch.judged(-s)[1] for s in shifts], axis=1) / 2e-9

    total = np.diag((weights * twice_by_gate).sum(axis=0)[:count])
    a, b, lefts, rights = batch.at_a, batch.at_b, [], []
    for sample, weight in enumerate(weights):
        pushes = (batch.incidence.T @ diag(by_gate[0, sample]))[:, :count]
        moves = -splu(batch.jacobian(slice(sample, sample + 1))).solve(pushes.toarray())
        aa, ab = weight * by_a[1:, sample]
        across = a.T @ diag(ab) @ b
        bend = a.T @ diag(aa) @ a + across + across.T + b.T @ diag(weight * by_b[2, sample]) @ b
        mixed = a.T @ diag(weight * by_gate[1, sample]) + b.T @ diag(weight * by_gate[2, sample])
        by_outputs = batch.readout.T @ (curvatures[sample] @ (batch.readout @ moves))
        lefts.append(moves)
        rights.append(bend @ moves + by_outputs + 2 * mixed[:, :count].toarray())
        if len(lefts) * moves.size > _VALUES_AT_ONCE or sample == batch.samples - 1:
            total += np.vstack(lefts).T @ np.vstack(rights)
            lefts, rights = [], []
    return (total + total.T) / 2


def spectrum(
    network: Network, task: Task, gates: ArrayLike, mismatch: ArrayLike | None = None
) -> FloatArray:
    """The Hessian's eigenvalues over the learning edges, largest first."""
    learning = np.ix_(network.learners, network.learners)
    return np.linalg.eigvalsh(hessian(network, task, gates, mismatch)[learning])[::-1]
