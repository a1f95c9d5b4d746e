"""Torch's operators along an axis, on NumPy arrays of graph nodes. The caller reshapes."""

import functools
import math
from typing import Any

import numpy as np

from bayesbandit.inference.tape import graph
from bayesbandit.inference.tape.operators.elementwise import (
    Operators,
    Symbols,
    absolute,
    divide,
    exp,
    less,
    less_equal,
    log,
    logaddexp,
    maximum,
    minimum,
    truth,
    where,
)


def _reduce(combine: Any, x: Symbols, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    whole = dim is None or dim == [] or x.ndim == 0
    for axis in range(x.ndim) if whole else np.atleast_1d(dim):
        x = combine.reduce(x, axis, keepdims=True)
    return x


def total(x: Symbols, dim: Any = None, keepdim: bool = False, **_: Any) -> Symbols:
    axes = np.arange(x.ndim) if dim is None or dim == [] or x.ndim == 0 else np.atleast_1d(dim)
    shape = np.array(x.shape, int)
    shape[axes] = 1
    lines = np.moveaxis(x, list(axes), range(len(axes))).reshape(-1, shape.prod()).T
    return np.array([graph.total(line) for line in lines], object).reshape(shape)


def _extreme(sign: float, x: Symbols, dim: int | None = None, keepdim: bool = False) -> Any:
    value = _reduce(maximum if sign > 0 else minimum, x, dim)
    return value if dim is None else (value, _position_of_extreme(x * sign, dim))


def _position_of_extreme(x: Symbols, dim: int | None) -> Any:
    """Of the first largest."""
    best, *others = x.reshape(-1, 1) if dim is None else np.moveaxis(x, dim, 0)[..., None]
    index = np.zeros(best.shape, object)
    for at, other in enumerate(others, 1):
        index, best = where(less(best, other), float(at), index), maximum(best, other)
    return index


def _sort(x: Symbols, dim: int = -1, descending: bool = False, **_: Any) -> tuple[Any, ...]:
    values = list(np.moveaxis(x, dim, 0)[..., None])
    indices = [np.full(value.shape, float(at), object) for at, value in enumerate(values)]
    for end in range(len(values), 1, -1):
        for at in range(1, end):
            swap = less(*values[at - 1 : at + 1][:: 1 if descending else -1])
            for line in values, indices:
                first, second = line[at - 1 : at + 1]
                line[at - 1 : at + 1] = where(swap, second, first), where(swap, first, second)
    return tuple(np.moveaxis(np.stack(line)[..., 0], 0, dim) for line in (values, indices))


def _logsumexp(x: Symbols, dim: Any, keepdim: bool = False) -> Any:
    peak = _reduce(maximum, x, dim)
    peak = where(less(absolute(peak), math.inf), peak, 0.0)
    return log(_reduce(np.add, exp(x - peak), dim)) + peak


def _mean(x: Symbols, dim: Any = None, keepdim: bool = False, **_: Any) -> Symbols:
    sums = total(x, dim)
    return divide(sums, x.size / sums.size)


def _variance(x: Symbols, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    squares = total((offsets := x - _mean(x, dim)) * offsets, dim)
    return squares * np.divide(1, x.size / squares.size - (1 if correction is None else correction))


def _top(x: Symbols, k: int, dim: int = -1, largest: bool = True, *_: Any) -> tuple[Any, ...]:
    return tuple(part.take(range(k), dim) for part in _sort(x, dim, largest))


def _rank(edges: Symbols, x: Any, right: bool = False, side: str | None = None, **_: Any) -> Any:
    """How many of the ascending `edges` come before each of `x`."""
    before = less_equal if right or side == "right" else less
    return total(
        before(edges if edges.ndim == 1 else edges[..., None, :], np.array(x)[..., None]), -1
    )


REDUCTIONS: Operators = {
    "sum": total,
    "mean": _mean,
    "var": _variance,
    "prod": functools.partial(_reduce, np.multiply),
    "all": lambda x, *dims: _reduce(np.multiply, np.asarray(truth(x), object), *dims),
    "any": lambda x, *dims: _reduce(maximum, np.asarray(truth(x), object), *dims),
    "amax": functools.partial(_reduce, maximum),
    "amin": functools.partial(_reduce, minimum),
    "max": functools.partial(_extreme, 1.0),
    "min": functools.partial(_extreme, -1.0),
    "argmax": lambda x, dim=None, *_: _position_of_extreme(x, dim),
    "argmin": lambda x, dim=None, *_: _position_of_extreme(-x, dim),
    "sort": _sort,
    "topk": _top,
    "searchsorted": _rank,
    "bucketize": lambda x, edges, **options: _rank(edges, x, **options),
    "cumsum": lambda x, dim, **_: np.cumsum(x, dim),
    "cumprod": lambda x, dim, **_: np.cumprod(x, dim),
    "logcumsumexp": np.frompyfunc(logaddexp, 2, 1).accumulate,
    "logsumexp": _logsumexp,
    "_log_softmax": lambda x, dim, _: x - _logsumexp(x, dim),
    "_softmax": lambda x, dim, _: exp(x - _logsumexp(x, dim)),
}
