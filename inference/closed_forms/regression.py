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


@kernel
def _span(start: int, stop: int) -> range:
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
    for i in range(size):
        for j in range(size):
            row[j] = gram[i, j] + prior[i, j]
        row[size], row[size + 1] = gram[i, size], prior[i, 0]
        diagonal = row[i]
        for k in range(0, i - 3, 4):
            a, b, c, d = factor[k, i], factor[k + 1, i], factor[k + 2, i], factor[k + 3, i]
            for j in _span(i, size + 2):
                row[j] -= (
                    a * factor[k, j]
                    + b * factor[k + 1, j]
                    + c * factor[k + 2, j]
                    + d * factor[k + 3, j]
                )
        for k in range(i - i % 4, i):
            a = factor[k, i]
            for j in _span(i, size + 2):
                row[j] -= a * factor[k, j]
        # Rounding can cancel the pivot of a collinear column with very many rows.
        row[i] = max(row[i], 1e-15 * diagonal)
        inverse = 1.0 / math.sqrt(row[i])
        for j in _span(i, size + 2):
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
def add_row(
    grams: Floats, factors: Floats, fits: Floats, group: int, row: Floats, weight: float
) -> None:
    """`row` is the design, then the reward."""
    size, gram, factor = len(row) - 1, grams[group], factors[group]
    left, narrowing = np.zeros((len(factor), size + 2)), np.ones(len(factor))
    for i in range(size + 1):
        weighted = weight * row[i]
        for j in range(size + 1):
            gram[i, j] += weighted * row[j]
        for index in range(len(factor)):
            left[index, i] = math.sqrt(weight) * row[i]
    # Priors innermost: their square roots do not wait for one another.
    for i in range(size):
        for index in range(len(factor)):
            inverse = 1.0 / math.sqrt(factor[index, i, i] ** 2 + left[index, i] ** 2)
            cos, sin = factor[index, i, i] * inverse, left[index, i] * inverse
            narrowing[index] *= cos
            for j in _span(i, size + 2):
                kept, rest = factor[index, i, j], left[index, j]
                factor[index, i, j], left[index, j] = (
                    cos * kept + sin * rest,
                    cos * rest - sin * kept,
                )
    for index in range(len(factor)):
        fits[group, index, LOG_NARROWING] -= math.log(narrowing[index])
        _multiply_out(factor[index], fits[group, index])


@kernel
def components(grams: Floats, fits: Floats, spreads: Floats, shift: float, unit: float) -> Floats:
    """Each prior's posterior chance, and the scale and df of the noise under it."""
    out = np.empty((len(fits), len(spreads), 4))
    for index, spread in enumerate(spreads):
        guess = 2.0 * (NOISE_SHAPE - 1.0) * unit**2 / (1.0 + spread**2)
        prior_squares = (shift / INTERCEPT_SD) ** 2 / (1.0 + spread**2)
        log_prior = NOISE_SHAPE * math.log(guess)
        for group in range(len(fits)):
            crossed = 2.0 * fits[group, index, DATA_PRIOR] + shift * fits[group, index, PRIOR_PRIOR]
            explained = fits[group, index, DATA_DATA] + shift * crossed
            misfit = guess + max(grams[group, -1, -1] + prior_squares - explained, 0.0)
            df = 2.0 * NOISE_SHAPE + grams[group, 0, 0]
            out[group, index, NOISE], out[group, index, DF] = math.sqrt(misfit / df), df
            log_fit = -fits[group, index, LOG_NARROWING] - 0.5 * df * math.log(misfit)
            out[group, index, LOG_WEIGHT] = log_prior + log_fit
    for group in range(len(fits)):
        peak, total = -math.inf, 0.0
        for index in range(len(spreads)):
            peak = max(peak, out[group, index, LOG_WEIGHT])
        for index in range(len(spreads)):
            behind = out[group, index, LOG_WEIGHT] - peak
            out[group, index, CHANCE] = math.exp(behind) if behind > -40.0 else 0.0
            total += out[group, index, CHANCE]
        for index in range(len(spreads)):
            out[group, index, CHANCE] /= total
    return out


@kernel(inline="always")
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
        for j in _span(i + 1, size + 2):
            work[j] -= solved * factor[i, j]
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
    locs, scales = np.empty(factors.shape[1]), np.empty(factors.shape[1])
    for group in range(len(factors)):
        own, df = parts[group], parts[group, 0, DF]
        for draw in range(len(out)):
            if draw < len(designs):
                locs.fill(np.nan)
            state, index = _pick(state, own)
            if math.isnan(locs[index]):
                design = designs[min(draw, len(designs) - 1)]
                locs[index], scale = _predict(factors[group, index], design, shift, work)
                scales[index] = scale * own[index, NOISE]
            state, t = variates.student(state, df)
            out[draw, group] += locs[index] + scales[index] * t


@kernel(fastmath=True)
def _solve_back(factor: Floats, shift: float, weights: Floats) -> None:
    """Turn `weights` from white noise, or zeros, into a draw of the weights, or their mean."""
    for i in range(len(weights) - 1, -1, -1):
        total = weights[i] + factor[i, -2] + shift * factor[i, -1]
        for j in _span(i + 1, len(weights)):
            total -= factor[i, j] * weights[j]
        weights[i] = total / factor[i, i]


@kernel
def mean_weights(factors: Floats, parts: Floats, shift: float) -> Floats:
    """[groups, D]."""
    means, weights = np.zeros((len(factors), factors.shape[2])), np.empty(factors.shape[2])
    for group, index in np.ndindex(factors.shape[:2]):
        if parts[group, index, CHANCE] > NEGLIGIBLE:
            weights[:] = 0.0
            _solve_back(factors[group, index], shift, weights)
            for i, weight in enumerate(weights):
                means[group, i] += parts[group, index, CHANCE] * weight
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


def mixture_quantile(
    level: float, chance: Floats, loc: Floats, scale: Floats, df: Floats
) -> Floats:
    """Of mixtures of Student's t along the last axis, by bisection between their own quantiles."""
    from scipy.special import stdtr, stdtrit

    own = loc + scale * stdtrit(df[:, :1], level)
    likely = chance > NEGLIGIBLE
    low, high = own.min(1, where=likely, initial=np.inf), own.max(1, where=likely, initial=-np.inf)
    tolerance = 1e-3 * (chance * scale).sum(axis=1)
    while (high - low > np.maximum(tolerance, 4 * np.spacing(np.abs(high)))).any():
        middle = (low + high) / 2
        below = (chance * stdtr(df, (middle[:, None] - loc) / scale)).sum(axis=1) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
