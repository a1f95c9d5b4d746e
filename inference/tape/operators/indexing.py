"""Torch's indexing operators, where the index itself depends on the row or the particle."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.tape import graph
from bayesbandit.inference.tape.graph import Node
from bayesbandit.inference.tape.operators.elementwise import Operators, Symbols, equal, less, where


def _wrapped(index: Any, size: int) -> Any:
    return index + less(index, 0.0) * float(size)


def _pick(table: Symbols, indices: Sequence[Any]) -> Any:
    """table[*indices]."""
    table = table[(*(slice(None) if isinstance(i, Node) else int(i) for i in indices), ...)]
    for index in indices:
        if isinstance(index, Node):
            wrapped = _wrapped(index, len(table))
            columns = table.reshape(len(table), -1).T
            picked = [graph.choose(wrapped, list(column)) for column in columns]
            table = np.array(picked, object).reshape(table.shape[1:])
    return table


def _index(x: Symbols, indices: list[Symbols | None]) -> Symbols:
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    table = np.moveaxis(x, axes, range(len(axes)))
    arrays = np.broadcast_arrays(*(index for index in indices if index is not None))
    shape = arrays[0].shape
    result = np.empty(shape + table.shape[len(axes) :], object)
    for at in np.ndindex(shape):
        result[(*at, ...)] = _pick(table, [array[at] for array in arrays])
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return np.moveaxis(result, range(len(shape)), range(first, first + len(shape)))


def _gather(x: Symbols, dim: int, index: Symbols) -> Symbols:
    result = np.empty(index.shape, object)
    for at in np.ndindex(index.shape):
        indices: list[Any] = list(at)
        indices[dim] = index[at]
        result[(*at, ...)] = _pick(x, indices)
    return result


def _put(x: Symbols, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Symbols:
    """`x` after x[*indices] = values. An index out of range makes all of it NaN."""
    if any(index is None for index in indices):
        raise NotImplementedError("an assignment to slices and indices together")
    arrays, leading = np.broadcast_arrays(*indices), x.shape[: len(indices)]
    values = np.broadcast_to(values, arrays[0].shape + x.shape[len(indices) :])
    places = np.indices(leading, float).reshape(-1, *leading, *[1] * (x.ndim - len(indices)))
    for at in np.ndindex(arrays[0].shape):
        hit, inside = 1.0, 1.0
        for array, place, size in zip(arrays, places, leading, strict=True):
            index = _wrapped(array[at], size)
            hit, inside = hit * equal(place, index), inside * less(-1.0, index) * less(index, size)
        x = where(inside, where(hit, x + values[at] if accumulate else values[at], x), np.nan)
    return x


def _scatter(x: Symbols, dim: int, index: Symbols, source: Any, accumulate: bool = False) -> Any:
    indices: list[Any] = list(np.indices(index.shape, float).astype(object))
    indices[dim] = index
    source = source[tuple(map(slice, index.shape))] if np.ndim(source) else float(source)
    return _put(x, indices, source, accumulate)


INDEXING: Operators = {
    "index": _index,
    "gather": _gather,
    "index_select": lambda x, dim, index: _index(x, [*[None] * (dim % x.ndim), index]),
    "index_put": _put,
    "scatter": _scatter,
    "scatter_add": functools.partial(_scatter, accumulate=True),
}
