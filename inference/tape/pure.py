"""The instructions that are pure functions of registers."""

import math

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.tape import functions
from bayesbandit.inference.tape.instructions import Op
from bayesbandit.models.arrays import Floats

# Without reference counting, taking a register out of the array costs nothing.
bare = kernel(fastmath={"contract"}, _nrt=False, forceinline=True)


@bare
def apply(op: int, result: Floats, x: Floats, y: Floats, z: Floats) -> None:
    """One of the pure functions."""
    if op <= Op.EQUAL:
        _combine(op, result, x, y, z)
    elif op <= Op.SOFTPLUS:
        _elementary(op, result, x)
    else:
        _special(op, result, x)


@bare
def _combine(op: int, result: Floats, x: Floats, y: Floats, z: Floats) -> None:
    if op == Op.DIVIDE:
        for i in range(len(result)):
            result[i] = x[i] / y[i]
    elif op == Op.SCALE:
        for i in range(len(result)):
            product = x[i] * y[i]
            result[i] = 0.0 if x[i] == 0 else product
    elif op == Op.WHERE:
        for i in range(len(result)):
            chosen, other = y[i], z[i]
            result[i] = chosen if x[i] != 0 else other
    elif op == Op.LESS:
        for i in range(len(result)):
            result[i] = x[i] < y[i]
    elif op == Op.LESS_EQUAL:
        for i in range(len(result)):
            result[i] = x[i] <= y[i]
    else:
        for i in range(len(result)):
            result[i] = x[i] == y[i]


@bare
def _elementary(op: int, result: Floats, x: Floats) -> None:  # noqa: C901
    if op == Op.EXP:
        for i in range(len(result)):
            result[i] = functions.exp(x[i])
    elif op == Op.LOG:
        for i in range(len(result)):
            result[i] = functions.log(x[i])
    elif op == Op.LOG1P:
        for i in range(len(result)):
            result[i] = functions.log1p(x[i])
    elif op == Op.SIGMOID:
        for i in range(len(result)):
            result[i] = functions.sigmoid(x[i])
    elif op == Op.SOFTPLUS:
        for i in range(len(result)):
            result[i] = functions.softplus(x[i])
    elif op == Op.SQRT:
        for i in range(len(result)):
            result[i] = np.sqrt(x[i])
    elif op == Op.ABS:
        for i in range(len(result)):
            result[i] = abs(x[i])
    else:
        for i in range(len(result)):
            result[i] = np.floor(x[i])


@kernel(fastmath={"contract"}, _nrt=False)
def _special(op: int, result: Floats, x: Floats) -> None:
    if op == Op.LGAMMA:
        for i in range(len(result)):
            result[i] = functions.lgamma(x[i])
        for i in range(len(result)):
            if x[i] < 0:
                result[i] = math.lgamma(x[i])
    elif op == Op.DIGAMMA:
        for i in range(len(result)):
            result[i] = functions.digamma(x[i])
    else:
        for i in range(len(result)):
            result[i] = _from_library(op, x[i])


@bare
def _from_library(op: int, x: float) -> float:
    if op == Op.EXPM1:
        return math.expm1(x)
    if op == Op.TANH:
        return math.tanh(x)
    if op == Op.SIN:
        return math.sin(x)
    if op == Op.COS:
        return math.cos(x)
    if op == Op.ATAN:
        return math.atan(x)
    if op == Op.ERF:
        return math.erf(x)
    return math.erfc(x) if op == Op.ERFC else functions.log_ndtr(x)
