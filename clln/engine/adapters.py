"""Users' own functions, in the forms that the engine calls."""

import types as python_types
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clln.engine.compiler import inline
from clln.engine.corrections import Rule, Seen
from clln.engine.lanes import LANES, Lanes, keep_loops_rolled, lanes
from clln.engine.laws import Formula, Response
from clln.engine.stage import compile_stage
from clln.engine.sweep import compile_sweep

Function = Callable[..., Any]
_STEP = 1e-7  # V


class CompileError(Exception):
    pass


def frozen(function: Function, wrap: Callable[[Function], Function] = lambda f: f) -> Function:
    """A copy that keeps today's globals, as compiled code will. `wrap` is applied to it and to
    each plain function that it calls."""
    copies: dict[Function, Function] = {}

    def copy(value: Any) -> Any:
        if not isinstance(value, python_types.FunctionType):
            return value
        if value not in copies:
            names = dict(value.__globals__)
            cells = tuple(python_types.CellType() for _ in value.__closure__ or ())
            twin = python_types.FunctionType(value.__code__, names, None, value.__defaults__, cells)
            twin.__kwdefaults__ = value.__kwdefaults__
            copies[value] = wrap(twin)
            names.update({n: copy(names[n]) for n in value.__code__.co_names if n in names})
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                cell.cell_contents = copy(original.cell_contents)
        return copies[value]

    return copy(function)


def as_formula(function: Function, has_derivatives: bool) -> Formula:
    """`function(gate, va, vb)` as a law, with differences for derivatives that it lacks."""

    def given(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
        return function(gate, va, vb)

    def differenced(gate: Lanes, va: Lanes, vb: Lanes, settings: Any) -> Response:
        current = function(gate, va, vb)
        by_a = (function(gate, va + _STEP, vb) - current) * (1 / _STEP)
        by_b = (function(gate, va, vb + _STEP) - current) * (1 / _STEP)
        return current, by_a, by_b

    return given if has_derivatives else differenced


def compile_law(function: Function, has_derivatives: bool) -> Formula:
    """On whole vectors if the function allows it, and else (for an `if`, say) lane by lane."""
    formula = as_formula(frozen(function, inline), has_derivatives)
    try:
        _compile(compile_sweep(formula))
    except CompileError:
        formula = _lane_by_lane(inline(formula))
        _compile(compile_sweep(formula))
    return formula


def compile_correction(function: Function, memory: int, reads_neutral: bool) -> Rule:
    compiled = frozen(function, inline)

    def estimate(seen: Seen, memory: Any, settings: Any) -> Lanes:
        return compiled(seen.neutral, seen.drop, memory)

    rule = Rule(estimate, memory=memory, changing=memory, reads_neutral=reads_neutral)
    _compile(compile_stage(rule))
    return rule


def _compile(entry: Any) -> None:
    try:
        entry.compile()
    except Exception as error:  # Numba has no one class for code that it cannot take
        lines = (line for line in str(error).splitlines() if line.strip())
        raise CompileError(next((x for x in lines if "Failed in" not in x), "")) from None


def _lane_by_lane(scalar: Any) -> Formula:
    """As a loop over the lanes, which LLVM turns back into vectors where branches are simple."""

    @inline
    def one(gate: float, va: float, vb: float) -> tuple[float, float, float]:
        current, by_a, by_b = scalar(gate, va, vb, 0)
        return float(current), float(by_a), float(by_b)

    @intrinsic
    def each(typing: Any, gate: Any, va: Any, vb: Any) -> Any:
        callee = types.Dispatcher(one)
        scalars = typing.resolve_function_type(callee, (types.float64,) * 3, {})

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            keep_loops_rolled(builder)
            vectors = [cgutils.alloca_once_value(builder, value) for value in values]
            arrays = [builder.bitcast(vector, ir.DoubleType().as_pointer()) for vector in vectors]
            with cgutils.for_range(builder, ir.IntType(64)(LANES)) as loop:
                places = [builder.gep(array, [loop.index]) for array in arrays]
                found = context.get_function(callee, scalars)(builder, [*map(builder.load, places)])
                for value, place in zip(cgutils.unpack_tuple(builder, found), places, strict=True):
                    builder.store(value, place)
            return context.make_tuple(builder, signature.return_type, [*map(builder.load, vectors)])

        return types.UniTuple(lanes, 3)(lanes, lanes, lanes), emit

    return lambda gate, va, vb, settings: each(gate, va, vb)
