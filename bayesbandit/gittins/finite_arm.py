"""Any arm, as finitely many particles that each give finitely many outcomes.

Rewards that take few values are their own outcomes. Other rewards are cut into cells at quantiles
of the predictive distribution, finer in its tails, and a particle's chance of a cell is the
cell's mass times the likelihood ratio at its median. Values come from the particles, not from the
cells, so a coarse cell can slow learning but cannot lose a rare payout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats, Ints


class Particles(NamedTuple):
    """A posterior of one arm."""

    weights: Floats
    values: Floats
    log_likelihood: Callable[[Floats], Floats]
    """Of some rewards, [particles, rewards]."""
    simulate: Callable[[Ints], Floats]
    """A reward from each of the given particles."""


@dataclass(frozen=True)
class FiniteArm:
    """Particles by ascending value. Values are standardised: mean 0 and sd 1."""

    weights: Floats
    values: Floats
    chances: Floats
    """[particles, outcomes]."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Stratified particles, ascending, and their importance weights."""
        emphasis = _emphasis(self.values)
        chosen = resample(self.weights * emphasis, count, rng)
        weights = 1 / emphasis[chosen]
        return chosen, weights / weights.sum()

    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        """At most `count` particles, with the same mean."""
        if len(self.weights) <= count:
            return self
        chosen, weights = self.draw(count, rng)
        chosen, starts = np.unique(chosen, return_index=True)
        weights, values = np.add.reduceat(weights, starts), self.values[chosen]
        return type(self)(weights, values - weights @ values, self.chances[chosen])


def mean_and_sd(particles: Particles) -> tuple[float, float]:
    alive = particles.weights > 0
    weights, values = particles.weights[alive] / particles.weights.sum(), particles.values[alive]
    mean = values[0] + weights @ (values - values[0])
    return float(mean), float(np.sqrt(weights @ (values - mean) ** 2))


def discretise(particles: Particles, draws: int, cells: int, rng: np.random.Generator) -> FiniteArm:
    """Find the outcomes from `draws` simulated rewards. The values must not all be equal."""
    mean, sd = mean_and_sd(particles)
    alive = np.flatnonzero(particles.weights > 0)
    order = alive[np.argsort(particles.values[alive])]
    weights = particles.weights[order] / particles.weights.sum()
    values = (particles.values[order] - mean) / sd
    proposal = weights * _emphasis(values)
    simulated = particles.simulate(order[resample(proposal, draws, rng)])
    rewards, counts = np.unique(simulated, return_counts=True)

    if len(rewards) <= cells and ((counts > 1) | (rewards % 1 == 0)).all():
        chances = np.exp(particles.log_likelihood(rewards)[order])
        unseen = 1 - chances.sum(axis=1)
        if unseen.min() > -1e-6:
            if weights @ unseen > 1e-6:
                chances = np.column_stack([chances, unseen.clip(0)])
            return FiniteArm(weights, values, chances / chances.sum(axis=1, keepdims=True))

    starts = _cell_starts(counts, cells)
    masses = np.add.reduceat(counts, starts)
    medians = rewards[np.searchsorted(np.cumsum(counts), np.cumsum(masses) - masses / 2)]
    chances = _cell_chances(particles.log_likelihood(medians)[order], proposal, masses)
    if (lost := np.flatnonzero(~(chances.sum(axis=1) > 0))).size:
        # A support narrower than a cell holds no median.
        landed = np.searchsorted(rewards[starts[1:]], particles.simulate(order[lost]), "right")
        chances[lost] = np.eye(len(starts))[landed]
    return FiniteArm(weights, values, chances)


def _emphasis(values: Floats) -> Floats:
    """The index hangs on the particles with high values, so these are visited more often."""
    return 1 + 3 * values.clip(0) ** 2


def _cell_starts(counts: Ints, cells: int) -> Ints:
    """Cells of equal width on the probit scale; a frequent reward has a cell to itself."""
    total = counts.sum()
    probits = ndtri((np.cumsum(counts) - counts / 2) / total)
    cell = np.floor(probits * cells / (-2 * ndtri(0.5 / total)))
    frequent = counts > total / cells
    return np.flatnonzero(np.r_[True, (np.diff(cell) > 0) | frequent[1:] | frequent[:-1]])


@np.errstate(invalid="ignore", divide="ignore")
def _cell_chances(log_likelihood: Floats, proposal: Floats, masses: Ints) -> Floats:
    """NaN for a particle that rules out every median."""
    ratios = log_likelihood - log_likelihood.max(axis=0)
    ratios += np.log(masses / (proposal @ np.exp(ratios)))
    ratios[np.isnan(ratios)] = -np.inf
    chances = np.exp(ratios - ratios.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)
