"""Compile every built-in kernel in one go, so that only a machine's first call waits."""

import contextlib
import functools

from clln.engine import adjoint, corrections, laws, loop, points, probe
from clln.engine.compiler import cache_folder
from clln.engine.stage import compile_stage
from clln.engine.sweep import compile_sweep


@functools.cache
def ensure_built() -> None:
    marker = cache_folder() / "complete"
    if marker.exists():
        return
    entries = [
        points.settle_points,
        points.measure_points,
        adjoint.differentiate,
        loop.advance,
        probe.evaluate,
        *map(compile_sweep, laws.BUILT_IN),
        *map(compile_stage, corrections.BUILT_IN),
    ]
    for entry in entries:
        entry.compile()
    with contextlib.suppress(OSError):  # the compiler has already said that it cannot cache
        marker.touch()
