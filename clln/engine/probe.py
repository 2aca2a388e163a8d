"""Looking at a network whose gates are held still."""

import numpy as np

from clln.engine.compiler import Entry, kernel
from clln.engine.instruction import instruct
from clln.engine.lanes import Mask
from clln.engine.memory import Ints, Rows, Struct
from clln.engine.readout import begin_reading, correct_block, end_reading, read_block, sense_clean
from clln.engine.stage import BLOCK
from clln.engine.states import gates_moved
from clln.engine.step import clamp, show
from clln.engine.training import FAILED, STEP, STOP, Training


class Probe(Struct):
    run: Training
    verdicts: Rows  # (sample, ...): wrong, loss, outputs
    voltage_rows: Ints  # for each sample, its place in `voltages`, or -1
    voltages: Rows
    rated_samples: int  # the first ones
    rates: Rows  # (edge, 3): clean, as read, and as corrected; each times its weight
    weight: Rows


@kernel
def _add_rates(probe: Probe, sample: int, active: Mask) -> None:
    run = probe.run
    readout, block, tick = run.readout, run.readout.block, run.clock[STEP] + sample
    # A sample counts by its learning time. Where none would learn, all count alike.
    time = instruct(run.teacher, run.nudges, run.states.output_count) + 1e-30 * run.teacher.pulse
    compared = clamp(run, sample, active)
    begin_reading(readout, time)
    for first in range(0, run.learners, BLOCK):
        count, rates = min(BLOCK, run.learners - first), probe.rates + 3 * first
        read_block(readout, compared, False, first, count, tick)
        sense_clean(readout, compared, first, count)
        for i in range(count):
            rates[3 * i] += time * block.clean[i]
            rates[3 * i + 1] += time * block.reading[i]
        correct_block(readout, readout.stage_count, first, count, tick)
        for i in range(count):
            rates[3 * i + 2] += time * block.reading[i]
    end_reading(readout, readout.stage_count)
    probe.weight[0] += time


@Entry
def evaluate(probe: Probe) -> None:
    """Judge every sample at the present gates."""
    run = probe.run
    count, nodes = run.states.output_count, run.states.free_copy.node_count
    gates_moved(run.states)
    for sample in range(run.lesson.sample_count):
        if run.clock[STOP]:
            return
        active = run.tally[FAILED] == 0
        wrong, loss = show(run, sample, active)
        verdict = probe.verdicts + sample * (2 + count)
        verdict[0], verdict[1] = np.where(wrong, 1.0, 0.0), loss
        for output in range(count):
            verdict[2 + output] = run.outputs[output]
        if probe.voltage_rows[sample] >= 0:
            kept = probe.voltages + probe.voltage_rows[sample] * nodes
            for node in range(nodes):
                kept[node] = run.states.voltages[node]
        if sample < probe.rated_samples:
            _add_rates(probe, sample, active)
