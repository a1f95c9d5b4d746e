"""128 bytes of float32 or float64 as one SIMD value, for `+`, `*`, `/`, `min` and `max` in kernels.

Numba would keep such a vector in memory and check every loop over it for overlap. LLVM maps this
type onto registers of whatever width the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

FLOAT32_LANES, FLOAT64_LANES = 32, 16

_intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Callers leave out the first argument, which numba's own annotations do not know."""


class _Lanes(types.Type):
    def __init__(self, vector: Any) -> None:
        self.vector = vector
        super().__init__(f"lanes{vector.count}")


_LANES_OF = {
    types.float32: _Lanes(ir.VectorType(ir.FloatType(), FLOAT32_LANES)),
    types.float64: _Lanes(ir.VectorType(ir.DoubleType(), FLOAT64_LANES)),
}


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


def _address(context: Any, builder: Any, matrix: Any, args: Any) -> Any:
    data = context.make_array(matrix)(context, builder, args[0]).data
    rows = builder.bitcast(data, _LANES_OF[matrix.dtype].vector.as_pointer())
    return builder.gep(rows, [args[1]])


@_intrinsic
def load(_: Any, matrix: Any, row: Any) -> Any:
    """A row of a contiguous matrix [any, lanes]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, matrix, args)
        return builder.load(address, align=matrix.dtype.bitwidth // 8)

    return _LANES_OF[matrix.dtype](matrix, types.int64), generate


@_intrinsic
def store(_: Any, matrix: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, matrix, args)
        builder.store(args[2], address, align=matrix.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(matrix, types.int64, _LANES_OF[matrix.dtype]), generate


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane: of float32 if it is one, and otherwise of float64."""
    kind = types.float32 if number == types.float32 else types.float64
    vector, index = _LANES_OF[kind].vector, ir.IntType(32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(vector(None), args[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, vector.count)(None))

    return _LANES_OF[kind](kind), generate


@_intrinsic
def any_above(_: Any, left: Any, right: Any) -> Any:
    """Whether `left` exceeds `right` in any lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(left.vector.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(left, left), generate


def _define(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            fits = len(args) == 2 and isinstance(args[0], _Lanes) and args[0] == args[1]
            return args[0](*args) if fits else None

    lower_builtin(function, _Lanes, _Lanes)(lambda context, builder, _, args: emit(builder, *args))


_define(operator.add, lambda builder, x, y: builder.fadd(x, y, flags=("contract",)))
_define(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=("contract",)))
_define(operator.truediv, lambda builder, x, y: builder.fdiv(x, y))
_define(max, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
_define(min, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
