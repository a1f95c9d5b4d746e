"""Carry particles from one density to another, in steps that keep their weights even."""

import math
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.smc.funnel import has_noise_scale
from bayesbandit.inference.smc.importance import from_funnel, from_mixture
from bayesbandit.inference.smc.moves.rounds import rejuvenate
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population
from bayesbandit.inference.smc.stream import Table
from bayesbandit.inference.smc.target import Density, Evaluation, Given, Target
from bayesbandit.inference.weights import effective_size
from bayesbandit.models.arrays import Floats

SETTLED_ROWS = 128
"""With fewer, a posterior is taken to be still finding its modes."""
_ROUNDS_ON_THE_WAY, _ROUNDS_AT_THE_END = 8, 24


class _Gait(NamedTuple):
    kept: float
    """The share of the effective sample size that a step keeps."""
    kept_by_last: float
    patience: int
    """How many times the usual number of steps that takes."""


_BRISK, _STEADY, _CAREFUL = _Gait(0.5, 0.2, 1), _Gait(0.8, 0.6, 2), _Gait(0.95, 0.9, 4)
_FEW_ROWS = 4


def temper(
    target: Target,
    population: Population,
    start: Density,
    end: Density,
    at_end: Floats,
    rng: np.random.Generator,
    patience: int = 1,
) -> tuple[Population, bool]:
    """Particles for `end`, from those for `start`, at which `end` is `at_end`.

    The second result is False if the way was too long, as when the data are thousands of sds from
    the prior: the particles then only show which way the posterior lies.
    """
    progress = 0.0
    strides: list[float] = []
    gait = _gait(target, population, start, end)
    usual_steps = patience * gait.patience * (4 + 3 * math.sqrt(target.dim))
    budget, window = round(10 * usual_steps), round(0.7 * usual_steps)
    with progress_bar("fitting", 1.0) as report:
        for _ in range(budget):
            # A share of the rest of the way, from the present density to the end.
            step, ended = _longest_step(population, at_end, gait), population.reweighted(at_end)
            if step == 1:
                return renew(target, ended, end, rng), True
            if not strides and (fresh := from_funnel(target, population, ended, end, rng)):
                return fresh, True
            # A posterior that narrows takes ever longer strides; one that travels does not.
            strides.append(step * (1 - progress))
            if step * budget < 1 and len(strides) > window and strides[-1] < 1.2 * strides[-window]:
                break
            population = population.reweighted(_blend(population.log_density, at_end, step))
            progress += strides[-1]
            report(math.log(progress / strides[0]) / -math.log(strides[0]))
            between = _between(start, end, progress)
            fresh = from_mixture(population, between, rng) if _only_narrows(start, end) else None
            population = fresh or rejuvenate(target, population, between, _ROUNDS_ON_THE_WAY, rng)
            at_end = end(population.position, False).log_density
    return population.reweighted(at_end), False


def renew(
    target: Target, population: Population, density: Density, rng: np.random.Generator
) -> Population:
    """New particles for the same density."""
    return (
        from_mixture(population, density, rng)
        or from_funnel(target, population, population, density, rng)
        or rejuvenate(target, population, density, _ROUNDS_AT_THE_END, rng)
    )


def _gait(target: Target, population: Population, start: Density, end: Density) -> _Gait:
    """With a scale for each weight and few rows, "all is noise" turns abruptly into "a few weights
    explain it". Moves cross between the two only near that point, and long steps pass it by."""
    is_sparse = target.chart is not None and target.chart.n_scales > LOW_DIMENSION
    if not (is_sparse and isinstance(start, Given) and isinstance(end, Given)):
        return _BRISK
    if len(end.rows) >= target.dim or not has_noise_scale(target, population, end):
        return _BRISK
    # A stream stops near that point anyway, and takes so many ways that they must be cheap.
    return _CAREFUL if len(end.rows) > 2 * len(start.rows) + _FEW_ROWS else _STEADY


def _only_narrows(start: Density, end: Density) -> bool:
    """Whether the way is long because many rows are added to many, and not because a few of them
    surprise. Otherwise modes may be trading places, and only moves keep the small ones alive."""
    if not (isinstance(start, Given) and isinstance(end, Given)):
        return False
    return SETTLED_ROWS <= len(start.rows) <= len(end.rows) / 2


def _longest_step(population: Population, at_end: Floats, gait: _Gait) -> float:
    usable = (population.log_weights > -np.inf) & (at_end > -np.inf)
    weights = population.weights[usable]
    change = at_end[usable] - population.log_density[usable]
    change -= change.max()
    before = effective_size(weights)
    if effective_size(weights * np.exp(change)) >= gait.kept_by_last * before:
        return 1.0
    # Bisect on a log scale: under a very wide prior the first step may be 1e-100.
    low, high = math.log(0.1) - math.log(-change.min()), 0.0
    while high - low > 0.05:
        middle = (low + high) / 2
        kept = effective_size(weights * np.exp(math.exp(middle) * change))
        low, high = (middle, high) if kept >= gait.kept * before else (low, middle)
    return math.exp(low)


def _between(start: Density, end: Density, progress: float) -> Density:
    if isinstance(start, Given) and isinstance(end, Given):  # one evaluation instead of two
        first = Table(start.rows, start.weights * (1 - progress))
        return end.target.given(*first.merged(Table(end.rows, end.weights * progress)))

    def blended(position: Floats, gradient: bool) -> Evaluation:
        pairs = zip(start(position, gradient), end(position, gradient), strict=True)
        return Evaluation(*(_blend(first, last, progress) for first, last in pairs))

    return blended


def _blend(first: Floats, last: Floats, share: float) -> Floats:
    return (1 - share) * first + share * last
