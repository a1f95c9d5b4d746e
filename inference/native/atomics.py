"""Counters and spin locks in int64 arrays, for threads that share one search."""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from bayesbandit.inference.native.kernels import inner
from bayesbandit.models.arrays import Ints


def _atomic(operation: str) -> Any:
    def typer(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(array)(context, builder, args[0]).data
            return builder.atomic_rmw(operation, builder.gep(data, [args[1]]), args[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), generate

    return intrinsic(typer)


# Both take (array, index, value) and return what was there before.
fetch_add = _atomic("add")
exchange = _atomic("xchg")


@inner
def lock(locks: Ints, index: int) -> None:
    while exchange(locks, index, 1):
        pass
