"""Torch's linear algebra, on NumPy arrays of graph nodes."""

from typing import Any

import numpy as np

from bayesbandit.inference.tape.operators.elementwise import (
    Operators,
    Symbols,
    absolute,
    divide,
    less,
    log,
    sqrt,
    where,
)
from bayesbandit.inference.tape.operators.reductions import total


def _matmul(a: Symbols, b: Symbols) -> Any:
    return total(a[..., None] * b[..., None, :, :], -2) if b.ndim > 1 else total(a * b, -1)


def _affine(bias: Symbols, a: Symbols, b: Symbols) -> Any:
    return bias + _matmul(a, b).reshape(a.shape[:1] + b.shape[1:])


def _solve_triangular(
    matrix: Symbols, rhs: Symbols, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Symbols:
    if not left or unitriangular:
        raise NotImplementedError("this kind of triangular solve")
    if upper:
        backwards = _solve_triangular(matrix[..., ::-1, ::-1], rhs[..., ::-1, :], upper=False)
        return backwards[..., ::-1, :]
    solved: list[Symbols] = []
    for i in range(matrix.shape[-1]):
        known = sum(matrix[..., i, j, None] * solved[j] for j in range(i))
        solved.append(divide(rhs[..., i, :] - known, matrix[..., i, i, None]))
    return np.stack(solved, -2)


def _cholesky(x: Symbols) -> Symbols:
    lower = np.full(x.shape, 0.0, object)
    for j in range(x.shape[-1]):
        rest = x[..., j:, j] - (lower[..., j:, :j] * lower[..., j, None, :j]).sum(-1)
        lower[..., j:, j] = divide(rest, sqrt(rest[..., :1]))
    return lower


def _eliminate(matrix: Symbols, rhs: Symbols) -> tuple[Symbols, Symbols, Any]:
    """Gauss's upper triangle with partial pivoting, its right-hand side, and the swaps' sign."""
    size, sign = matrix.shape[-1], 1.0
    lines = list(np.moveaxis(np.concatenate([matrix, rhs], -1), -2, 0))
    for j in range(size):
        for i in range(j + 1, size):
            upper, lower = lines[j], lines[i]
            swap = less(absolute(upper[..., [j]]), absolute(lower[..., [j]]))
            lines[j], lines[i] = where(swap, lower, upper), where(swap, upper, lower)
            sign = sign * (1.0 - swap * 2.0)
        for i in range(j + 1, size):
            lines[i] = lines[i] - divide(lines[i][..., [j]], lines[j][..., [j]]) * lines[j]
    whole = np.stack(lines, -2)
    return whole[..., :size], whole[..., size:], sign


def _solve(matrix: Symbols, rhs: Symbols, *, left: bool = True, **_: Any) -> tuple[Symbols]:
    if not left:
        raise NotImplementedError("a solve from the right")
    rhs = rhs[..., None] if rhs.shape == matrix.shape[:-1] else rhs
    return (_solve_triangular(*_eliminate(matrix, rhs)[:2], upper=True),)


def _identity_like(matrix: Symbols) -> Symbols:
    return np.broadcast_to(np.eye(matrix.shape[-1]).astype(object), matrix.shape)


def _signed_log_determinant(matrix: Symbols) -> tuple[Any, Any]:
    triangle, _, sign = _eliminate(matrix, matrix[..., :0])
    pivots = triangle.diagonal(0, -2, -1)
    signs = where(less(pivots, 0.0), -1.0, 1.0).prod(-1, keepdims=True)
    return signs * sign, total(log(absolute(pivots)), -1)


def _cholesky_solve(rhs: Symbols, factor: Symbols, upper: bool = False) -> Symbols:
    lower = factor.swapaxes(-1, -2) if upper else factor
    halfway = _solve_triangular(lower, rhs, upper=False)
    return _solve_triangular(lower.swapaxes(-1, -2), halfway, upper=True)


MATRICES: Operators = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), _matmul),
    **dict.fromkeys(("addmm", "addmv"), _affine),
    "linalg_cholesky_ex": lambda x, upper=False, **_: (
        _cholesky(x).swapaxes(-1, -2 if upper else -1),
    ),
    "linalg_solve_triangular": _solve_triangular,
    "cholesky_solve": _cholesky_solve,
    "cholesky_inverse": lambda x, upper=False: _cholesky_solve(_identity_like(x), x, upper),
    "_linalg_solve_ex": _solve,
    "linalg_inv_ex": lambda x, **_: _solve(x, _identity_like(x)),
    "_linalg_slogdet": _signed_log_determinant,
}
