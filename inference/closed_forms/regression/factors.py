"""Cholesky factors for groups of regressions, each under several normal-inverse-gamma priors.

For every prior a regression keeps R, the upper Cholesky factor of its precision, with two further
columns: R^-T X'y, and R^-T times the prior precision's first column. The intercept's prior mean,
`shift`, enters through the second alone, so it may change with every row at no cost. A row is
rotated into R in O(D^2) for D coefficients (Gentleman 1973). The Gram matrix of (design, reward)
is kept too, to refactor in O(D^3) when a prior changes.
"""

import math

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

# A fit sums up a factor: log det R less the prior's, and the products of its last two columns.
LOG_NARROWING, DATA_DATA, DATA_PRIOR, PRIOR_PRIOR = range(4)

_ROUNDING = 1e-15
"""Of a sum of squares, relative to it; times the root of the number of rows."""
_MOST_ROWS = 1e8
"""A greater count comes from weights, which add no rounding."""


@kernel
def span(start: int, stop: int) -> range:
    """Unsigned indices spare the test for negative ones, which is most of a short loop's cost."""
    return range(np.uint64(start), np.uint64(stop))


@kernel(fastmath=True)
def _multiply_out(factor: Floats, fit: Floats) -> None:
    size, data_data, data_prior, prior_prior = len(factor), 0.0, 0.0, 0.0
    for i in range(size):
        data_data += factor[i, size] * factor[i, size]
        data_prior += factor[i, size] * factor[i, size + 1]
        prior_prior += factor[i, size + 1] * factor[i, size + 1]
    fit[DATA_DATA], fit[DATA_PRIOR], fit[PRIOR_PRIOR] = data_data, data_prior, prior_prior


@kernel(fastmath=True)
def _factor(gram: Floats, prior: Floats, factor: Floats, row: Floats) -> float:
    """Cholesky's method, row by row. Returns log det R."""
    size, log_det = len(factor), 0.0
    rounding = _ROUNDING * math.sqrt(1.0 + min(gram[0, 0], _MOST_ROWS))
    for i in range(size):
        for j in range(size):
            row[j] = gram[i, j] + prior[i, j]
        row[size], row[size + 1] = gram[i, size], prior[i, 0]
        diagonal = row[i]
        for k in range(0, i - 3, 4):
            a, b, c, d = factor[k, i], factor[k + 1, i], factor[k + 2, i], factor[k + 3, i]
            for j in span(i, size + 2):
                row[j] -= (
                    a * factor[k, j]
                    + b * factor[k + 1, j]
                    + c * factor[k + 2, j]
                    + d * factor[k + 3, j]
                )
        for k in range(i - i % 4, i):
            a = factor[k, i]
            for j in span(i, size + 2):
                row[j] -= a * factor[k, j]
        # Only rounding is left of a collinear column, and dividing by it would blow that up.
        if row[i] < rounding * diagonal:
            row.fill(0.0)
            row[i] = rounding * diagonal
        inverse = 1.0 / math.sqrt(row[i])
        for j in span(i, size + 2):
            factor[i, j] = inverse * row[j]
        log_det -= math.log(inverse)
    return log_det


@kernel
def refactor(
    grams: Floats, factors: Floats, fits: Floats, groups: Ints, priors: Floats, log_dets: Floats
) -> None:
    """Factor anew, for the precisions `priors` whose factors have these log determinants."""
    work = np.empty(factors.shape[3])
    for group in groups:
        for index, prior in enumerate(priors):
            log_det = _factor(grams[group], prior, factors[group, index], work)
            fits[group, index, LOG_NARROWING] = log_det - log_dets[index]
            _multiply_out(factors[group, index], fits[group, index])


@kernel(fastmath=True)
def add_row(gram: Floats, factors: Floats, fits: Floats, row: Floats, weight: float) -> None:
    """To one regression. `row` is the design, then the reward."""
    left, root = np.zeros((len(factors), len(row) + 1)), math.sqrt(weight)
    for i in range(len(row)):
        weighted = weight * row[i]
        for j in range(len(row)):
            gram[i, j] += weighted * row[j]
        for index in range(len(factors)):
            left[index, i] = root * row[i]
    _rotate_in(factors, fits, left, 0)


@kernel
def stretch_priors(
    factors: Floats, fits: Floats, spreads: Floats, i: int, before: float, after: float
) -> None:
    """Raise the scale of feature `i` in all groups: a narrower prior on a weight acts as a row."""
    left = np.empty((len(spreads), factors.shape[3]))
    for group in range(len(factors)):
        left.fill(0.0)
        for index, spread in enumerate(spreads):
            left[index, i] = math.sqrt(after**2 - before**2) / spread
            fits[group, index, LOG_NARROWING] -= math.log(after / before)
        _rotate_in(factors[group], fits[group], left, i)


@kernel(fastmath=True)
def _rotate_in(factors: Floats, fits: Floats, left: Floats, start: int) -> None:
    """Givens rotations of a row of `left`, which is 0 before `start`, into each prior's factor."""
    size, narrowing = factors.shape[1], np.ones(len(factors))
    # Priors innermost: their square roots do not wait for one another.
    for i in span(start, size):
        for index in range(len(factors)):
            inverse = 1.0 / math.sqrt(factors[index, i, i] ** 2 + left[index, i] ** 2)
            cos, sin = factors[index, i, i] * inverse, left[index, i] * inverse
            narrowing[index] *= cos
            for j in span(i, size + 2):
                kept, rest = factors[index, i, j], left[index, j]
                factors[index, i, j] = cos * kept + sin * rest
                left[index, j] = cos * rest - sin * kept
    for index in range(len(factors)):
        fits[index, LOG_NARROWING] -= math.log(narrowing[index])
        _multiply_out(factors[index], fits[index])
