"""Single-precision vectors, for Newton's factors.

A pair holds a matrix entry and its transposed partner side by side, so one instruction works on
both triangles. A symmetric entry is its own partner, and stays in ordinary lanes.
"""

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types

from clln.engine.lanes import LANES, Lanes, VectorType, define, instruction, lanes, mask, shuffled
from clln.engine.memory import PointerType

singles = VectorType(types.float32)
pairs = VectorType(types.float32, 2 * LANES)

Single: TypeAlias = Any
HalfRows: TypeAlias = Annotated[Any, PointerType(singles, constant=False)]
PairRows: TypeAlias = Annotated[Any, PointerType(pairs, constant=False)]


def narrow(value: Lanes) -> Single:
    raise NotImplementedError("compiled code only")


def widen(value: Single) -> Lanes:
    raise NotImplementedError("compiled code only")


def like(value: Any, model: Any) -> Any:
    """`value` in the precision of `model`, which is no lower."""
    raise NotImplementedError("compiled code only")


def partner(entry: Any) -> Any:
    """The pair with its halves exchanged."""
    raise NotImplementedError("compiled code only")


def leading(entry: Any) -> Any:
    """The pair's first half, in both."""
    raise NotImplementedError("compiled code only")


def _widen(builder: Any, value: Any, *_: Any) -> Any:
    return builder.fpext(value, ir.VectorType(ir.DoubleType(), LANES))


def _same(builder: Any, value: Any, *_: Any) -> Any:
    return value


_FIRST, _SECOND = list(range(LANES)), list(range(LANES, 2 * LANES))

define(narrow, singles(lanes), lambda b, x: b.fptrunc(x, ir.VectorType(ir.FloatType(), LANES)))
define(widen, lanes(singles), _widen)
define(like, lanes(singles, lanes), _widen)
define(like, lanes(lanes, lanes), _same)
define(like, singles(singles, singles), _same)
define((partner, leading), lanes(lanes), _same)
define(partner, pairs(pairs), lambda builder, x: shuffled(builder, x, _SECOND + _FIRST))
define(leading, pairs(pairs), lambda builder, x: shuffled(builder, x, _FIRST + _FIRST))
define(np.where, singles(mask, singles, singles), instruction("select"))
for _kind in (singles, pairs):
    for _functions, _name in {
        (operator.add, operator.iadd): "fadd",
        (operator.mul,): "fmul",
        (operator.truediv,): "fdiv",
    }.items():
        define(_functions, _kind(_kind, _kind), instruction(_name))
