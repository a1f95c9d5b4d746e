"""Torch's elementwise operators, on NumPy arrays of graph nodes. Booleans are 0 and 1."""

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
Operators = dict[str, Callable[..., Any]]
"""By torch's name. One that gives a tuple stands for the first few of several results."""


def _elementwise(function: Callable[..., Scalar], arity: int = 1) -> Any:
    return np.frompyfunc(function, arity, 1)


def _machine(op: Op, arity: int = 1) -> Any:
    return _elementwise(functools.partial(graph.call, op), arity)


where, divide = _elementwise(graph.where, 3), _elementwise(graph.divide, 2)
less, less_equal, equal = (_machine(op, 2) for op in (Op.LESS, Op.LESS_EQUAL, Op.EQUAL))
_fmod = _machine(Op.FMOD, 2)
_quotient = _machine(Op.DIVIDE, 2)  # `divide` may multiply by 1 / b, and round to the wrong side
_scale = _elementwise(graph.scale, 2)
exp, log, absolute, _floor = map(_machine, (Op.EXP, Op.LOG, Op.ABS, Op.FLOOR))
_softplus, sqrt, _log1p = map(_machine, (Op.SOFTPLUS, Op.SQRT, Op.LOG1P))
_expm1, _sin, _cos, _atan, _ndtri = map(_machine, (Op.EXPM1, Op.SIN, Op.COS, Op.ATAN, Op.NDTRI))
# A NaN in the first argument comes through.
maximum = _elementwise(lambda a, b: graph.where(less(a, b), b, a), 2)
minimum = _elementwise(lambda a, b: graph.where(less(b, a), b, a), 2)


def truth(x: Any) -> Any:
    return where(x, 1.0, 0.0)


def truncate(x: Any) -> Any:
    return where(less(x, 0.0), -_floor(-x), _floor(x))


def _round(x: Any) -> Any:
    up = _floor(x + 0.5)
    return where(equal(up - x, 0.5), _floor(up * 0.5) * 2.0, up)


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    if not graph.is_smooth(x, exponent) and exponent not in (2, 3):
        return graph.call(Op.POWER, x, exponent)
    if isinstance(exponent, Node) and not exponent.smooth:  # it may be whole, and `x` negative
        sign = graph.where(less(x, 0.0), graph.call(Op.POWER, -1.0, exponent), 1.0)
        return exp(graph.scale(exponent, log(absolute(x)))) * sign
    if isinstance(exponent, Node) or not float(2 * exponent).is_integer():
        return exp(graph.scale(exponent, log(x)))
    if exponent < 0:
        return graph.divide(1.0, _power(x, -exponent))
    if exponent < 1:
        return sqrt(x) if exponent else 1.0
    half = _power(x, exponent // 2)
    return half * half * (x if exponent % 2 >= 1 else 1.0) * _power(x, exponent % 1)


def _div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return divide(a, b)
    return _divmod(a, b)[0] if rounding_mode == "floor" else truncate(_quotient(a, b))


@functools.partial(np.frompyfunc, nin=2, nout=2)
def _divmod(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """1 // 0.1 is 9, although 1 / 0.1 is 10. Only a whole divisor can do without the slow fmod."""
    if not isinstance(b, Node) and float(b).is_integer():
        whole = _floor(_quotient(a, b))
        return whole, a - b * whole
    rest = _fmod(a, b)
    rest = where(less(rest * b, 0.0), rest + b, rest)
    return _round(_quotient(a - rest, b)), rest


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def logaddexp(a: Any, b: Any) -> Any:
    high, low = maximum(a, b), minimum(b, a)
    return where(equal(high, -math.inf), high + low, high + _softplus(low - high))


def _logit_loss(x: Any, y: Any, weight: Any = None, pos: Any = None, reduction: int = 1) -> Any:
    if weight is not None or pos is not None or reduction:
        raise NotImplementedError("a weighted or reduced cross entropy")
    return _softplus(x) - x * y


def _asinh(x: Any) -> Any:
    size = absolute(x)
    return where(less(x, 0.0), -1.0, 1.0) * _log1p(size + divide(x * x, sqrt(x * x + 1.0) + 1.0))


def _atan2(y: Any, x: Any) -> Any:
    half_turns = where(less(x, 0.0), where(less(y, 0.0), -math.pi, math.pi), 0.0)
    return where(equal(y, 0.0) * equal(x, 0.0), 0.0, _atan(divide(y, x))) + half_turns


_ONE_TO_ONE = "abs floor sqrt exp log log1p sigmoid lgamma digamma expm1 tanh sin cos atan erf erfc"

ELEMENTWISE: Operators = {
    **{name: _machine(Op[name.upper()]) for name in _ONE_TO_ONE.split()},
    "special_log_ndtr": _machine(Op.LOG_NDTR),
    "special_ndtri": _ndtri,
    "erfinv": lambda x: _ndtri(x * 0.5 + 0.5) * math.sqrt(0.5),
    "igamma": _machine(Op.GAMMA_BELOW, 2),
    "igammac": _machine(Op.GAMMA_ABOVE, 2),
    "tan": lambda x: divide(_sin(x), _cos(x)),
    "asin": lambda x: _atan2(x, sqrt(1.0 - x * x)),
    "acos": lambda x: _atan2(sqrt(1.0 - x * x), x),
    "atan2": _atan2,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) * 0.5,
    "cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "asinh": _asinh,
    "acosh": lambda x: log(x + sqrt(x * x - 1.0)),
    "atanh": lambda x: (_log1p(x) - _log1p(-x)) * 0.5,
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "mul": np.multiply,
    "neg": np.negative,
    "div": _div,
    "true_divide": divide,
    "fmod": _fmod,
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "reciprocal": lambda x: divide(1.0, x),
    "pow": _elementwise(_power, 2),
    "rsqrt": lambda x: divide(1.0, sqrt(x)),
    "exp2": _elementwise(lambda x: _power(2.0, x)),
    "hypot": lambda a, b: sqrt(a * a + b * b),
    "log2": _machine(Op.LOG2),
    "log10": _machine(Op.LOG10),
    "ceil": lambda x: -_floor(-x),
    "trunc": truncate,
    "round": _round,
    "sign": lambda x: less(0.0, x) - less(x, 0.0),
    "relu": lambda x: maximum(x, 0.0),
    "softplus": lambda x, beta=1, threshold=20: _softplus(x * beta) * (1 / beta),
    "log_sigmoid_forward": lambda x: (-_softplus(-x),),
    "logaddexp": logaddexp,
    "xlogy": lambda x, y: _scale(x, log(y)),
    "special_xlog1py": lambda x, y: _scale(x, _log1p(y)),
    "binary_cross_entropy_with_logits": _logit_loss,
    "lt": less,
    "le": less_equal,
    "gt": lambda a, b: less(b, a),
    "ge": lambda a, b: less_equal(b, a),
    "eq": equal,
    "ne": lambda a, b: 1.0 - equal(a, b),
    "isnan": lambda x: 1.0 - equal(x, x),
    "isinf": lambda x: equal(absolute(x), math.inf),
    "logical_not": lambda x: equal(x, 0.0),
    "logical_and": lambda a, b: truth(a) * truth(b),
    "logical_or": lambda a, b: maximum(truth(a), truth(b)),
    "bitwise_not": lambda x: 1.0 - x,
    "bitwise_and": np.multiply,
    "bitwise_or": maximum,
    "bitwise_xor": lambda a, b: 1.0 - equal(a, b),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "maximum": lambda a, b: where(equal(b, b), maximum(a, b), b),
    "minimum": lambda a, b: where(equal(b, b), minimum(a, b), b),
    "clamp": _clamp,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "clone": lambda x, **_: x,
    "_to_copy": lambda x, **_: x,
    "copy": lambda x, source, *_: np.broadcast_to(source, x.shape),
    "fill": lambda x, value: np.broadcast_to(value, x.shape),
}
