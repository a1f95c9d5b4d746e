"""The interpreter of tapes.

A register holds one number for each of LANES particles, so an instruction is a short SIMD loop
and the cost of decoding it is shared. A tape has four stages:

1. what depends on the row alone, with rows in the lanes, stored as each row's scalars;
2. what the rows need of the particle;
3. the body, once for each row;
4. the rest, which may read sums over the rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.native.kernels import inlined, inner
from bayesbandit.inference.tape.instructions import Op
from bayesbandit.inference.tape.pure import apply
from bayesbandit.models.arrays import Floats

LANES = 64
BLOCK = 16
"""Long dot products are done for this many rows at once, so that operands stay in the cache."""
_NO_ROWS, _NO_WEIGHTS = np.empty((0, 0)), np.empty(0)


class Tape(NamedTuple):
    code: NDArray[np.int32]
    """[instructions + 2, 5]. Line 0 has the five bounds of the stages; line 1 the numbers of
    registers, of scalars a row, of outputs, and of further outputs for each row."""
    constants: Floats

    def run(
        self, position: Floats, rows: Floats = _NO_ROWS, weights: Floats = _NO_WEIGHTS
    ) -> Floats:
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


def evaluate(op: Op, *arguments: Floats | float) -> Floats:
    """One of the pure functions, of up to three arrays of one length."""
    position = np.array(arguments, np.float64).reshape(len(arguments), -1)
    body = [*((Op.POSITION, k, 0, k, 0) for k in range(len(position))), (op, 3, 0, 1, 2)]
    header = [(2, 2, 2, 2, len(body) + 3), (4, 0, 1, 0, 0)]
    code = np.array([*header, *body, (Op.STORE, 3, 0, 0, 0)], np.int32)
    return Tape(code, np.empty(0)).run(position)[0]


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


@inner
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
            elif op <= Op.ADD_DOTS_TO:
                _blockwise(op, out, a, b, c, memory, row)
            elif op <= Op.STORE_SCALAR:
                _transfer(op, registers[out], b + row * c, memory, first, lanes)
            else:
                apply(op, registers[out], registers[a], registers[b], registers[c])


@inlined
def _scalar(index: int, memory: _Memory, row: int) -> float:
    return memory.scalars[row, index] if index >= 0 else memory.constants[~index]


@inlined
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


@inlined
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


@inlined
def _blockwise(op: int, out: int, a: int, b: int, size: int, memory: _Memory, row: int) -> None:
    registers, place = memory.registers, row % BLOCK
    scalars = memory.scalars[row - place : row - place + BLOCK, b : b + size]
    if op == Op.DOTS:
        if place == 0:
            for line in range(len(scalars)):
                registers[out + line][:] = 0.0
            _add_product(registers[out:], scalars, registers[a:])
    elif op == Op.ADD_DOTS_TO:
        if place == len(scalars) - 1:
            _add_product(registers[out:], scalars.T, registers[a:])
    else:
        result = registers[out + place if op == Op.TO_BLOCK else out]
        x = registers[a if op == Op.TO_BLOCK else a + place]
        for i in range(len(result)):
            result[i] = x[i]


@inner
def _add_product(results: Floats, matrix: Floats, sources: Floats) -> None:
    """results += matrix @ sources, four terms for each store."""
    n_results, n_sources = matrix.shape
    for k in range(0, n_sources - 3, 4):
        w, x, y, z = sources[k], sources[k + 1], sources[k + 2], sources[k + 3]
        for line in range(n_results):
            result, s = results[line], matrix[line, k : k + 4]
            s0, s1, s2, s3 = s[0], s[1], s[2], s[3]
            for i in range(len(result)):
                result[i] = result[i] + w[i] * s0 + x[i] * s1 + y[i] * s2 + z[i] * s3
    for k in range(n_sources - n_sources % 4, n_sources):
        for line in range(n_results):
            result, x, s0 = results[line], sources[k], matrix[line, k]
            for i in range(len(result)):
                result[i] += x[i] * s0


@inlined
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
