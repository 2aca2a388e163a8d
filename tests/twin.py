"""A slow and obvious simulator, written from docs/model.md. It shares no code with the engine."""

import numpy as np
from scipy import optimize

S, VT, LEAK = 8.5e-4, 0.7, 1e-9


def linear(gate, va, vb):
    return S * np.maximum(gate - VT, 0) * (va - vb)


def mosfet(gate, va, vb):
    return S / 2 * (np.maximum(gate - VT - vb, 0) ** 2 - np.maximum(gate - VT - va, 0) ** 2)


def ekv(gate, va, vb, threshold=0.43, n=1.22, s=0.1):
    def f(v):
        return 2 * s * np.logaddexp(0, (gate - threshold - n * v) / (2 * s))

    return S / (2 * n) * (f(vb) ** 2 - f(va) ** 2)


LAWS = {"linear": linear, "mosfet": mosfet, "ekv": ekv}


def inflow(edges, current, voltages):
    a, b = edges.T
    flow = current(voltages[a], voltages[b]) + LEAK * (voltages[a] - voltages[b])
    total = np.zeros_like(voltages)
    np.add.at(total, a, -flow)
    np.add.at(total, b, flow)
    return total


def solve(edges, current, pinned, guess=None):
    """Without a guess, MINPACK finds the solution. Newton in long doubles then polishes it."""
    voltages = np.full(edges.max() + 1, min(pinned.values()), dtype=np.longdouble)
    if guess is not None:
        voltages[:] = guess
    voltages[list(pinned)] = list(pinned.values())
    free = [node for node in range(len(voltages)) if node not in pinned]

    def residual(x):
        voltages[free] = x
        return inflow(edges, current, voltages)[free]

    x = voltages[free]
    if guess is None and free:
        x[:] = optimize.root(lambda x: 1e3 * residual(x).astype(float), x.astype(float)).x
    for _ in range(30 if free else 0):
        base = residual(x)
        jacobian = np.array([(residual(x + 1e-9 * unit) - base) / 1e-9 for unit in np.eye(len(x))])
        step = np.linalg.solve(jacobian.T.astype(float), -base.astype(float))
        x = x + step
        if abs(step).max() < 1e-12:
            break
    else:
        assert not free, "the twin did not converge"
    voltages[free] = x
    return voltages.astype(float)


class Learner:
    """One run. `parts` holds the draw: arrays over edges, and over copies where they differ."""

    def __init__(self, network, law, task, gates, parts=None, gamma=1377.0):
        self.edges, self.law, self.task, self.gamma = network.edges, LAWS[law], task, gamma
        self.gates = np.array(gates, dtype=float)
        self.sources, self.outputs = task.terminals(network)
        ideal = {"gains": (1, 1), "offset": 0, "bias": 0, "common": (0, 0), "leakage": 0}
        self.parts = {**ideal, "shift": (0, 0), "factor": (1, 1), **(parts or {})}
        self.updates, self.time = 0, 0.0

    def state(self, copy, pinned, guess=None):
        gates, factor = self.gates - self.parts["shift"][copy], self.parts["factor"][copy]
        return solve(self.edges, lambda va, vb: factor * self.law(gates, va, vb), pinned, guess)

    def free(self, sample):
        inputs = dict(zip(self.sources, self.task.inputs[sample], strict=True))
        voltages = self.state(0, inputs)
        return voltages, np.array(
            [voltages[p] - (voltages[m] if m >= 0 else 0) for p, m in self.outputs]
        )

    def nudged(self, copy, free, nudges):
        pinned = {node: free[node] for node in self.sources}
        for (plus, minus), nudge in zip(self.outputs, nudges, strict=True):
            pinned[plus] = free[plus] + (nudge if minus < 0 else nudge / 2)
            if minus >= 0:
                pinned[minus] = free[minus] - nudge / 2
        return self.state(copy, pinned, free)

    def read(self, first, second):
        a, b = self.edges.T
        u = [
            v[a] - v[b] + leak * (v[a] + v[b]) / 2
            for v, leak in zip((first, second), self.parts["common"], strict=True)
        ]
        gains, offset = self.parts["gains"], self.parts["offset"]
        return (
            self.gamma * ((gains[0] * (u[0] + offset)) ** 2 - (gains[1] * u[1]) ** 2)
            + self.parts["bias"]
        )

    def neutral(self, sample):
        free, outputs = self.free(sample)
        return self.read(free, self.nudged(1, free, 0 * outputs))

    def wanted(self, sample, outputs):
        label, margin = self.task.labels[sample], self.task.margin
        if self.task.goal == "regression":
            return label - outputs
        if self.task.goal == "signs":
            return label * np.maximum(margin - label * outputs, 0)
        true = label.argmax()
        change = -np.maximum(margin - (outputs[true] - outputs), 0) / 2
        change[true] = 0
        change[true] = -change.sum()
        return change

    def change(self, sample, pulse, clamp, subtract):
        free, outputs = self.free(sample)
        wanted = self.wanted(sample, outputs)
        size = abs(wanted).max()
        if size == 0 and not clamp.get("always_on"):
            return 0
        if clamp["kind"] == "overclamp":
            nudges, time = 0.091 * wanted / size, pulse * size / 0.091
        else:
            nudges, time = 128 / 129 * wanted, pulse
        if clamp.get("symmetric"):
            rate = self.read(self.nudged(0, free, -nudges / 2), self.nudged(1, free, nudges / 2))
        else:
            rate = self.read(free, self.nudged(1, free, nudges))
        self.updates, self.time = self.updates + 1, self.time + time
        return time * (rate - subtract(sample))

    def train(self, batches, pulse, clamp=None, subtract=lambda sample: 0):
        for batch in batches:
            step = sum(
                self.change(s, pulse, clamp or {"kind": "standard"}, subtract) for s in batch
            )
            kept = np.exp(-self.parts["leakage"] * pulse * len(batch))
            self.gates = np.clip(self.gates * kept + step, 1, 5)
        return self.gates
