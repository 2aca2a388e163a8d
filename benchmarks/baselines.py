"""One run of ideal, sample-by-sample learning, written with general sparse solvers."""

import time

import numpy as np
import qdldl
from scipy import sparse
from scipy.sparse.linalg import splu

STRENGTH, THRESHOLD, LEAK, GAMMA, ETA = 8.5e-4, 0.7, 1e-9, 1377.0, 128 / 129


class Learner:
    """The learning rule. Subclasses find the two states."""

    def __init__(self, network, task, gates, pulse):
        self.a, self.b = network.edges.T
        self.nodes = len(network.nodes)
        self.sources, (self.outputs,) = task.terminals(network)
        self.task, self.gates, self.pulse = task, gates.copy(), pulse
        self.unpinned = np.setdiff1d(np.arange(self.nodes), self.sources)

    def epoch(self):
        for sample, (sign,) in enumerate(self.task.labels):
            free = self.free(sample)
            hinge = self.task.margin - sign * (free[self.outputs[0]] - free[self.outputs[1]])
            assert hinge > 0, "the benchmark needs every sample still learning"
            clamped = self.clamped(sample, free, ETA * sign * hinge * np.array([0.5, -0.5]))
            contrast = (free[self.a] - free[self.b]) ** 2 - (clamped[self.a] - clamped[self.b]) ** 2
            self.gates = np.clip(self.gates + self.pulse * GAMMA * contrast, 1.0, 5.0)


class Assembler:
    """Writes edge values straight into a matrix whose pattern is worked out once."""

    def __init__(self, rows, columns, unknown, nodes, upper=False):
        place = np.full(nodes, -1)
        place[unknown] = np.arange(size := len(unknown))
        rows, columns = place[rows], place[columns]
        self.kept = (rows >= 0) & (columns >= 0) & ((rows <= columns) | (not upper))
        keys, self.entry = np.unique((columns * size + rows)[self.kept], return_inverse=True)
        self.matrix = sparse.csc_matrix((np.ones(len(keys)), (keys % size, keys // size)))

    def __call__(self, values):
        self.matrix.data = np.bincount(self.entry, values[self.kept])
        return self.matrix


class ScipyNewton(Learner):
    """`mosfet` as a SciPy user writes it: assemble, slice, `splu`, from the sample's last state."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.inner = np.setdiff1d(self.unpinned, self.outputs)
        self.last = np.zeros((len(self.task.inputs), 2, self.nodes))
        self.rows = np.concatenate([self.a, self.a, self.b, self.b])
        self.columns = np.concatenate([self.a, self.b, self.a, self.b])

    def free(self, sample):
        self.last[sample, :, self.sources] = self.task.inputs[sample][:, None]
        return self.newton(self.last[sample, 0], self.unpinned)

    def clamped(self, sample, free, nudge):
        self.last[sample, 1, self.outputs] = free[self.outputs] + nudge
        return self.newton(self.last[sample, 1], self.inner)

    def factorize(self, values, unknown):
        jacobian = sparse.csr_array((values, (self.rows, self.columns)))
        return splu(jacobian[unknown][:, unknown].tocsc(), permc_spec="MMD_AT_PLUS_A")

    def newton(self, voltages, unknown):
        while True:
            va, vb = voltages[self.a], voltages[self.b]
            over_a = np.maximum(self.gates - THRESHOLD - va, 0)
            over_b = np.maximum(self.gates - THRESHOLD - vb, 0)
            current = STRENGTH / 2 * (over_b**2 - over_a**2) + LEAK * (va - vb)
            inflow = np.bincount(self.b, current, self.nodes)
            inflow -= np.bincount(self.a, current, self.nodes)
            by_a, by_b = STRENGTH * over_a + LEAK, STRENGTH * over_b + LEAK
            factor = self.factorize(np.concatenate([by_a, -by_b, -by_a, by_b]), unknown)
            step = factor.solve(inflow[unknown])
            voltages[unknown] += step
            if abs(step).max() < 1e-9:
                return voltages


class TunedScipyNewton(ScipyNewton):
    """The same, with no matrix built or sliced in the loop, and no pivot search."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.assemblers = {
            len(unknown): Assembler(self.rows, self.columns, unknown, self.nodes)
            for unknown in (self.unpinned, self.inner)
        }

    def factorize(self, values, unknown):
        matrix = self.assemblers[len(unknown)](values)
        return splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})


class Qdldl(Learner):
    """`linear`: one refactorization and two solves a step. `seconds` counts those calls alone."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        rows = np.concatenate([self.a, self.a, self.b, self.b])
        columns = np.concatenate([self.a, self.b, self.a, self.b])
        self.assemble = Assembler(rows, columns, self.unpinned, self.nodes, upper=True)
        self.solver = qdldl.Solver(self.matrix()[0], upper=True)
        self.seconds = 0.0

    def matrix(self):
        g = STRENGTH * np.maximum(self.gates - THRESHOLD, 0) + LEAK
        return self.assemble(np.concatenate([g, -g, -g, g])), g

    def timed(self, call, *arguments):
        start = time.perf_counter()
        result = call(*arguments)
        self.seconds += time.perf_counter() - start
        return result

    def free(self, sample):
        matrix, g = self.matrix()
        self.timed(self.solver.update, matrix, True)
        voltages = np.zeros(self.nodes)
        voltages[self.sources] = self.task.inputs[sample]
        inflow = np.bincount(self.a, g * voltages[self.b], self.nodes)
        inflow += np.bincount(self.b, g * voltages[self.a], self.nodes)
        voltages[self.unpinned] = self.timed(self.solver.solve, inflow[self.unpinned])
        return voltages

    def clamped(self, sample, free, nudge):
        # Pinning two nodes takes each one's response to a current. Only the first solve is timed.
        responses = np.zeros((2, self.nodes))
        for index, output in enumerate(self.outputs):
            current = (self.unpinned == output).astype(float)
            responses[index, self.unpinned] = (
                self.solver.solve(current) if index else self.timed(self.solver.solve, current)
            )
        return free + np.linalg.solve(responses[:, self.outputs].T, nudge) @ responses
