"""SIMD vectors as Numba types. Each lane holds one run.

Kernels use ordinary operators and NumPy functions on them, and numbers broadcast. So a formula
written once serves compiled kernels and plain arrays alike.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

LANES = 8

# Names for annotations. Their values exist only in compiled code.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any
Bits: TypeAlias = Any

_SCALARS = {types.Float: (types.Float, types.Integer)}  # that broadcast, besides a vector's own


class VectorType(types.Type):
    def __init__(self, element: Any, width: int = LANES) -> None:
        self.element, self.width = element, width
        super().__init__(f"{width} x {element}")

    def accepts(self, other: Any) -> bool:
        scalar = type(self.element)
        return other == self or isinstance(other, _SCALARS.get(scalar, scalar))

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.accepts(other) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.accepts(other) else None


lanes = VectorType(types.float64)
mask = VectorType(types.boolean)
bits = VectorType(types.uint64)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


@lower_cast(types.Number, VectorType)
@lower_cast(types.Boolean, VectorType)
def _broadcast(context: Any, builder: Any, source: Any, target: VectorType, value: Any) -> Any:
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    scalar = context.cast(builder, value, source, target.element)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return shuffled(builder, first, [0] * target.width)


def shuffled(builder: Any, value: Any, places: Iterable[int]) -> Any:
    order = list(places)
    return builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), len(order))(order))


Emit: TypeAlias = Callable[..., Any]
_emitters: dict[Any, dict[Any, Emit]] = {}


def define(functions: Any, signature: Any, emit: Emit) -> None:
    """Teach Numba `functions` on vectors; `emit(builder, *values)` writes their LLVM code."""
    for function in functions if isinstance(functions, tuple) else (functions,):
        if function not in _emitters:
            _emitters[function] = {}
            _register(function, len(signature.args))
        _emitters[function][signature] = emit


def keep_loops_rolled(builder: Any) -> None:
    """Sparse loops run only a few times each. Unrolled, they are slower, and slow to compile."""
    builder.function.attributes.add("optsize")


def _register(function: Any, arity: int) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            if len(args) != arity or not any(isinstance(arg, VectorType) for arg in args):
                return None
            fitting = (
                signature
                for signature in _emitters[function]
                if all(kind.accepts(arg) for kind, arg in zip(signature.args, args, strict=True))
            )
            return next(fitting, None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keep_loops_rolled(builder)
        return _emitters[function][signature](builder, *values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, *[VectorType] * arity)(lower)


def any_lane(chosen: Mask) -> bool:
    """Whether the mask is set in at least one lane."""
    raise NotImplementedError("compiled code only")


def first_lane(value: Lanes) -> float:
    raise NotImplementedError("compiled code only")


def to_bits(value: Lanes) -> Bits:
    """The same 64 bits, as integers."""
    raise NotImplementedError("compiled code only")


def from_bits(value: Bits) -> Lanes:
    """The same 64 bits, as floats."""
    raise NotImplementedError("compiled code only")


def count_ones(value: Bits) -> Bits:
    raise NotImplementedError("compiled code only")


def _llvm(name: str) -> Emit:
    def emit(builder: Any, value: Any) -> Any:
        suffix = f"v{LANES}{value.type.element.intrinsic_name}"
        kind = ir.FunctionType(value.type, [value.type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
        return builder.call(function, [value])

    return emit


def instruction(name: str) -> Emit:
    options = {"flags": ("contract",)} if name in ("fadd", "fsub", "fmul") else {}  # allow FMA
    return lambda builder, *values: getattr(builder, name)(*values, **options)


def _comparison(symbol: str) -> Emit:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _extreme(symbol: str) -> Emit:
    # One instruction on x86. Where either side is NaN, the result is the second.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _reinterpret(element: Any) -> Emit:
    return lambda builder, value: builder.bitcast(value, ir.VectorType(element, LANES))


def _first(builder: Any, value: Any) -> Any:
    return builder.extract_element(value, ir.IntType(32)(0))


def _any(builder: Any, chosen: Any) -> Any:
    packed = builder.bitcast(chosen, ir.IntType(LANES))
    return builder.icmp_unsigned("!=", packed, packed.type(0))


for _functions, _name in {
    (operator.add, operator.iadd): "fadd",
    (operator.sub, operator.isub): "fsub",
    (operator.mul, operator.imul): "fmul",
    (operator.truediv, operator.itruediv): "fdiv",
}.items():
    define(_functions, lanes(lanes, lanes), instruction(_name))

for _function, _name in {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}.items():
    define(_function, mask(lanes, lanes), _comparison(_name))

for _function, _name in {
    operator.add: "add",
    operator.mul: "mul",
    operator.xor: "xor",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lshift: "shl",
    operator.rshift: "lshr",
}.items():
    define(_function, bits(bits, bits), instruction(_name))

define((operator.and_, operator.iand), mask(mask, mask), instruction("and_"))
define((operator.or_, operator.ior), mask(mask, mask), instruction("or_"))
define(operator.invert, mask(mask), instruction("not_"))
define(operator.neg, lanes(lanes), instruction("fneg"))
define((max, np.maximum, np.fmax), lanes(lanes, lanes), _extreme(">"))
define((min, np.minimum, np.fmin), lanes(lanes, lanes), _extreme("<"))
define((abs, np.abs, math.fabs), lanes(lanes), _llvm("fabs"))
define((math.sqrt, np.sqrt), lanes(lanes), _llvm("sqrt"))
define((math.floor, np.floor), lanes(lanes), _llvm("floor"))
define(operator.pos, lanes(lanes), lambda builder, value: value)
define(np.where, lanes(mask, lanes, lanes), instruction("select"))
define(any_lane, types.boolean(mask), _any)
define(first_lane, types.float64(lanes), _first)
define(to_bits, bits(lanes), _reinterpret(ir.IntType(64)))
define(from_bits, lanes(bits), _reinterpret(ir.DoubleType()))
define(count_ones, bits(bits), _llvm("ctpop"))
