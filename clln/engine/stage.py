"""A correction as one stage of the learning circuit, run over a block of edges."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from clln.engine import corrections
from clln.engine.compiler import Entry, inline
from clln.engine.corrections import Seen
from clln.engine.lanes import Lanes
from clln.engine.memory import FloatArray, Floats, Rows, Struct, function_of, to_rows, zero_rows
from clln.engine.noise import normal

BLOCK = 64  # edges; every stage then finds its inputs in the first-level cache
MOST_MEMORY = 64
TIME, NOISE_SHARE = range(2)
APPLY = -1


class Block(Struct):
    reading: Rows
    neutral: Rows
    drop: Rows
    clean: Rows
    moment: Rows  # this update's TIME, and the NOISE_SHARE that averaging over it leaves
    saved: Rows
    read_noise: float
    key: Rows


class Stage(Struct):
    run: Annotated[Any, function_of(Block, Rows, Rows, Floats, int, int, int)]
    memory: Rows
    memory_size: int
    settings: Floats
    reads_neutral: bool
    refresh: int
    age: Rows
    readings: int
    interval: int


@dataclass(frozen=True)
class StageSpec:
    rule: corrections.Rule
    settings: Sequence[float] = ()
    readings: int = 0  # in a calibration
    interval: int = 0  # epochs between calibrations; 0 for one, before training
    refresh: int = 1  # updates between neutral readings

    def build(self, edges: int, memory: FloatArray | None) -> Stage:
        """`memory` is (run, edge, value) at the start; zeros by default."""
        return Stage(
            run=compile_stage(self.rule),
            memory=zero_rows(edges, self.rule.memory) if memory is None else to_rows(memory),
            memory_size=self.rule.memory,
            settings=self.settings,
            reads_neutral=self.rule.reads_neutral,
            refresh=self.refresh,
            age=zero_rows(1),
            readings=self.readings,
            interval=self.interval,
        )


def _ignore(reading: Lanes, drop: Lanes, memory: Any, settings: Any, index: int) -> None:
    pass


@functools.cache
def compile_stage(rule: corrections.Rule) -> Entry:
    estimate, observe = inline(rule.estimate), inline(rule.observe or _ignore)
    size, changing, reads_neutral = rule.memory, rule.changing, rule.reads_neutral

    def run(
        block: Block,
        memory: Rows,
        age: Rows,
        settings: Floats,
        count: int,
        counter: int,
        index: int,
    ) -> None:
        if index != APPLY:
            for i in range(count):
                observe(block.reading[i], block.drop[i], memory + i * size, settings, index)
            return
        key, active, share = block.key[0], block.moment[TIME] > 0, block.moment[NOISE_SHARE]
        for i in range(count):
            neutral, own = block.neutral[i], memory + i * size
            if reads_neutral and block.read_noise > 0:
                neutral += block.read_noise * share * normal(key, counter + i)
            noise = share * normal(
                key, counter + i + 2**62
            )  # compiled away unless the rule uses it
            for row in range(changing):
                block.saved[row] = own[row]
            bias = estimate(Seen(neutral, block.drop[i], age[0], noise), own, settings)
            for row in range(changing):
                own[row] = np.where(active, own[row], block.saved[row])
            block.reading[i] -= bias
            block.neutral[i] -= bias

    return Entry(run, rule.estimate.__name__ if rule in corrections.BUILT_IN else None)
