"""Indices under the closed forms, at the speed of a decision.

In units of `learnable_sd`, the index minus the mean is a gentle function of two numbers. It is
computed where first needed on a grid of their logarithms, and interpolated in between. So it costs
nothing that priors with open units, or forgetting, move every arm a little with every reward.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from bayesbandit.gittins.accuracy import learnable_sd
from bayesbandit.gittins.conjugate.bernoulli import bernoulli_indices, beta_moments
from bayesbandit.gittins.conjugate.normal import normal_bonuses
from bayesbandit.gittins.conjugate.poisson import gamma_moments, poisson_indices
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats

_TOLERANCE = 2e-3
"""In units of `learnable_sd`. Arms this close are as good as each other."""
_KNOTS_PER_DOUBLING = 4
_DOUBLINGS = 48  # either way from 1; past that, the function is taken to be level
_KNOWN_NOISE = 2.0**30  # degrees of freedom that stand for infinitely many

Bonuses = Callable[[Floats, Floats, float], Floats]
"""The function, from its two numbers and the discount."""


def bernoulli_scores(alpha: Floats, beta: Floats, discount: float) -> Floats:
    mean, sd, pulls = beta_moments(alpha, beta)
    return mean + learnable_sd(sd, pulls, discount) * _look_up(_bernoulli, alpha, beta, discount)


def poisson_scores(shape: Floats, rate: Floats, discount: float) -> Floats:
    mean, sd = gamma_moments(shape, rate)
    return mean + learnable_sd(sd, rate, discount) * _look_up(_poisson, shape, rate, discount)


def normal_scores(parameters: Floats, discount: float) -> Floats:
    loc, strength, freedom, noise = parameters
    scale = learnable_sd(noise / np.sqrt(strength), strength, discount)
    excess = np.minimum(freedom - 1, _KNOWN_NOISE)
    return loc + scale * _look_up(_normal, strength, excess, discount)


def _bernoulli(alpha: Floats, beta: Floats, discount: float) -> Floats:
    mean, sd, pulls = beta_moments(alpha, beta)
    scale = learnable_sd(sd, pulls, discount)
    return (bernoulli_indices(alpha, beta, discount, _TOLERANCE * scale).value - mean) / scale


def _poisson(shape: Floats, rate: Floats, discount: float) -> Floats:
    mean, sd = gamma_moments(shape, rate)
    scale = learnable_sd(sd, rate, discount)
    return (poisson_indices(shape, rate, discount, _TOLERANCE * scale).value - mean) / scale


def _normal(strength: Floats, excess: Floats, discount: float) -> Floats:
    freedom = np.where(excess < _KNOWN_NOISE, excess + 1, np.inf)
    unit = 1 / learnable_sd(strength**-0.5, strength, discount)
    states = zip(strength, freedom, unit, strict=True)
    return np.concatenate(
        [normal_bonuses(n, df, 1, discount, _TOLERANCE, u).value for n, df, u in states]
    )


def _look_up(bonuses: Bonuses, first: Floats, second: Floats, discount: float) -> Floats:
    grid, found = _grid(bonuses, discount), np.empty(len(first))
    if not _interpolate(grid, first, second, found):
        if missing := _missing(grid, first, second):  # or another thread has just filled them
            knots = np.unique(missing, axis=0).T
            numbers = 2 ** (knots / _KNOTS_PER_DOUBLING - _DOUBLINGS)
            grid[*knots] = bonuses(numbers[0], numbers[1], discount)
        _interpolate(grid, first, second, found)
    return found


@functools.lru_cache(maxsize=16)
def _grid(bonuses: Bonuses, discount: float) -> Floats:
    """NaN until computed. A knot is the same whichever others it is computed with."""
    return np.full((2 * _DOUBLINGS * _KNOTS_PER_DOUBLING + 1,) * 2, np.nan)


@kernel
def _interpolate(grid: Floats, first: Floats, second: Floats, found: Floats) -> bool:
    """Whether all the knots that it took were known."""
    for at in range(len(found)):
        (row, x), (column, y) = _place(first[at]), _place(second[at])
        below, above = row + (x > 0), column + (y > 0)
        low = grid[row, column] + y * (grid[row, above] - grid[row, column])
        high = grid[below, column] + y * (grid[below, above] - grid[below, column])
        found[at] = low + x * (high - low)
    return not math.isnan(found.sum())


@kernel
def _missing(grid: Floats, first: Floats, second: Floats) -> list[tuple[int, int]]:
    knots = []
    for at in range(len(first)):
        (row, x), (column, y) = _place(first[at]), _place(second[at])
        for i in range(row, row + (x > 0) + 1):
            for j in range(column, column + (y > 0) + 1):
                if math.isnan(grid[i, j]):
                    knots.append((i, j))
    return knots


@kernel
def _place(number: float) -> tuple[int, float]:
    """The knot at or below it, and the share of the way to the next."""
    logarithm = min(math.log2(number), _DOUBLINGS) if number > 2.0**-_DOUBLINGS else -_DOUBLINGS
    place = (logarithm + _DOUBLINGS) * _KNOTS_PER_DOUBLING
    return int(place), place - int(place)
