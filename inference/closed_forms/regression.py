"""Kernels for groups of regressions, each under a finite mixture of normal-inverse-gamma priors.

For every prior a regression keeps R, the upper Cholesky factor of its precision, with two further
columns: R^-T X'y, and R^-T times the prior precision's first column. The intercept's prior mean,
`shift`, enters through the second alone, so it may change with every row at no cost. A row is
rotated into R in O(D^2) for D coefficients (Gentleman 1973), and a prediction is one triangular
solve. The Gram matrix of (design, reward) is kept too, to refactor in O(D^3) when a prior changes.
"""

import math

import numpy as np

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.linear import INTERCEPT_SD
from bayesbandit.models.pooled import NOISE_SHAPE

# A fit sums up a factor: log det R less the prior's, and the products of its last two columns.
LOG_NARROWING, DATA_DATA, DATA_PRIOR, PRIOR_PRIOR = range(4)
# The mixture's components, [groups, priors, 4].
CHANCE, NOISE, DF, LOG_WEIGHT = range(4)

NEGLIGIBLE = 1e-12


@kernel(fastmath=True)
def _subtract(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@kernel(fastmath=True)
def _multiply_out(factor: Floats, fit: Floats) -> None:
    fit[DATA_DATA:] = 0.0
    for row in factor:
        fit[DATA_DATA] += row[-2] * row[-2]
        fit[DATA_PRIOR] += row[-2] * row[-1]
        fit[PRIOR_PRIOR] += row[-1] * row[-1]


@kernel
def refactor(
    grams: Floats, factors: Floats, fits: Floats, groups: Ints, priors: Floats, log_dets: Floats
) -> None:
    """Factor anew, for the precisions `priors` whose factors have these log determinants."""
    size = factors.shape[2]
    for group in groups:
        for index, prior in enumerate(priors):
            factor, log_det = factors[group, index], 0.0
            for i in range(size):
                row = factor[i, i:]
                for j in range(i, size):
                    factor[i, j] = grams[group, i, j] + prior[i, j]
                row[-2], row[-1] = grams[group, i, size], prior[i, 0]
                diagonal = row[0]
                for k in range(i):
                    _subtract(row, factor[k, i], factor[k, i:])
                # Rounding can cancel the pivot of a collinear column with very many rows.
                row[0] = max(row[0], 1e-15 * diagonal)
                row *= 1.0 / math.sqrt(row[0])
                log_det += math.log(row[0])
            fits[group, index, LOG_NARROWING] = log_det - log_dets[index]
            _multiply_out(factor, fits[group, index])


@kernel(fastmath=True)
def add_row(
    grams: Floats, factors: Floats, fits: Floats, group: int, row: Floats, weight: float
) -> None:
    """`row` is the design, then the reward."""
    size = len(row) - 1
    for i in range(size + 1):
        _subtract(grams[group, i], -weight * row[i], row)
    left = np.zeros((factors.shape[1], size + 2))
    left[:, :-1] = math.sqrt(weight) * row
    growth = np.ones(len(left))
    # Priors innermost: their square roots do not wait for one another.
    for i in range(size):
        for index in range(len(left)):
            kept, rest = factors[group, index, i, i:], left[index, i:]
            inverse = 1.0 / math.sqrt(kept[0] * kept[0] + rest[0] * rest[0])
            cos, sin = kept[0] * inverse, rest[0] * inverse
            growth[index] *= cos
            for j in range(len(kept)):
                kept[j], rest[j] = cos * kept[j] + sin * rest[j], cos * rest[j] - sin * kept[j]
    for index in range(len(left)):
        fits[group, index, LOG_NARROWING] -= math.log(growth[index])
        _multiply_out(factors[group, index], fits[group, index])


@kernel
def components(grams: Floats, fits: Floats, spreads: Floats, shift: float, unit: float) -> Floats:
    """Each prior's posterior chance, and the scale and df of the noise under it."""
    out = np.empty((len(fits), len(spreads), 4))
    totals = 1.0 + spreads**2
    guesses = 2.0 * (NOISE_SHAPE - 1.0) * unit**2 / totals
    log_priors = NOISE_SHAPE * np.log(guesses)
    for group in range(len(fits)):
        df, peak, total = 2.0 * NOISE_SHAPE + grams[group, 0, 0], -math.inf, 0.0
        for index in range(len(spreads)):
            fit, part = fits[group, index], out[group, index]
            explained = fit[DATA_DATA] + shift * (2.0 * fit[DATA_PRIOR] + shift * fit[PRIOR_PRIOR])
            squares = grams[group, -1, -1] + (shift / INTERCEPT_SD) ** 2 / totals[index]
            misfit = guesses[index] + max(squares - explained, 0.0)
            part[NOISE], part[DF] = math.sqrt(misfit / df), df
            part[LOG_WEIGHT] = log_priors[index] - fit[LOG_NARROWING] - 0.5 * df * math.log(misfit)
            peak = max(peak, part[LOG_WEIGHT])
        for part in out[group]:
            part[CHANCE] = math.exp(part[LOG_WEIGHT] - peak)
            total += part[CHANCE]
        for part in out[group]:
            part[CHANCE] /= total
    return out


@kernel
def _pick(state: variates.State, parts: Floats) -> tuple[variates.State, int]:
    state, left = variates.uniform(state)
    for index in range(len(parts) - 1):
        left -= parts[index, CHANCE]
        if left < 0.0:
            return state, index
    return state, len(parts) - 1


@kernel(fastmath=True)
def _predict(factor: Floats, design: Floats, shift: float, work: Floats) -> tuple[float, float]:
    """The mean at `design`, and its scale for a unit noise."""
    size, variance = len(design), 0.0
    for i in range(size):
        work[i] = design[i]
    work[size] = work[size + 1] = 0.0
    for i in range(size):
        solved = work[i] / factor[i, i]
        variance += solved * solved
        _subtract(work[i + 1 :], solved, factor[i, i + 1 :])
    return -(work[size] + shift * work[size + 1]), math.sqrt(variance)


@kernel
def predictions(factors: Floats, designs: Floats, shift: float) -> Floats:
    """`_predict` for all, as [2, groups * designs, priors]."""
    out = np.empty((2, len(factors), len(designs), factors.shape[1]))
    work = np.empty(factors.shape[3])
    for group, row, index in np.ndindex(out.shape[1:]):
        loc, scale = _predict(factors[group, index], designs[row], shift, work)
        out[0, group, row, index], out[1, group, row, index] = loc, scale
    return out.reshape(2, -1, factors.shape[1])


@kernel
def draw_predictions(
    factors: Floats, parts: Floats, designs: Floats, shift: float, seed: float, out: Floats
) -> None:
    """Add draws to `out` [draws, groups], at one design or at one for each draw."""
    state, work = variates.stream(seed), np.empty(factors.shape[3])
    known = np.empty((factors.shape[1], 2))
    for group in range(len(factors)):
        for draw in range(len(out)):
            if draw < len(designs):
                known[:] = np.nan
            state, index = _pick(state, parts[group])
            if math.isnan(known[index, 0]):
                design = designs[draw % len(designs)]
                known[index, 0], known[index, 1] = _predict(
                    factors[group, index], design, shift, work
                )
            state, t = variates.student(state, parts[group, index, DF])
            out[draw, group] += known[index, 0] + known[index, 1] * parts[group, index, NOISE] * t


@kernel(fastmath=True)
def _solve_back(factor: Floats, shift: float, weights: Floats) -> None:
    """Turn `weights` from white noise, or zeros, into a draw of the weights, or their mean."""
    for i in range(len(weights) - 1, -1, -1):
        total = weights[i] + factor[i, -2] + shift * factor[i, -1]
        row, solved = factor[i, i + 1 :], weights[i + 1 :]
        for j in range(len(solved)):
            total -= row[j] * solved[j]
        weights[i] = total / factor[i, i]


@kernel
def mean_weights(factors: Floats, parts: Floats, shift: float) -> Floats:
    """[groups, D]."""
    means, weights = np.zeros((len(factors), factors.shape[2])), np.empty(factors.shape[2])
    for group, index in np.ndindex(factors.shape[:2]):
        if parts[group, index, CHANCE] > NEGLIGIBLE:
            weights[:] = 0.0
            _solve_back(factors[group, index], shift, weights)
            _subtract(means[group], -parts[group, index, CHANCE], weights)
    return means


@kernel
def draw_weights(
    factors: Floats, parts: Floats, shift: float, seed: float, count: int
) -> tuple[Floats, Floats, Ints]:
    """The weights [count, groups, D], the noise and the prior's index."""
    state, shape = variates.stream(seed), (count, len(factors))
    weights = np.empty((count, len(factors), factors.shape[2]))
    noises, indices = np.empty(shape), np.empty(shape, np.int64)
    for group, draw in np.ndindex(len(factors), count):
        state, index = _pick(state, parts[group])
        half_df = 0.5 * parts[group, index, DF]
        state, precision = variates.gamma(state, half_df)
        noise = parts[group, index, NOISE] * math.sqrt(half_df / precision)
        for i in range(weights.shape[2]):
            state, white = variates.normal(state)
            weights[draw, group, i] = noise * white
        _solve_back(factors[group, index], shift, weights[draw, group])
        noises[draw, group], indices[draw, group] = noise, index
    return weights, noises, indices
