"""Pointers and structs that Python fills and kernels read.

A kernel takes one pointer in place of dozens of arrays. It pays for no reference counts, and its
calls stay cheap enough for a 32-edge network. Nothing here checks bounds: callers size the arrays.
"""

import math
import operator
from typing import Annotated, Any, ClassVar, TypeAlias, dataclass_transform, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.core.typing.templates import infer_global as typing_of
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)
from numpy.typing import ArrayLike, NDArray

from clln.engine.lanes import LANES, VectorType, keep_loops_rolled, lanes

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]
ROW_BYTES = 8 * LANES


class PointerType(types.Type):
    def __init__(self, element: Any, constant: bool) -> None:
        self.element, self.constant = element, constant
        super().__init__(f"{'constant' if constant else 'mutable'}({element})")


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


Rows: TypeAlias = Annotated[Any, PointerType(lanes, constant=False)]
Ints: TypeAlias = Annotated[Any, PointerType(types.int32, constant=True)]
Floats: TypeAlias = Annotated[Any, PointerType(types.float64, constant=True)]
Counters: TypeAlias = Annotated[Any, PointerType(types.int64, constant=False)]


def numba_type(hint: Any) -> Any:
    """The Numba type of an annotation on a struct's field or a kernel's argument."""
    if isinstance(hint, type) and issubclass(hint, Struct):
        return hint.kind
    plain = {int: types.int64, bool: types.boolean, float: types.float64}
    return plain[hint] if hint in plain else hint.__metadata__[0]


def table_of(struct: type["Struct"]) -> PointerType:
    """Annotates a field that holds a list of structs."""
    return PointerType(struct.kind, constant=True)


def function_of(*arguments: Any) -> Any:
    """Annotates a field that holds a compiled function, which kernels call by its address."""
    return types.ExternalFunctionPointer(types.void(*map(numba_type, arguments)), get_pointer=id)


@dataclass_transform(kw_only_default=True)
class Struct:
    """Annotated fields, a word each. Python sees the arrays; kernels see pointers to them."""

    kind: ClassVar[StructType]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        del hints["kind"]
        cls.kind = StructType(cls.__name__, {name: numba_type(h) for name, h in hints.items()})

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)
        self._kept: list[Any] = []
        words = [_word(values[name], kind, self._kept) for name, kind in self.kind.fields.items()]
        self._words = np.array(words, dtype=np.int64)

    @property
    def address(self) -> int:
        return self._words.ctypes.data

    def arrays(self) -> dict[int, int]:
        """The sizes in bytes of all the arrays within, by address."""
        found: dict[int, int] = {}
        for value in vars(self).values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Struct):
                    found |= item.arrays()
                elif isinstance(item, np.ndarray):
                    found[item.ctypes.data] = item.nbytes
        return found


def _word(value: Any, kind: Any, kept: list[Any]) -> int:
    """`kept` gains any array that the word points to."""
    if isinstance(kind, PointerType):
        if isinstance(kind.element, StructType):
            value = np.array([item.address for item in value], dtype=np.int64)
        elif kind.constant:
            value = np.ascontiguousarray(value, dtype=kind.element.name)
        kept.append(value)
        return value.ctypes.data
    if kind is types.float64:
        return int(np.float64(value).view(np.int64))
    return int(value) if kind is types.int64 or kind is types.boolean else value.address


def zero_rows(*shape: int) -> FloatArray:
    """Zeros of shape (*shape, LANES), aligned as vector loads require."""
    size = math.prod(shape) * LANES
    padded = np.zeros(size + LANES)
    start = -padded.ctypes.data % ROW_BYTES // 8
    return padded[start : start + size].reshape(*shape, LANES)


def to_rows(by_run: ArrayLike | None) -> FloatArray:
    """Move the first axis, of up to LANES runs, into the lanes. Spare lanes repeat the last run."""
    if by_run is None:
        return zero_rows(0)
    values = np.asarray(by_run, dtype=np.float64)
    values = values.transpose(*range(1, values.ndim), 0)
    rows = zero_rows(*values.shape[:-1])
    rows[..., : values.shape[-1]] = values
    rows[..., values.shape[-1] :] = values[..., -1:]
    return rows


def from_rows(rows: FloatArray, runs: int) -> FloatArray:
    return rows[..., :runs].transpose(-1, *range(rows.ndim - 1)).copy()


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, element.as_pointer())


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


def _load(builder: Any, address: Any, constant: bool) -> Any:
    keep_loops_rolled(builder)
    value = builder.load(address)
    if constant:  # lets LLVM keep the value in a register across stores
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


@lower_getattr_generic(StructType)
def _field(context: Any, builder: Any, struct: StructType, words: Any, name: str) -> Any:
    word = builder.gep(words, [ir.IntType(64)(list(struct.fields).index(name))])
    if struct.fields[name] == types.boolean:
        return cgutils.is_true(builder, _load(builder, word, constant=True))
    pointer = context.get_value_type(struct.fields[name]).as_pointer()
    return _load(builder, builder.bitcast(word, pointer), constant=True)


def _pointer_operation(function: Any, signature_for: Any) -> None:
    class Template(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if isinstance(args[0], PointerType) and isinstance(args[1], types.Integer):
                return signature_for(args[0])
            return None

    typing_of(function)(Template)


_pointer_operation(operator.add, lambda to: to(to, types.int64))
_pointer_operation(operator.getitem, lambda to: to.element(to, types.int64))
_pointer_operation(
    operator.setitem, lambda to: None if to.constant else types.void(to, types.int64, to.element)
)


@lower_builtin(operator.add, PointerType, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]], inbounds=True)


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _load(builder, _offset(context, builder, signature, values), signature.args[0].constant)


def lookup(table: Any, index: Any) -> Any:
    """`table[index]` for each lane's own index, which is a whole float."""
    return np.asarray(table)[np.asarray(index).astype(np.int64)]


@type_callable(lookup)
def _lookup_typing(context: Any) -> Any:
    return lambda table, index: lanes


@lower_builtin(lookup, PointerType, VectorType)
def _gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    table, gathered = values
    indices = builder.fptosi(gathered, ir.VectorType(ir.IntType(32), LANES))
    for lane in map(ir.IntType(32), range(LANES)):
        address = builder.gep(table, [builder.extract_element(indices, lane)])
        gathered = builder.insert_element(gathered, builder.load(address), lane)
    return gathered


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _offset(context, builder, signature, values))
    return context.get_dummy_value()
