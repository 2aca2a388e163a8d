"""A correction as one stage of the learning circuit, run over a block of edges."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any


from clln.engine import corrections
from clln.engine.compiler import Entry, inline
from clln.engine.lanes import Lanes
from clln.engine.memory import Floats, Rows, Struct, function_of, zero_rows
from clln.engine.noise import normal

BLOCK = 64  # edges; every stage then finds its inputs in the first-level cache
TIME, NOISE = range(2)
APPLY = -1


class Block(Struct):
    reading: Rows
    neutral: Rows
    drop: Rows
    clean: Rows
    moment: Rows  # TIME of this update, and the NOISE of a reading that long
    noisy: bool
    key: Rows


class Stage(Struct):
    run: Annotated[Any, function_of(Block, Rows, Floats, int, int, int)]
    memory: Rows
    memory_size: int
    settings: Floats
    neutral_reads: int
    readings: int
    interval: int


@dataclass(frozen=True)
class StageSpec:
    """See corrections.py for the two functions."""

    estimate: Callable[..., Lanes]
    observe: Callable[..., None] | None = None
    memory: int = 0  # values for each edge
    settings: Sequence[float] = ()
    reads_neutral: bool = False  # for every update
    readings: int = 0  # in a calibration
    interval: int = 0  # epochs between calibrations; 0 for one, before training

    def build(self, edges: int) -> Stage:
        return Stage(
            run=_compile(self.estimate, self.observe, self.memory, self.reads_neutral),
            memory=zero_rows(edges, self.memory),
            memory_size=self.memory,
            settings=self.settings,
            neutral_reads=self.reads_neutral,
            readings=self.readings,
            interval=self.interval,
        )


def _ignore(reading: Lanes, drop: Lanes, memory: Any, settings: Any, index: int) -> None:
    pass


@functools.cache
def _compile(
    estimator: Callable[..., Lanes],
    observer: Callable[..., None] | None,
    size: int,
    reads_neutral: bool,
) -> Entry:
    estimate, observe = inline(estimator), inline(observer or _ignore)

    def run(
        block: Block, memory: Rows, settings: Floats, count: int, counter: int, index: int
    ) -> None:
        if index != APPLY:
            for i in range(count):
                observe(block.reading[i], block.drop[i], memory + i * size, settings, index)
            return
        for i in range(count):
            neutral, own = block.neutral[i], memory + i * size
            if reads_neutral and block.noisy:
                neutral += block.moment[NOISE] * normal(block.key[0], counter + i)
            bias = estimate(neutral, block.drop[i], own, settings)
            block.reading[i] -= bias
            block.neutral[i] -= bias

    built_in = estimator.__module__ == corrections.__name__
    return Entry(run, estimator.__name__ if built_in else None)
