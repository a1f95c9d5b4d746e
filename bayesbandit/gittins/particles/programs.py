"""Indices of Pyro programs, from the particles of their posteriors."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesbandit.gittins.particles.finite_arm import (
    Outcomes,
    Particles,
    mean_and_sd,
    representatives,
)
from bayesbandit.gittins.particles.quadrature import draw_by_quadrature
from bayesbandit.gittins.particles.search import BATCH_SIZE, Estimate, careful_index, quick_index
from bayesbandit.inference.particles.values import finite, values_at
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.programs.rewards import draw_rewards
from bayesbandit.inference.smc.population import subset
from bayesbandit.models.arrays import Floats, Ints

VERSION, INDEX, MEAN, SD, TRIES, BONUS = range(6)
_LITTLE_SHIFT, _LITTLE_GROWTH = 0.25, 0.06  # of the mean, in sds; of the sd and of the tries


def program_index(
    posterior: Any,
    rows: int,
    discount: float,
    tolerance: float | None,
    seed: int,
    future: Mapping[str, float],
) -> Estimate:
    """Of the only arm of a `ProgramPosterior`, after `rows`; those to come have `future`."""
    rng, program = np.random.default_rng([seed, 1]), posterior.program
    generations = posterior.generations(0, rng)
    # Most of a batch's noise is in its few highest particles. After few rows, new ones cost far
    # less than solving does, so a batch stands for many more.
    drawn = BATCH_SIZE * (1 if program.costly else min(max(800 // (rows + 1), 1), 8))

    def draw() -> Particles:
        parts = [next(generations)]
        parts += [next(generations) for _ in range(drawn // parts[0].size - 1)]
        position = np.hstack([part.position for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        values = finite(values_at(program, position, None), weights)[0]
        kept, weights = representatives(weights, values, BATCH_SIZE // 2, rng)
        return _particles(program, subset(position, kept), weights, values[kept], future, rng)

    return careful_index(draw, discount, tolerance, rng)


def program_scores(posterior: Any, tries: Floats, discount: float, cache: dict[str, Any]) -> Floats:
    """The index of each arm of a `ProgramPosterior`, computed for those that changed.

    While an arm's posterior stays much the same, its index follows its mean at the same number of
    sds: the Monte Carlo error of a new search would be larger than the change.
    """
    key = f"gittins {discount}"
    if key not in cache:
        cache[key] = np.full((posterior.n_arms, 6), np.nan)
    for arm, known in enumerate(cache[key]):
        position, weights, values, version = posterior.particles(arm)
        if version == known[VERSION]:
            continue
        rng = np.random.default_rng([arm, version])
        particles = _particles(posterior.program, position, weights, values, {}, rng)
        mean, sd = mean_and_sd(particles)
        if not (
            abs(mean - known[MEAN]) < _LITTLE_SHIFT * sd
            and abs(sd - known[SD]) < _LITTLE_GROWTH * sd
            and abs(tries[arm] - known[TRIES]) < _LITTLE_GROWTH * tries[arm]
        ):
            earlier = cache.get(own_key := f"{key} outcomes {arm}")
            index, outcomes = quick_index(
                particles, discount, rng, None if earlier is None else Outcomes(*earlier)
            )
            if outcomes:
                cache[own_key] = np.array(outcomes)
            known[MEAN:] = mean, sd, tries[arm], (index - mean) / (sd or 1.0)
        known[:MEAN] = version, mean + sd * known[BONUS]
    return cache[key][:, INDEX].copy()


def _particles(
    program: RewardProgram,
    position: Floats,
    weights: Floats,
    values: Floats,
    future: Mapping[str, float],
    rng: np.random.Generator,
) -> Particles:
    def log_likelihood(rewards: Floats, at: Floats = position) -> Floats:
        lines = program.arguments.lines(np.zeros(len(rewards), int), {**future, "reward": rewards})
        return np.fmax(program.log_likelihood(at, lines), -np.inf).T  # NaN becomes -inf

    def of_some(chosen: Ints, rewards: Floats) -> Floats:
        return log_likelihood(rewards, subset(position, chosen))

    def simulate(chosen: Ints) -> Floats:
        if not future:
            with contextlib.suppress(ValueError):  # its sites cannot be simulated
                return draw_rewards(program, subset(position, chosen), [0], rng)[:, 0]
        return draw_by_quadrature(of_some, values, chosen, rng)

    return Particles(weights, values, log_likelihood, simulate)
