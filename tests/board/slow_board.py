"""A twin's physics written out plainly, with SciPy for its solver: a witness to the engine."""

from pathlib import Path

import numpy as np
from scipy.optimize import root

import clln
from clln.board.recording import NodeStates, Protocol, Recording


class SlowBoard:
    def __init__(self, device):
        self.gamma, self.board, self.setup = device.gamma, device.board, device.board.setups[0]
        self.errors = self.board.transistors.arrays(32) | self.setup.learners.arrays(32)
        self.a, self.b = np.array(self.board.ends).T

    def voltages(self, gates, inputs, clamped_at=None, clamp_ohms=0.0):
        setup, errors, side = self.setup, self.errors, 1 if clamped_at is None else -1
        gates = gates - errors["threshold_shift"] - side * errors["threshold_split"]
        factor = errors["strength"] * (1 + side * errors["strength_split"])
        nodes, driven = list(setup.sources), list(inputs + setup.source_offset)
        ohms = list(setup.source_resistance if side > 0 else setup.clamped_source_resistance)
        if clamped_at is not None:
            nodes, driven = [*nodes, *setup.outputs], [*driven, *clamped_at]
            ohms += [clamp_ohms] * 2

        def imbalance(v):
            va, vb = v[self.a], v[self.b]
            current = factor * self.board.law.response(gates, va, vb)[0] + 1e-9 * (va - vb)
            out = np.bincount(self.a, current, 16) - np.bincount(self.b, current, 16)
            for ends in setup.jumpers:
                out[list(ends)] += (v[ends[0]] - v[ends[1]]) / 0.1 * np.array([1, -1])
            out[nodes] = 1e-3 * (v[nodes] + ohms * out[nodes] - driven)
            return 1e3 * out

        found = root(imbalance, np.full(16, 0.1), method="lm", tol=1e-13)
        assert abs(found.fun).max() < 1e-9
        return found.x

    def read(self, voltages):
        return voltages * self.board.readout_gain + self.board.readout_offset

    def output(self, voltages):
        return np.subtract(*self.read(voltages)[list(self.setup.outputs)])

    def clamped(self, gates, inputs, free, nudge, clamp):
        setup, pinned = self.setup, free[list(self.setup.outputs)]
        if nudge:
            offset = setup.feedback_offset if clamp.feedback else setup.clamp_offset
            pinned = pinned + np.array([0.5, -0.5]) * nudge + offset
        return self.voltages(gates, inputs, pinned, 0 if clamp.feedback else setup.clamp_resistance)

    def rates(self, gates, free, clamped, nudge):
        e, above = self.errors, gates - 2.33
        drop, level = free[self.a] - free[self.b], (free[self.a] + free[self.b]) / 2
        first = (1 + e["gain_split"]) * (drop + e["common_mode"] * level + e["input_offset"])
        second = (1 - e["gain_split"]) * (clamped[self.a] - clamped[self.b])
        rate = self.gamma * e["gain"] * (first**2 - second**2 - 2 * e["crosstalk"] * drop * nudge)
        rate += e["output_offset"] + e["gate_feedback"] * above + e["pickup"] * abs(nudge)
        rise = e["rise_limit"] * (1 + e["rise_slope"] * above)
        fall = e["fall_limit"] * (1 + e["fall_slope"] * above)
        return rate / (1 + abs(rate) / np.where(rate > 0, rise, fall))

    def train(self, gates, task, clamp, pulse, epochs):
        def hinge(sample):
            free = self.voltages(gates, task.inputs[sample])
            return free, max(task.margin - task.labels[sample, 0] * self.output(free), 0)

        errors, before = self.errors, sum(hinge(sample)[1] for sample in range(8))
        for _ in range(epochs):
            total = 0
            for sample, (inputs, (sign,)) in enumerate(zip(task.inputs, task.labels, strict=True)):
                free, short = hinge(sample)
                total += short
                nudge = clamp.eta * (sign * (clamp.label or task.margin) - self.output(free))
                nudge *= short > 0
                time = pulse * 8 * short / max(before, total) if clamp.timed else pulse
                rate = self.rates(
                    gates, free, self.clamped(gates, inputs, free, nudge, clamp), nudge
                )
                gates = gates + time * (rate + errors["charge"] / self.setup.pulse)
                gates += pulse * self.setup.clock_ratio * errors["creep"]
                gates = gates.clip(errors["lowest_gate"], errors["highest_gate"])
            before = total
        return gates


def record(device, task, clamp, seed):
    """A noisy recording of `device`: gates by `clln.train`, and nodes by the slow solver."""
    slow, normal, pulse = SlowBoard(device), np.random.default_rng(seed).normal, 2e-4
    epochs = np.array([0, 15, 30, 50, 80, 120, 180, 260, 360, 500])
    trace = clln.Trace(at=epochs, keep=["gates"])
    options = {"device": device, "clamp": clamp, "pulse": pulse, "seed": seed, "trace": trace}
    gates = clln.train(clln.lattice(4), task, epochs=500, **options)["trace_gates"].values[0, 0]
    free, clamped = np.zeros((2, len(epochs), 8, 16))
    for snapshot, sample in np.ndindex(len(epochs), 8):
        inputs, label = task.inputs[sample], task.labels[sample, 0] * (clamp.label or task.margin)
        state = free[snapshot, sample] = slow.voltages(gates[snapshot], inputs)
        nudge = clamp.eta * (label - slow.output(state))
        clamped[snapshot, sample] = slow.clamped(gates[snapshot], inputs, state, nudge, clamp)
    free, clamped = (slow.read(x) + normal(0, 2e-4, x.shape) for x in (free, clamped))
    outputs, pulled = (x[..., [8]] - x[..., [10]] for x in (free, clamped))
    seconds = 8 * pulse * np.diff(epochs)
    return Recording(
        file=Path(f"made-up-{seed}.mat"),
        network=clln.lattice(4),
        task=task,
        protocol=Protocol(
            order=np.arange(8),
            steps=8 * np.diff(epochs),
            learning_time=seconds,
            clock_time=slow.setup.clock_ratio * seconds,
            clamps=(clamp,) * len(seconds),
            pulse=slow.setup.pulse,
        ),
        gates=gates + normal(0, 1e-3, gates.shape),
        states=NodeStates(
            snapshot=np.repeat(np.arange(len(epochs)), 8),
            inputs=np.tile(task.inputs, (len(epochs), 1)),
            free=free.reshape(-1, 16),
            clamped=clamped.reshape(-1, 16),
        ),
        outputs=outputs,
        nudges=pulled - outputs,
    )
