"""A number for each of LANES particles, as one SIMD value that kernels can add and multiply.

Numba would keep such a vector in memory and check every loop over it for overlap. LLVM maps this
type onto registers of whatever width the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

LANES = 16

intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Callers leave out the first argument, which numba's own annotations do not know."""

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return cgutils.gep(builder, builder.bitcast(data, _VECTOR.as_pointer()), args[1])


@intrinsic
def load(typing: Any, matrix: Any, row: Any) -> Any:
    """A row of a contiguous float64 matrix [any, LANES]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _LANES(matrix, types.int64), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.void(matrix, types.int64, _LANES), generate


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _VECTOR(None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, args[0], ir.IntType(32)(lane))
        return vector

    return _LANES(types.float64), generate


def _define(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda context, builder, _, args: emit(builder, *args)

    @overload(function)
    def for_lanes(left, right):  # type: ignore[no-untyped-def]  # numba compares annotations
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


_define(operator.add, lambda builder, x, y: builder.fadd(x, y, flags=("contract",)))
_define(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=("contract",)))
_define(operator.truediv, lambda builder, x, y: builder.fdiv(x, y))
_define(max, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
