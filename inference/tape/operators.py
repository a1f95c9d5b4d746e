"""Torch's arithmetic operators, on NumPy arrays of graph nodes. Booleans are 0 and 1.

A tuple stands for the first of several results.
Operators that are missing here go through torch's own decompositions.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.tape import graph
from bayesbandit.inference.tape.graph import Node, Scalar
from bayesbandit.inference.tape.instructions import Op

Symbols = NDArray[Any]


def _elementwise(function: Callable[..., Scalar], arity: int = 1) -> Any:
    return np.frompyfunc(function, arity, 1)


def _machine(op: Op, arity: int = 1) -> Any:
    return _elementwise(functools.partial(graph.call, op), arity)


where, divide = _elementwise(graph.where, 3), _elementwise(graph.divide, 2)
less, less_equal, equal = (_machine(op, 2) for op in (Op.LESS, Op.LESS_EQUAL, Op.EQUAL))
_scale = _elementwise(graph.scale, 2)
_exp, _log, _abs, _floor = map(_machine, (Op.EXP, Op.LOG, Op.ABS, Op.FLOOR))
_softplus, _sqrt, _log1p = map(_machine, (Op.SOFTPLUS, Op.SQRT, Op.LOG1P))
# A NaN in the first argument comes through.
_maximum = _elementwise(lambda a, b: graph.where(less(a, b), b, a), 2)
_minimum = _elementwise(lambda a, b: graph.where(less(b, a), b, a), 2)


def truth(x: Any) -> Any:
    return where(x, 1.0, 0.0)


def truncate(x: Any) -> Any:
    return where(less(x, 0.0), -_floor(-x), _floor(x))


def _round(x: Any) -> Any:
    up = _floor(x + 0.5)
    return where(equal(up - x, 0.5), _floor(up * 0.5) * 2.0, up)


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    if isinstance(exponent, Node) or not float(2 * exponent).is_integer():
        return _exp(graph.scale(exponent, _log(x)))
    if exponent < 0:
        return graph.divide(1.0, _power(x, -exponent))
    if exponent < 1:
        return _sqrt(x) if exponent else 1.0
    half = _power(x, exponent // 2)
    return half * half * (x if exponent % 2 >= 1 else 1.0) * _power(x, exponent % 1)


def _div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return divide(a, b)
    exact = _machine(Op.DIVIDE, 2)(a, b)  # a product with 1 / b could round to the wrong side
    return _floor(exact) if rounding_mode == "floor" else truncate(exact)


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else _maximum(x, min)
    return x if max is None else _minimum(x, max)


def _reduce(combine: Any, x: Symbols, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    whole = dim is None or dim == [] or x.ndim == 0
    for axis in range(x.ndim) if whole else np.atleast_1d(dim):
        x = combine.reduce(x, axis, keepdims=True)
    return x  # the caller reshapes


def _sum(x: Symbols, dim: Any = None, keepdim: bool = False, **_: Any) -> Symbols:
    axes = np.arange(x.ndim) if dim is None or dim == [] or x.ndim == 0 else np.atleast_1d(dim)
    shape = np.array(x.shape, int)
    shape[axes] = 1
    lines = np.moveaxis(x, list(axes), range(len(axes))).reshape(-1, shape.prod()).T
    return np.array([graph.total(line) for line in lines], object).reshape(shape)


def _extreme(sign: float, x: Symbols, dim: int | None = None, keepdim: bool = False) -> Any:
    value = _reduce(_maximum if sign > 0 else _minimum, x, dim)
    return value if dim is None else (value, _position_of_extreme(x * sign, dim))


def _position_of_extreme(x: Symbols, dim: int | None) -> Any:
    """Of the first largest."""
    best, *others = x.reshape(-1, 1) if dim is None else np.moveaxis(x, dim, 0)[..., None]
    index = np.zeros(best.shape, object)
    for at, other in enumerate(others, 1):
        index, best = where(less(best, other), float(at), index), _maximum(best, other)
    return index


def _sort(x: Symbols, dim: int = -1, descending: bool = False, **_: Any) -> tuple[Any, Any]:
    values = list(np.moveaxis(x, dim, 0)[..., None])
    indices = [np.full(value.shape, float(at), object) for at, value in enumerate(values)]
    for end in range(len(values), 1, -1):
        for at in range(1, end):
            swap = less(*values[at - 1 : at + 1][:: 1 if descending else -1])
            for line in values, indices:
                first, second = line[at - 1 : at + 1]
                line[at - 1 : at + 1] = where(swap, second, first), where(swap, first, second)
    return np.moveaxis(np.stack(values)[..., 0], 0, dim), np.moveaxis(
        np.stack(indices)[..., 0], 0, dim
    )


def _cholesky(x: Symbols) -> Symbols:
    lower = np.full(x.shape, 0.0, object)
    for j in range(x.shape[-1]):
        rest = x[..., j:, j] - (lower[..., j:, :j] * lower[..., j, None, :j]).sum(-1)
        lower[..., j:, j] = divide(rest, _sqrt(rest[..., :1]))
    return lower


def _logsumexp(x: Symbols, dim: Any, keepdim: bool = False) -> Any:
    peak = _reduce(_maximum, x, dim)
    peak = where(less(_abs(peak), math.inf), peak, 0.0)
    return _log(_reduce(np.add, _exp(x - peak), dim)) + peak


def _logaddexp(a: Any, b: Any) -> Any:
    high, low = _maximum(a, b), _minimum(b, a)
    return where(equal(high, -math.inf), high + low, high + _softplus(low - high))


def _logit_loss(x: Any, y: Any, weight: Any = None, pos: Any = None, reduction: int = 1) -> Any:
    if weight is not None or pos is not None or reduction:
        raise NotImplementedError("a weighted or reduced cross entropy")
    return _softplus(x) - x * y


def _matmul(a: Symbols, b: Symbols) -> Any:
    return _sum(a[..., None] * b[..., None, :, :], -2) if b.ndim > 1 else _sum(a * b, -1)


def _affine(bias: Symbols, a: Symbols, b: Symbols) -> Any:
    return bias + _matmul(a, b).reshape(a.shape[:1] + b.shape[1:])


def _solve_triangular(
    matrix: Symbols, rhs: Symbols, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Symbols:
    if not left or unitriangular:
        raise NotImplementedError("this kind of triangular solve")
    if upper:
        return _solve_triangular(matrix[..., ::-1, ::-1], rhs[..., ::-1, :], upper=False)[
            ..., ::-1, :
        ]
    solved: list[Symbols] = []
    for i in range(matrix.shape[-1]):
        known = sum(matrix[..., i, j, None] * solved[j] for j in range(i))
        solved.append(divide(rhs[..., i, :] - known, matrix[..., i, i, None]))
    return np.stack(solved, -2)


_ONE_TO_ONE = "abs floor sqrt exp log log1p sigmoid lgamma digamma expm1 tanh sin cos atan erf erfc"

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _machine(Op[name.upper()]) for name in _ONE_TO_ONE.split()},
    "special_log_ndtr": _machine(Op.LOG_NDTR),
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "mul": np.multiply,
    "neg": np.negative,
    "div": _div,
    "floor_divide": lambda a, b: _div(a, b, "floor"),
    "remainder": lambda a, b: a - b * _div(a, b, "floor"),
    "reciprocal": lambda x: divide(1.0, x),
    "pow": _elementwise(_power, 2),
    "rsqrt": lambda x: divide(1.0, _sqrt(x)),
    "exp2": lambda x: _exp(x * math.log(2)),
    "hypot": lambda a, b: _sqrt(a * a + b * b),
    "log2": lambda x: _log(x) * (1 / math.log(2)),
    "log10": lambda x: _log(x) * (1 / math.log(10)),
    "ceil": lambda x: -_floor(-x),
    "trunc": truncate,
    "round": _round,
    "sign": lambda x: less(0.0, x) - less(x, 0.0),
    "relu": lambda x: _maximum(x, 0.0),
    "softplus": lambda x, beta=1, threshold=20: _softplus(x * beta) * (1 / beta),
    "log_sigmoid_forward": lambda x: (-_softplus(-x),),
    "logaddexp": _logaddexp,
    "xlogy": lambda x, y: _scale(x, _log(y)),
    "special_xlog1py": lambda x, y: _scale(x, _log1p(y)),
    "binary_cross_entropy_with_logits": _logit_loss,
    "lt": less,
    "le": less_equal,
    "gt": lambda a, b: less(b, a),
    "ge": lambda a, b: less_equal(b, a),
    "eq": equal,
    "ne": lambda a, b: 1.0 - equal(a, b),
    "isnan": lambda x: 1.0 - equal(x, x),
    "isinf": lambda x: equal(_abs(x), math.inf),
    "logical_not": lambda x: equal(x, 0.0),
    "logical_and": lambda a, b: truth(a) * truth(b),
    "logical_or": lambda a, b: _maximum(truth(a), truth(b)),
    "bitwise_not": lambda x: 1.0 - x,
    "bitwise_and": np.multiply,
    "bitwise_or": _maximum,
    "bitwise_xor": lambda a, b: 1.0 - equal(a, b),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "maximum": _maximum,
    "minimum": _minimum,
    "clamp": _clamp,
    "clamp_min": _maximum,
    "clamp_max": _minimum,
    "sum": _sum,
    "prod": functools.partial(_reduce, np.multiply),
    "amax": functools.partial(_reduce, _maximum),
    "amin": functools.partial(_reduce, _minimum),
    "max": functools.partial(_extreme, 1.0),
    "argmax": lambda x, dim=None, *_: _position_of_extreme(x, dim),
    "argmin": lambda x, dim=None, *_: _position_of_extreme(-x, dim),
    "sort": _sort,
    "linalg_cholesky_ex": lambda x, upper=False, **_: (
        _cholesky(x).swapaxes(-1, -2 if upper else -1),
    ),
    "min": functools.partial(_extreme, -1.0),
    "all": lambda x, *dims: _reduce(np.multiply, np.asarray(truth(x), object), *dims),
    "any": lambda x, *dims: _reduce(_maximum, np.asarray(truth(x), object), *dims),
    "mean": lambda x, *dims, **_: (total := _sum(x, *dims)) * (total.size / x.size),
    "cumsum": lambda x, dim, **_: np.cumsum(x, dim),
    "cumprod": lambda x, dim, **_: np.cumprod(x, dim),
    "logsumexp": _logsumexp,
    "_log_softmax": lambda x, dim, _: x - _logsumexp(x, dim),
    "_softmax": lambda x, dim, _: _exp(x - _logsumexp(x, dim)),
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), _matmul),
    **dict.fromkeys(("addmm", "addmv"), _affine),
    "linalg_solve_triangular": _solve_triangular,
    "clone": lambda x, **_: x,
    "_to_copy": lambda x, **_: x,
    "copy": lambda x, source, *_: np.broadcast_to(source, x.shape),
    "fill": lambda x, value: np.broadcast_to(value, x.shape),
}
