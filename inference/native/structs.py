"""Dataclasses of arrays that kernels receive as one pointer.

Numba passes a tuple of arrays by value, seven words and a reference count per array, and compiles
that copying into every call. A `Struct` keeps its fields' addresses and shapes in one buffer, which
kernels read in place. Python may replace a field between calls; kernels may change only the
contents of arrays, and must not return them.
"""

import dataclasses
import functools
import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)
_FIELD_WORDS = 3  # a value or an address, and up to two dimensions


class Struct:
    """Base of dataclasses of ints, floats, C-ordered arrays, structs and tuples of structs."""

    def __post_init__(self) -> None:
        self._names = [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        self._words = np.zeros((len(self._names), _FIELD_WORDS), np.int64)
        self._address = self._words.ctypes.data
        values = [getattr(self, name) for name in self._names]
        fields = tuple(zip(self._names, map(_field_type, values), strict=True))
        self._numba_type_ = _struct_type(type(self).__name__, fields)
        for name, value in zip(self._names, values, strict=True):
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_names", ()):
            position = self._names.index(name)
            if _field_type(value) != self._numba_type_.fields[position][1]:
                raise TypeError(f"{name} cannot change its type")
            words = self._words[position]
            if isinstance(value, np.ndarray):
                words[: 1 + value.ndim] = value.ctypes.data, *value.shape
            elif isinstance(value, Struct):
                words[0] = value._address
            elif isinstance(value, tuple):
                self.__dict__[f"_{name}"] = table = np.array([part._address for part in value])
                words[0] = table.ctypes.data
            else:
                words.view(type(value))[0] = value
        super().__setattr__(name, value)


class StructType(types.Type):
    def __init__(self, name: str, fields: tuple[tuple[str, Any], ...]) -> None:
        self.fields = fields
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, self.fields


class StructsType(types.Type):
    """A tuple of structs of one type, of any length."""

    def __init__(self, item: StructType) -> None:
        self.item = item
        super().__init__(f"{item}s")

    @property
    def key(self) -> Any:
        return self.item


_struct_type = functools.cache(StructType)


def _field_type(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous or value.ndim >= _FIELD_WORDS:
            raise TypeError("a struct's arrays must be C-ordered vectors or matrices")
        return _array_type(value.dtype, value.ndim)
    if isinstance(value, Struct):
        return value._numba_type_
    if isinstance(value, tuple):
        return StructsType(value[0]._numba_type_)
    return types.float64 if isinstance(value, float) else types.int64


@functools.cache
def _array_type(dtype: np.dtype[Any], ndim: int) -> Any:
    return types.Array(numba.from_dtype(dtype), ndim, "C")


@register_model(StructType)
@register_model(StructsType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, _WORD.as_pointer())


@unbox(StructType)
def _unbox(_: StructType, struct: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        return dict(struct.fields).get(name)


@numba.extending.lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, words: Any, name: str) -> Any:
    position = [field for field, _ in struct.fields].index(name)
    kind = struct.fields[position][1]

    def word(offset: int) -> Any:
        value = builder.load(builder.gep(words, [_WORD(position * _FIELD_WORDS + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, StructType | StructsType):
        return builder.inttoptr(word(0), _WORD.as_pointer())
    if not isinstance(kind, types.Array):
        return builder.bitcast(word(0), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [builder.mul(size, width) for width in shape[1:]] + [size]
    data = builder.inttoptr(word(0), array.data.type)
    shape, strides = cgutils.pack_array(builder, shape), cgutils.pack_array(builder, strides)
    populate_array(array, data, shape, strides, size, meminfo=None)
    return array._getvalue()


@infer_global(operator.getitem)
class _Item(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        return args[0].item(args[0], types.int64) if isinstance(args[0], StructsType) else None


@numba.extending.lower_builtin(operator.getitem, StructsType, types.int64)
def _read_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = builder.load(builder.gep(args[0], [args[1]]))
    return builder.inttoptr(address, _WORD.as_pointer())
