"""The interpreter of tapes.

A register holds one number for each of LANES particles, so an instruction is a short SIMD loop
and the cost of decoding it is shared. A tape has four stages:

1. what depends on the row alone, with rows in the lanes, stored as each row's scalars;
2. what the rows need of the particle;
3. the body, once for each row;
4. the rest, which may read sums over the rows.
"""

import math
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.tape import functions
from bayesbandit.models.arrays import Floats

LANES = 64


class Op(IntEnum):
    """An instruction is (op, out, a, b, c). Below, x, y, z are the registers a, b, c; s and t are
    the scalars b and c: one of the row's if the index is positive or 0, otherwise a constant."""

    AFFINE = auto()  # x * s + t
    AXPY = auto()  # x * s + z
    MULTIPLY_ADD = auto()  # x * y + z
    MULTIPLY = auto()
    ADD_SCALED_TO = auto()  # out += x * s
    ADD_PRODUCT_TO = auto()  # out += x * y
    FILL = auto()  # s
    GATHER = auto()  # register a + s, of c
    SCATTER = auto()  # register out + s, of c, += x
    LOOKUP = auto()  # constant b + x, of c
    POSITION = auto()  # coordinate b + row * c
    COLUMN = auto()  # the rows' column b
    WEIGHT = auto()
    STORE = auto()  # output b + row * c = x
    STORE_SCALAR = auto()  # the rows' scalar b = x
    # From here on, pure functions of x, y, z.
    DIVIDE = auto()
    SCALE = auto()  # x * y, but 0 where x is 0
    WHERE = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    ABS = auto()
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    SIGMOID = auto()
    SOFTPLUS = auto()
    LGAMMA = auto()
    DIGAMMA = auto()
    EXPM1 = auto()
    TANH = auto()
    SIN = auto()
    COS = auto()
    ATAN = auto()
    ERF = auto()
    ERFC = auto()
    LOG_NDTR = auto()


class Tape(NamedTuple):
    code: NDArray[np.int32]
    """[instructions + 2, 5]. Line 0 has the five bounds of the stages; line 1 the numbers of
    registers, of scalars a row, of outputs, and of further outputs for each row."""
    constants: Floats

    def run(self, position: Floats, rows: Floats, weights: Floats) -> Floats:
        """[outputs, particles], from `position` [dim, particles] and `rows` [rows, columns]."""
        return run(self.code, self.constants, position, rows, weights)


class _Memory(NamedTuple):
    registers: Floats
    constants: Floats
    scalars: Floats
    position: Floats
    rows: Floats
    weights: Floats
    outputs: Floats


# Without reference counting, taking a register out of the array costs nothing.
_bare = kernel(fastmath={"contract"}, _nrt=False, forceinline=True)


@kernel
def run(
    code: NDArray[np.int32], constants: Floats, position: Floats, rows: Floats, weights: Floats
) -> Floats:
    stages, sizes = code[0], code[1]
    n_rows, n_particles = len(rows), position.shape[1]
    raw = np.empty(sizes[0] * LANES + 8)
    start = (64 - np.int64(raw.ctypes.data) % 64) // 8  # registers start on a cache line
    registers = raw[start : start + sizes[0] * LANES].reshape(sizes[0], LANES)
    scalars = np.empty((n_rows, sizes[1]))
    outputs = np.empty((sizes[2] + sizes[3] * n_rows, n_particles))
    memory = _Memory(registers, constants, scalars, position, rows, weights, outputs)
    for first in range(0, n_rows, LANES):
        _execute(code[stages[0] : stages[1]], 1, memory, first, min(LANES, n_rows - first))
    for first in range(0, n_particles, LANES):
        for stage in range(1, 4):
            repeats = n_rows if stage == 2 else 1
            lanes = min(LANES, n_particles - first)
            _execute(code[stages[stage] : stages[stage + 1]], repeats, memory, first, lanes)
    return outputs


@kernel(fastmath={"contract"}, _nrt=False)
def _execute(code: NDArray[np.int32], n_rows: int, memory: _Memory, first: int, lanes: int) -> None:
    registers = memory.registers
    for row in range(n_rows):
        for line in range(len(code)):
            op, out = code[line, 0], code[line, 1]
            a, b, c = code[line, 2], code[line, 3], code[line, 4]
            if op <= Op.FILL:
                _arithmetic(op, out, a, b, c, memory, row)
            elif op <= Op.LOOKUP:
                _index(op, out, a, b, c, memory, row)
            elif op <= Op.STORE_SCALAR:
                _transfer(op, registers[out], b + row * c, memory, first, lanes)
            else:
                apply(op, registers[out], registers[a], registers[b], registers[c])


@_bare
def _scalar(index: int, memory: _Memory, row: int) -> float:
    return memory.scalars[row, index] if index >= 0 else memory.constants[~index]


@_bare
def _arithmetic(op: int, out: int, a: int, b: int, c: int, memory: _Memory, row: int) -> None:
    registers = memory.registers
    result, x = registers[out], registers[a]
    if op == Op.AXPY:
        s, z = _scalar(b, memory, row), registers[c]
        for i in range(len(result)):
            result[i] = x[i] * s + z[i]
    elif op == Op.ADD_SCALED_TO:
        s = _scalar(b, memory, row)
        for i in range(len(result)):
            result[i] += x[i] * s
    elif op == Op.AFFINE:
        s, t = _scalar(b, memory, row), _scalar(c, memory, row)
        for i in range(len(result)):
            result[i] = x[i] * s + t
    elif op == Op.MULTIPLY:
        y = registers[b]
        for i in range(len(result)):
            result[i] = x[i] * y[i]
    elif op == Op.MULTIPLY_ADD:
        y, z = registers[b], registers[c]
        for i in range(len(result)):
            result[i] = x[i] * y[i] + z[i]
    elif op == Op.ADD_PRODUCT_TO:
        y = registers[b]
        for i in range(len(result)):
            result[i] += x[i] * y[i]
    else:
        result[:] = _scalar(b, memory, row)


@_bare
def _index(op: int, out: int, a: int, b: int, size: int, memory: _Memory, row: int) -> None:
    """An index out of range gives NaN, which the caller reports."""
    registers = memory.registers
    result, x = registers[out], registers[a]
    if op == Op.LOOKUP:
        for i in range(len(result)):
            result[i] = memory.constants[b + int(x[i])] if 0 <= x[i] < size else np.nan
        return
    index = _scalar(b, memory, row)
    if not 0 <= index < size:
        result[:] = np.nan
    elif op == Op.GATHER:
        x = registers[a + int(index)]
        for i in range(len(result)):
            result[i] = x[i]
    else:
        result = registers[out + int(index)]
        for i in range(len(result)):
            result[i] += x[i]


@_bare
def _transfer(op: int, x: Floats, index: int, memory: _Memory, first: int, lanes: int) -> None:
    if op == Op.POSITION:
        source = memory.position[index, first:]
        for i in range(lanes):
            x[i] = source[i]
    elif op == Op.STORE:
        target = memory.outputs[index, first:]
        for i in range(lanes):
            target[i] = x[i]
    elif op == Op.COLUMN:
        for i in range(lanes):
            x[i] = memory.rows[first + i, index]
    elif op == Op.WEIGHT:
        for i in range(lanes):
            x[i] = memory.weights[first + i]
    else:
        for i in range(lanes):
            memory.scalars[first + i, index] = x[i]
    x[lanes:] = 1.0  # leftover lanes must not hold subnormal numbers, which are slow


@_bare
def apply(op: Any, result: Floats, x: Floats, y: Floats, z: Floats) -> None:
    """One of the pure functions."""
    if op <= Op.EQUAL:
        _combine(op, result, x, y, z)
    elif op <= Op.SOFTPLUS:
        _elementary(op, result, x)
    else:
        _special(op, result, x)


@_bare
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


@_bare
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


@_bare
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
