"""The instructions that are pure functions of registers."""

import math
from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from bayesbandit.inference.native.kernels import inlined, inner
from bayesbandit.inference.tape import functions
from bayesbandit.inference.tape.instructions import Op
from bayesbandit.models.arrays import Floats


def _scipy_function(name: str, arity: int) -> Any:
    """Linked by name, so that kernels can be cached. Cython adds a last argument, which is 0."""
    address = get_cython_function_address("scipy.special.cython_special", name)
    llvmlite.binding.add_symbol(f"scipy_{name}", address)
    return types.ExternalFunction(
        f"scipy_{name}", types.float64(*[types.float64] * arity, types.intc)
    )


_ndtri = _scipy_function("ndtri", 1)
_gamma_below, _gamma_above = _scipy_function("gammainc", 2), _scipy_function("gammaincc", 2)


@inlined
def apply(op: int, result: Floats, x: Floats, y: Floats, z: Floats) -> None:
    """One of the pure functions."""
    if op <= Op.EQUAL:
        _combine(op, result, x, y, z)
    elif op <= Op.SOFTPLUS:
        _elementary(op, result, x)
    else:
        _special(op, result, x, y)


@inlined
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


@inlined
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


@inner
def _special(op: int, result: Floats, x: Floats, y: Floats) -> None:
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
            result[i] = _from_math(op, x[i], y[i]) if op <= Op.ERFC else _from_scipy(op, x[i], y[i])


@inlined
def _from_math(op: int, x: float, y: float) -> float:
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
    if op == Op.EXACT_EXP:
        return math.exp(x)
    if op == Op.EXACT_LOG:
        return math.log(x)
    if op == Op.LOG2:
        return np.log2(x)
    if op == Op.LOG10:
        return math.log10(x)
    if op == Op.POWER:
        return math.pow(x, y)
    if op == Op.FMOD:
        return np.fmod(x, y)
    return math.erf(x) if op == Op.ERF else math.erfc(x)


@inlined
def _from_scipy(op: int, x: float, y: float) -> float:
    if op == Op.LOG_NDTR:
        return functions.log_ndtr(x)
    if op == Op.NDTRI:
        return _ndtri(x, 0)
    return _gamma_below(x, y, 0) if op == Op.GAMMA_BELOW else _gamma_above(x, y, 0)
