"""The learning circuit on each edge, with its errors and its corrections."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from clln.engine.compiler import inline, kernel
from clln.engine.elementary import exp, tanh
from clln.engine.lanes import Lanes
from clln.engine.memory import (
    FloatArray,
    IntArray,
    Ints,
    Rows,
    Struct,
    table_of,
    to_rows,
    zero_rows,
)
from clln.engine.noise import mean_sign, normal
from clln.engine.parts import Electronics, Parts
from clln.engine.stage import APPLY, BLOCK, MOST_MEMORY, NOISE_SHARE, TIME, Block, Stage, StageSpec

_READ, _SIGN, _WANDER, _BRIDGE, _STAGES = range(5)  # streams of random numbers
_LEAST_LIMIT = 0.01  # V/s


class Readout(Struct):
    block: Block
    ends: Ints
    edge_count: int
    gamma: float
    parts: Rows  # four an edge: √γ g_f, √γ g_f o, √γ g_c, b
    parts_stride: int  # 0 where all edges are alike, which spares the cache
    leaks_common_mode: bool
    common_mode: Rows
    read_period: float
    wander_size: float
    wander_time: float
    wander: Rows
    flawed: bool
    flaws: Rows  # seven an edge: gate feedback, pickup, the limits, and crosstalk
    gates: Rows
    nudge: Rows  # the largest size, and the sum over outputs
    scrambled: bool  # the `noise` control
    stages: Annotated[Any, table_of(Stage)]
    stage_count: int


def make_readout(
    ends: IntArray,
    gates: FloatArray,
    electronics: Electronics,
    parts: Parts,
    stages: Sequence[StageSpec],
    scrambled: bool,
) -> Readout:
    free, clamped = np.sqrt(electronics.gamma) * np.array([parts.gain_free, parts.gain_clamped])
    packed = np.stack([free, free * parts.input_offset, clamped, parts.output_offset], axis=-1)
    alike, by_edge = (packed == packed[:, :1]).all(), None
    if flaws := parts.flaws:
        by_edge = np.dstack([flaws.gate_feedback, flaws.pickup, flaws.limits, flaws.crosstalk])
    block = Block(
        reading=zero_rows(BLOCK),
        neutral=zero_rows(BLOCK),
        drop=zero_rows(BLOCK),
        clean=zero_rows(BLOCK),
        moment=zero_rows(2),
        saved=zero_rows(MOST_MEMORY),
        read_noise=electronics.read_noise,
        key=to_rows(parts.key),
    )
    return Readout(
        block=block,
        ends=ends,
        edge_count=len(ends),
        gamma=electronics.gamma,
        parts=to_rows(packed[:, :1] if alike else packed),
        parts_stride=0 if alike else 4,
        leaks_common_mode=parts.common_mode is not None,
        common_mode=to_rows(parts.common_mode),
        read_period=electronics.read_period,
        wander_size=electronics.wander,
        wander_time=electronics.wander_time,
        wander=to_rows(parts.wander),
        flawed=flaws is not None,
        flaws=to_rows(by_edge),
        gates=gates,
        nudge=zero_rows(2),
        scrambled=scrambled,
        stages=[
            stage.build(len(ends), memory)
            for stage, memory in zip(stages, parts.stage_memory, strict=True)
        ],
        stage_count=len(stages),
    )


@inline
def begin_reading(readout: Readout, time: Lanes) -> None:
    """A long time stands for many physical readings, whose noise averages."""
    readout.block.moment[TIME] = time
    readout.block.moment[NOISE_SHARE] = np.sqrt(
        readout.read_period / max(time, readout.read_period)
    )


@inline
def end_reading(readout: Readout, stages: int) -> Lanes:
    """Returns the scalar reads that each edge made, with its first `stages` corrections."""
    active = readout.block.moment[TIME] > 0
    reads = np.where(active, 1.0, 0.0)
    for number in range(stages):
        stage = readout.stages[number]
        age = stage.age[0]
        if stage.reads_neutral:
            reads += np.where(active & (age == 0), 1.0, 0.0)
        stage.age[0] = np.where(active, np.where(age + 1 < stage.refresh, age + 1, 0.0), age)
    return reads


@inline
def _counter(readout: Readout, tick: int, stream: int, edge: int) -> int:
    return (tick * 64 + stream) * readout.edge_count + edge


@inline
def _sensed(readout: Readout, voltages: Rows, edge: int, twin: int, leaky: bool) -> Lanes:
    va, vb = voltages[readout.ends[2 * edge]], voltages[readout.ends[2 * edge + 1]]
    if leaky:
        return va - vb + readout.common_mode[2 * edge + twin] * (0.5 * (va + vb))
    return va - vb


@inline
def _multiply(parts: Rows, free: Lanes, clamped: Lanes) -> Lanes:
    first, second = parts[0] * free + parts[1], parts[2] * clamped
    return first * first + parts[3] - second * second


@inline
def _sense(
    readout: Readout, states: tuple[Rows, Rows, Rows, Rows], plain: bool, first: int, count: int
) -> None:
    """With the instruction on, the circuit compares the first two states; with it off, the last
    two. In the `plain` case, all but the clamped one are the free state."""
    ahead, clamped, free, resting = states
    block = readout.block
    if plain and not readout.leaks_common_mode:
        for i in range(count):
            parts = readout.parts + readout.parts_stride * (first + i)
            drop = _sensed(readout, free, first + i, 0, False)
            nudged = _sensed(readout, clamped, first + i, 1, False)
            reading, neutral = _multiply(parts, drop, nudged), _multiply(parts, drop, drop)
            block.reading[i], block.neutral[i], block.drop[i] = reading, neutral, drop
        return
    leaky = readout.leaks_common_mode
    for i in range(count):
        edge = first + i
        parts = readout.parts + readout.parts_stride * edge
        block.reading[i] = _multiply(
            parts,
            _sensed(readout, ahead, edge, 0, leaky),
            _sensed(readout, clamped, edge, 1, leaky),
        )
        block.neutral[i] = _multiply(
            parts, _sensed(readout, free, edge, 0, leaky), _sensed(readout, resting, edge, 1, leaky)
        )
        block.drop[i] = _sensed(readout, free, edge, 0, False)


@kernel
def sense_clean(
    readout: Readout, states: tuple[Rows, Rows, Rows, Rows], first: int, count: int
) -> None:
    """What an ideal circuit would read, less what it would read with the instruction off."""
    for i in range(count):
        ahead = _sensed(readout, states[0], first + i, 0, False)
        clamped = _sensed(readout, states[1], first + i, 1, False)
        free = _sensed(readout, states[2], first + i, 0, False)
        resting = _sensed(readout, states[3], first + i, 1, False)
        change = (ahead - free) * (ahead + free) + (resting - clamped) * (resting + clamped)
        readout.block.clean[i] = readout.gamma * change


@kernel
def _add_wander(readout: Readout, first: int, count: int, tick: int) -> None:
    """An Ornstein-Uhlenbeck process in learning time, and its exact mean over this update."""
    block, key = readout.block, readout.block.key[0]
    span = max(block.moment[TIME] / readout.wander_time, 1e-100)
    half = tanh(0.5 * span)
    decay = exp(-span)
    kick = readout.wander_size * np.sqrt(half) * (1 + decay)  # √(1 - decay²), without cancellation
    bridge = np.where(span < 1e-3, span / 6, 2 * (span - 2 * half) / (span * span))
    bridge = readout.wander_size * np.sqrt(bridge)
    weight = half / span
    for i in range(count):
        edge = first + i
        before = readout.wander[edge]
        after = decay * before + kick * normal(key, _counter(readout, tick, _WANDER, edge))
        readout.wander[edge] = np.where(block.moment[TIME] > 0, after, before)
        mean = weight * (before + after)
        mean += bridge * normal(key, _counter(readout, tick, _BRIDGE, edge))
        block.reading[i] += mean
        block.neutral[i] += mean


@inline
def _saturate(flaws: Rows, gate: Lanes, rate: Lanes) -> Lanes:
    limit = np.where(rate > 0, flaws[2] + flaws[3] * gate, flaws[4] + flaws[5] * gate)
    limit = max(limit, _LEAST_LIMIT)
    return rate * limit / (limit + abs(rate))


@kernel
def _add_flaws(readout: Readout, first: int, count: int) -> None:
    block = readout.block
    for i in range(count):
        flaws, gate = readout.flaws + 7 * (first + i), readout.gates[first + i]
        fed_back = flaws[0] * gate
        picked_up = flaws[1] * readout.nudge[0] + flaws[6] * readout.nudge[1] * block.drop[i]
        block.reading[i] = _saturate(flaws, gate, block.reading[i] + fed_back + picked_up)
        block.neutral[i] = _saturate(flaws, gate, block.neutral[i] + fed_back)


@kernel
def read_block(
    readout: Readout,
    states: tuple[Rows, Rows, Rows, Rows],
    plain: bool,
    first: int,
    count: int,
    tick: int,
) -> None:
    """Fill the block with the readings of `count` edges, before any correction."""
    block, key = readout.block, readout.block.key[0]
    _sense(readout, states, plain, first, count)
    if readout.flawed:
        _add_flaws(readout, first, count)
    if readout.wander_size > 0:
        _add_wander(readout, first, count, tick)
    if readout.scrambled:
        sense_clean(readout, states, first, count)
        readings = max(block.moment[TIME] / readout.read_period, 1.0)
        for i in range(count):
            sign = mean_sign(key, _counter(readout, tick, _SIGN, first + i), readings)
            block.reading[i] = block.clean[i] + block.neutral[i] * sign
    if block.read_noise > 0:
        for i in range(count):
            noise = normal(key, _counter(readout, tick, _READ, first + i))
            block.reading[i] += block.read_noise * block.moment[NOISE_SHARE] * noise


@inline
def run_stage(readout: Readout, number: int, first: int, count: int, tick: int, index: int) -> None:
    stage = readout.stages[number]
    counter = _counter(readout, tick, _STAGES + number, first)
    memory = stage.memory + first * stage.memory_size
    stage.run(readout.block, memory, stage.age, stage.settings, count, counter, index)


@inline
def correct_block(readout: Readout, stages: int, first: int, count: int, tick: int) -> None:
    for number in range(stages):
        run_stage(readout, number, first, count, tick, APPLY)
