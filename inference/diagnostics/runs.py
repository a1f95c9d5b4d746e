"""Independent runs of SMC as chains, on which R-hat and effective sample size mean something."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.inference.smc.stream import Table
from bayesbandit.inference.smc.target import Target
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats

_FEWEST_TEMPERED = 1024
"""Particles for a prior that has factors, and so has to be reached by SMC."""


class Chain(NamedTuple):
    position: Floats
    """[dim, draws]"""
    particles: int
    """The size of the populations that it came from."""
    memory: float
    """The correlation that their moves left."""


def fresh_run(sampler: Sampler, table: Table, rng: np.random.Generator) -> Iterator[Population]:
    """Populations for the rows of `table`, from the prior of `sampler` and nothing else."""
    stream = sampler.start()
    if len(table.rows):
        # `generations` refreshes too, but after that alone sound runs disagree more often.
        stream = sampler.settle(sampler.absorb(stream, table, float(table.weights.sum())), rng)
    return sampler.generations(stream, rng)


def chain_of(generations: Iterator[Population], draws: int, rng: np.random.Generator) -> Chain:
    """Copies of a particle stay side by side: shuffled, they would pass for independent draws."""
    first = next(generations)
    populations = [first, *itertools.islice(generations, (draws - 1) // first.size)]
    chosen = resample(np.concatenate([each.weights for each in populations]), draws, rng)
    position = subset(np.hstack([each.position for each in populations]), chosen)
    return Chain(position, first.size, float(np.mean([each.memory for each in populations])))


def prior_draws(target: Target, count: int, rng: np.random.Generator) -> Floats:
    """[dim, count] positions from the prior, its factors included."""
    prior = Sampler(
        target, rng, max(count, _FEWEST_TEMPERED) if target.has_factors else count
    ).prior
    return subset(prior.position, rng.permutation(resample(prior.weights, count, rng)))
