"""Indices from particles: a quick one to decide on, and a careful one with an error."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayesbandit.gittins.particles import stopping
from bayesbandit.gittins.particles.finite_arm import (
    Outcomes,
    Particles,
    discretise,
    find_outcomes,
    mean_and_sd,
)
from bayesbandit.gittins.particles.outcome_counts import recursion_cost, recursive_index
from bayesbandit.inference.progress import progress_bar

BATCH_SIZE = 4096
"""About how many particles `careful_index` wants in a batch."""
DEFAULT_ERROR = 0.04
"""In posterior sds."""
_FEWEST_BATCHES = 8
_MOST_BATCHES = {"simulated stopping": 256, "outcome counts": 1024}
_GREAT_EFFORT = 4
_COVERAGE = 0.999
_MOST_MISFIT = 0.05


class Estimate(NamedTuple):
    value: float
    error: float
    mean: float
    method: str


class _Batch(NamedTuple):
    mean: float
    sd: float
    value: float
    time: float = 1.0
    optimism: float = 0.0
    """What the stopping rule promised beyond what it then earned."""
    simulated: bool = False


def quick_index(
    particles: Particles,
    discount: float,
    rng: np.random.Generator,
    outcomes: Outcomes | None = None,
) -> tuple[float, Outcomes | None]:
    """In a millisecond or two, and about as exact as the mean of the particles is.

    Simulating rewards is the dearest step, so the `outcomes` returned by an earlier call for the
    same arm are used again for as long as they fit.
    """
    mean, sd = mean_and_sd(particles)
    if sd == 0 or discount == 0:
        return mean, outcomes
    horizon = _horizon(discount, 0.08)
    arm, misfit = discretise(particles, outcomes) if outcomes else (None, math.inf)
    if arm is None or misfit > _MOST_MISFIT:
        outcomes = find_outcomes(particles, max(2048, 8 * horizon), 40, rng)
        arm = discretise(particles, outcomes)[0]
    arm = arm.thinned(128, rng)
    if arm.chances.shape[1] == 1:
        index = 0.0
    elif recursion_cost(arm, horizon) < 2e6:
        index = recursive_index(arm, discount, horizon)[0]
    else:
        paths = stopping.simulate_paths(arm, arm, 384, stopping.checkpoints(horizon, 1.25), rng)
        index = stopping.fit_rule(paths, discount).retirement
    return mean + sd * index, outcomes


def careful_index(
    draw: Callable[[], Particles],
    discount: float,
    tolerance: float | None,
    rng: np.random.Generator,
) -> Estimate:
    """Pool independent batches of particles from `draw` until their spread allows `tolerance`."""
    batches: list[_Batch] = []
    effort = 1
    with progress_bar("narrowing the index", 1.0) as report:
        while True:
            batches += [_solve(draw(), discount, rng, effort) for _ in range(_FEWEST_BATCHES)]
            estimate, sd, floor = _pool(batches)
            # More batches cannot remove a bias, so they stop once it is most of the error.
            aim = DEFAULT_ERROR * sd if tolerance is None else tolerance
            wanted = max(aim, 1.5 * floor)
            spent = effort * len(batches) / _MOST_BATCHES[estimate.method]
            if estimate.error <= wanted or spent >= 1:
                return estimate
            if effort == 1 and estimate.method == "simulated stopping" and estimate.error > 2 * aim:
                # A rule that is fitted to more paths is less optimistic, which lowers the floor.
                batches, effort = [], _GREAT_EFFORT
            report(max(spent, ((wanted - floor) / (estimate.error - floor)) ** 2))


def _horizon(discount: float, remaining: float) -> int:
    return max(math.ceil(math.log(remaining) / math.log(discount)), 2)


def _solve(particles: Particles, discount: float, rng: np.random.Generator, effort: int) -> _Batch:
    mean, sd = mean_and_sd(particles)
    if sd == 0 or discount == 0:
        return _Batch(mean, sd, mean)
    horizon = _horizon(discount, 0.02)
    arm = discretise(particles, find_outcomes(particles, max(16384, 40 * horizon), 96, rng))[0]
    if arm.chances.shape[1] == 1:
        return _Batch(mean, sd, mean)
    if recursion_cost(thin := arm.thinned(1024, rng), horizon) < 3e8:
        index, time = recursive_index(thin, discount, horizon)
        return _Batch(mean, sd, mean + sd * index, time)
    tracked, times = arm.thinned(256, rng), stopping.checkpoints(horizon, 1.08)
    fitted = stopping.simulate_paths(tracked, tracked, 2048 * effort, times, rng)
    rule = stopping.fit_rule(fitted, discount)
    paths = stopping.simulate_paths(arm, tracked, 3072 * effort, times, rng)
    index, time = stopping.score_rule(rule, paths, discount)
    return _Batch(mean, sd, mean + sd * index, time, sd * (rule.retirement - index), True)


def _pool(batches: list[_Batch]) -> tuple[Estimate, float, float]:
    """The estimate, the posterior sd, and the part of the error that is allowed for biases."""
    means, sds, indices, times, optimism, simulated = np.array(batches).T
    # An index is a ratio of reward to time: numerators and denominators are pooled apart.
    shares = times / times.sum()
    value, mean, count = shares @ indices, means.mean(), len(batches)
    standard_error = np.linalg.norm(shares * (indices - value)) * math.sqrt(count / (count - 1))
    sd = math.sqrt(np.mean(sds**2) + means.var())
    # The horizon, the cells and the checkpoints each cost a share of what learning is worth.
    floor = (0.006 if simulated.any() else 0.002) * (sd + abs(value - mean))
    floor += max(shares @ optimism, 0.0)
    error = stdtrit(count - 1, (1 + _COVERAGE) / 2) * standard_error + floor
    method = "simulated stopping" if simulated.any() else "outcome counts"
    return Estimate(float(max(value, mean)), float(error), float(mean), method), sd, float(floor)
