"""What the factors say: each prior's posterior chance, and predictions and weights under it.

A prediction or a draw of the weights is one triangular solve, O(D^2). `parts` are the results of
`components`, and `shift` is the intercept's prior mean.
"""

import math

import numpy as np

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.closed_forms.marginals import NEGLIGIBLE
from bayesbandit.inference.closed_forms.regression.factors import (
    DATA_DATA,
    DATA_PRIOR,
    LOG_NARROWING,
    PRIOR_PRIOR,
    span,
)
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.linear import INTERCEPT_SD
from bayesbandit.models.pooled import NOISE_SHAPE

# The mixture's components, [groups, priors, 4].
CHANCE, NOISE, DF, LOG_WEIGHT = range(4)

_LOG_NEGLIGIBLE = math.log(NEGLIGIBLE)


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
            out[group, index, CHANCE] = math.exp(behind) if behind > _LOG_NEGLIGIBLE else 0.0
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
        for j in span(i + 1, size + 2):
            work[j] -= solved * factor[i, j]
    return -(work[size] + shift * work[size + 1]), math.sqrt(variance)


@kernel
def predictions(factors: Floats, parts: Floats, designs: Floats, shift: float) -> Floats:
    """The chance, loc, scale and df of the value's Student t, [4, groups * designs, priors]."""
    out = np.zeros((4, len(factors) * len(designs), factors.shape[1]))
    work = np.empty(factors.shape[3])
    for group, row, index in np.ndindex(len(factors), len(designs), factors.shape[1]):
        part, at, loc, scale = parts[group, index], group * len(designs) + row, 0.0, 1.0
        if part[CHANCE] > 0.0:
            loc, scale = _predict(factors[group, index], designs[row], shift, work)
        out[0, at, index], out[1, at, index] = part[CHANCE], loc
        out[2, at, index], out[3, at, index] = scale * part[NOISE], part[DF]
    return out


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
        for j in span(i + 1, len(weights)):
            total -= factor[i, j] * weights[j]
        weights[i] = total / factor[i, i]


@kernel
def mean_weights(factors: Floats, parts: Floats, shift: float) -> Floats:
    """[groups, D]."""
    means, weights = np.zeros((len(factors), factors.shape[2])), np.empty(factors.shape[2])
    for group, index in np.ndindex(factors.shape[:2]):
        if parts[group, index, CHANCE] > 0.0:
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
