"""Reverse-mode differentiation of a graph with respect to the particle's position."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from bayesbandit.inference.tape.graph import (
    PARTICLE,
    ROW,
    Form,
    Node,
    Scalar,
    call,
    divide,
    in_order,
    level,
    scale,
    where,
)
from bayesbandit.inference.tape.instructions import Op

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)

# The partial derivatives, from the result and the arguments. What is missing counts as constant:
# the gradient only steers proposals, and the Metropolis test keeps them exact.
_PARTIALS: dict[Op | Form, Callable[..., tuple[Scalar, ...]]] = {
    Form.ADD: lambda r, x, y: (1.0, 1.0),
    Form.SUM: lambda r, x: (1.0,),
    Op.MULTIPLY: lambda r, x, y: (y, x),
    Op.SCALE: lambda r, x, y: (y, x),
    Op.DIVIDE: lambda r, x, y: (divide(1.0, y), -divide(r, y)),
    Op.FMOD: lambda r, x, y: (1.0, divide(r - x, y)),
    Op.ABS: lambda r, x: (where(call(Op.LESS, x, 0.0), -1.0, 1.0),),
    Op.SQRT: lambda r, x: (divide(0.5, r),),
    Op.EXP: lambda r, x: (r,),
    Op.EXPM1: lambda r, x: (r + 1.0,),
    Op.LOG: lambda r, x: (divide(1.0, x),),
    Op.LOG2: lambda r, x: (divide(1 / math.log(2), x),),
    Op.LOG10: lambda r, x: (divide(1 / math.log(10), x),),
    Op.LOG1P: lambda r, x: (divide(1.0, x + 1.0),),
    Op.SIGMOID: lambda r, x: (r * (1.0 - r),),
    Op.SOFTPLUS: lambda r, x: (call(Op.SIGMOID, x),),
    Op.LGAMMA: lambda r, x: (call(Op.DIGAMMA, x),),
    Op.DIGAMMA: lambda r, x: (_by_difference(r),),
    Op.TANH: lambda r, x: (1.0 - r * r,),
    Op.SIN: lambda r, x: (call(Op.COS, x),),
    Op.COS: lambda r, x: (-call(Op.SIN, x),),
    Op.ATAN: lambda r, x: (divide(1.0, x * x + 1.0),),
    Op.ERF: lambda r, x: (call(Op.EXP, -x * x) * _ERF_SLOPE,),
    Op.ERFC: lambda r, x: (call(Op.EXP, -x * x) * -_ERF_SLOPE,),
    Op.LOG_NDTR: lambda r, x: (call(Op.EXP, x * x * -0.5 - r) * _NORMAL_PEAK,),
    Op.NDTRI: lambda r, x: (call(Op.EXP, r * r * 0.5) * (1 / _NORMAL_PEAK),),
    Op.GAMMA_BELOW: lambda r, x, y: (_by_difference(r), _gamma_density(x, y)),
    Op.GAMMA_ABOVE: lambda r, x, y: (_by_difference(r), -_gamma_density(x, y)),
}


def _by_difference(node: Any) -> Scalar:
    """The derivative by a first, positive argument, where there is no formula for it."""
    first, *others = node.arguments
    nudge = first * 1e-7
    return divide(call(node.op, first + nudge, *others) - node, nudge)


def _gamma_density(shape: Scalar, x: Scalar) -> Scalar:
    return call(Op.EXP, (shape - 1.0) * call(Op.LOG, x) - x - call(Op.LGAMMA, shape))


def gradient(output: Scalar, inputs: Sequence[Node]) -> list[Scalar]:
    """The derivatives of `output`, which may hold sums over the rows, by each of `inputs`."""
    adjoints: dict[Any, Scalar] = {output: 1.0}
    # Behind a branch that was not taken the adjoint is 0, and must stay 0 beside a NaN.
    guarded: set[Node] = set()
    for node in reversed(list(in_order([output]))):
        if node not in adjoints:
            continue
        for argument, term in _pull_back(node, adjoints[node], node in guarded):
            if not level(argument) & PARTICLE:
                continue
            if (node.level & ROW or node.op is Form.SUM) and not argument.level & ROW:
                term = _sum_over_rows(node, term)
            adjoints[argument] = adjoints.get(argument, 0.0) + term
            if node in guarded or node.op in (Op.WHERE, Op.SCALE):
                guarded.add(argument)
    return [adjoints.get(node, 0.0) for node in inputs]


def _pull_back(node: Node, adjoint: Scalar, guarded: bool) -> list[tuple[Any, Scalar]]:
    if node.op is Op.WHERE:
        condition, chosen, other = node.arguments
        return [(chosen, where(condition, adjoint, 0.0)), (other, where(condition, 0.0, adjoint))]
    if node.op in (Op.GATHER, Form.DOT):
        return [(node.arguments[0], adjoint)]
    if node.op is Form.TABLE:
        return list(zip(node.arguments, _entries(node, adjoint), strict=True))
    if node.op not in _PARTIALS:
        return []
    partials = _PARTIALS[node.op](node, *node.arguments)
    return [
        (argument, scale(adjoint, partial) if guarded else adjoint * partial)
        for argument, partial in zip(node.arguments, partials, strict=True)
    ]


def _sum_over_rows(node: Node, term: Scalar) -> Node:
    if node.op not in (Op.GATHER, Form.DOT):
        return node.graph.sum_over_rows(term)
    table, *of_row = node.arguments
    form = Form.SUMS if node.op is Op.GATHER else Form.SUMS_TIMES
    return node.graph.node(form, term, *of_row, level=PARTICLE, detail=len(table.arguments))


def _entries(table: Node, adjoint: Any) -> list[Scalar]:
    """The adjoint of a table is a table of sums, or several of them added up."""
    parts = []
    while adjoint.op is Form.ADD:
        adjoint, last = adjoint.arguments
        parts.append(last)
    return [
        sum(table.graph.node(Form.ENTRY, p, level=PARTICLE, detail=k) for p in [adjoint, *parts])
        for k in range(len(table.arguments))
    ]
