"""Sparse-times-dense loops over LANES float32 columns at once, with the sums held in registers.

Each takes (page, rows, weights, out): `page` is a matrix [any, LANES], `rows` (uint32) picks its
rows and `weights` (float32) has a number for each. LLVM maps the vectors onto whatever SIMD width
the machine has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 32

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("contract", "nnan", "nsz")


def _row_sum(term: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic that sets out[j] to the sum over i of term(page[rows[i], j], weights[i])."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        page, rows, weights, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, args, strict=True)
        )
        word = rows.nitems.type
        lines = builder.bitcast(page.data, _VECTOR.as_pointer())
        # Two sums, so that one addition need not wait for the last.
        even, odd = (cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(2))

        def add(total: Any, i: Any) -> None:
            row = builder.zext(builder.load(builder.gep(rows.data, [i])), word)
            line = builder.load(builder.gep(lines, [row]), align=4)
            weight = _spread(builder, builder.load(builder.gep(weights.data, [i])))
            value = term(builder, line, weight)
            builder.store(builder.fadd(builder.load(total), value, flags=_FAST), total)

        with cgutils.for_range_slice(builder, word(1), rows.nitems, word(2)) as (i, _):
            add(even, builder.sub(i, word(1)))
            add(odd, i)
        with builder.if_then(builder.trunc(rows.nitems, ir.IntType(1))):
            add(even, builder.sub(rows.nitems, word(1)))
        total = builder.fadd(builder.load(even), builder.load(odd))
        builder.store(total, builder.bitcast(out.data, _VECTOR.as_pointer()), align=4)

    def typer(_: Any, page: Any, rows: Any, weights: Any, out: Any) -> Any:
        return types.void(page, rows, weights, out), generate

    return intrinsic(typer)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _smaller(builder: Any, line: Any, weight: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", line, weight), line, weight)


dot_rows = _row_sum(lambda builder, line, weight: builder.fmul(line, weight, flags=_FAST))
overlap_rows = _row_sum(_smaller)
sum_rows = _row_sum(lambda builder, line, weight: line)


def _any_above(_: Any, numbers: Any, threshold: Any) -> Any:
    """Whether any of LANES float32 numbers exceeds the threshold."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(numbers)(context, builder, args[0]).data
        line = builder.load(builder.bitcast(data, _VECTOR.as_pointer()), align=4)
        above = builder.fcmp_ordered(">", line, _spread(builder, args[1]))
        mask = builder.bitcast(above, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(numbers, types.float32), generate


any_above: Any = intrinsic(_any_above)
