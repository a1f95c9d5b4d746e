"""Torch's indexing operators, where the index itself depends on the row or the particle."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.tape import graph
from bayesbandit.inference.tape.graph import Node
from bayesbandit.inference.tape.operators import Symbols, less


def _pick(table: Symbols, indices: Sequence[Any]) -> Any:
    """table[*indices]."""
    table = table[(*(slice(None) if isinstance(i, Node) else int(i) for i in indices), ...)]
    for index in indices:
        if isinstance(index, Node):
            wrapped = index + less(index, 0.0) * float(len(table))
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


INDEXING: dict[str, Callable[..., Symbols]] = {
    "index": _index,
    "gather": _gather,
    "index_select": lambda x, dim, index: _index(x, [*[None] * (dim % x.ndim), index]),
}
