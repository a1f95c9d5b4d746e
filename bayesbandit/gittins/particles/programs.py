"""Indices of Pyro programs, from the particles of their posteriors."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesbandit.gittins.particles.finite_arm import Outcomes, Particles, mean_and_sd
from bayesbandit.gittins.particles.quadrature import draw_by_quadrature
from bayesbandit.gittins.particles.search import Emphasis, Estimate, careful_index, quick_index
from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.particles.values import finite, values_at
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.programs.rewards import draw_rewards
from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.target import Evaluation
from bayesbandit.inference.smc.tempering import renew, temper
from bayesbandit.models.arrays import Floats, Ints

VERSION, INDEX, MEAN, SD, TRIES, BONUS = range(6)
_LITTLE_SHIFT, _LITTLE_GROWTH = 0.25, 0.06  # of the mean, in sds; of the sd and of the tries
_FEW_ROWS = 200


def program_index(
    posterior: ProgramPosterior,
    rows: int,
    discount: float,
    tolerance: float | None,
    seed: int,
    future: Mapping[str, float],
) -> Estimate:
    """Of the posterior's only arm, after `rows`; those to come have the columns `future`."""
    rng, program = np.random.default_rng([seed, 1]), posterior.program
    # After few rows, new particles cost less than solving for them does.
    generations = 4 if rows <= _FEW_ROWS else 2
    start = _joined(list(itertools.islice(posterior.generations(0, rng), generations)))
    plain = posterior.density(0)

    def batches(emphasis: Emphasis) -> Iterator[Particles]:
        def emphasis_at(position: Floats) -> Floats:
            return emphasis(np.nan_to_num(values_at(program, position, None)[0]))

        def density(position: Floats, gradient: bool) -> Evaluation:
            # The gradient leaves the emphasis out. That may slow a move, but its test stays exact.
            log_density, slope = plain(position, gradient)
            return Evaluation(log_density + np.log(emphasis_at(position)), slope)

        at_end = density(start.position, False).log_density
        population = temper(program, start, plain, density, at_end, rng)[0]
        while True:
            position = population.position
            weights = population.weights / emphasis_at(position)
            values = finite(values_at(program, position, None), weights)[0]
            yield _particles(program, position, weights, values, future, rng)
            population = renew(program, population, density, rng)

    with np.errstate(all="ignore"):
        return careful_index(batches, discount, tolerance, rng)


def _joined(parts: list[Population]) -> Population:
    return parts[-1]._replace(
        position=np.hstack([part.position for part in parts]),
        log_weights=np.concatenate([part.log_weights for part in parts]) - np.log(len(parts)),
        log_density=np.concatenate([part.log_density for part in parts]),
    )


def program_scores(
    posterior: ProgramPosterior,
    tries: Floats,
    discount: float,
    future: Mapping[str, float],
    cache: dict[str, Any],
) -> Floats:
    """The index of each arm, computed for those that changed.

    While an arm's posterior stays much the same, its index follows its mean at the same number of
    sds: the Monte Carlo error of a new search would be larger than the change.
    """
    key = f"gittins {discount} {future}" if future else f"gittins {discount}"
    if key not in cache:
        cache[key] = np.full((posterior.n_arms, 6), np.nan)
    for arm, known in enumerate(cache[key]):
        position, weights, values, version = posterior.particles(arm)
        if version == known[VERSION]:
            continue
        mean, sd = mean_and_sd(weights, values)
        if not (
            abs(mean - known[MEAN]) < _LITTLE_SHIFT * sd
            and abs(sd - known[SD]) < _LITTLE_GROWTH * sd
            and abs(tries[arm] - known[TRIES]) < _LITTLE_GROWTH * tries[arm]
        ):
            rng = np.random.default_rng([arm, version])
            particles = _particles(posterior.program, position, weights, values, future, rng)
            earlier = cache.get(own_key := f"{key} outcomes {arm}")
            bonus, outcomes = quick_index(
                particles,
                discount,
                rng,
                np.nan_to_num(known[BONUS], nan=1.0),
                None if earlier is None else Outcomes(*earlier),
            )
            if outcomes:
                cache[own_key] = np.array(outcomes)
            known[MEAN:] = mean, sd, tries[arm], bonus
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
    def log_likelihood(chosen: Ints, rewards: Floats) -> Floats:
        lines = program.arguments.lines(np.zeros(len(rewards), int), {**future, "reward": rewards})
        logs = program.log_likelihood(subset(position, chosen), lines)
        return np.fmax(logs, -np.inf).T  # NaN becomes -inf

    def simulate(chosen: Ints) -> Floats:
        if not future:
            with contextlib.suppress(ValueError):  # its sites cannot be simulated
                return draw_rewards(program, subset(position, chosen), [0], rng)[:, 0]
        return draw_by_quadrature(log_likelihood, values, chosen, rng)

    return Particles(weights, values, log_likelihood, simulate)
