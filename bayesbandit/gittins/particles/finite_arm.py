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
from scipy.special import logsumexp, ndtri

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


class Outcomes(NamedTuple):
    """A quadrature: the chance of an outcome is the likelihood of its reward times its width."""

    rewards: Floats
    log_widths: Floats
    """All 0 where the rewards are their own outcomes."""


@dataclass(frozen=True)
class FiniteArm:
    """Particles by ascending value. Values are standardised: mean 0 and sd 1."""

    weights: Floats
    values: Floats
    chances: Floats
    """[particles, outcomes]."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Stratified particles, ascending, and their importance weights."""
        return _stratified(self.weights, self.values, count, rng)

    def thinned(self, count: int, rng: np.random.Generator) -> Self:
        """At most `count` particles, with the same mean."""
        if len(self.weights) <= count:
            return self
        chosen, weights = _merged(*self.draw(count, rng))
        values = self.values[chosen]
        return type(self)(weights, values - weights @ values, self.chances[chosen])


def mean_and_sd(particles: Particles) -> tuple[float, float]:
    return _moments(particles.weights, particles.values)


def _moments(weights: Floats, values: Floats) -> tuple[float, float]:
    alive = weights > 0
    weights, values = weights[alive] / weights.sum(), values[alive]
    mean = values[0] + weights @ (values - values[0])
    return float(mean), float(np.sqrt(weights @ (values - mean) ** 2))


def representatives(
    weights: Floats, values: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """At most `count` of the particles, and weights that keep the upper tail of them all."""
    order, weights, values = _ranked(weights, values)
    chosen, weights = _merged(*_stratified(weights, values, count, rng))
    return order[chosen], weights


def find_outcomes(
    particles: Particles, draws: int, cells: int, rng: np.random.Generator
) -> Outcomes:
    """Up to about `cells`, from `draws` simulated rewards. The values must not all be equal."""
    order, weights, values = _ranked(particles.weights, particles.values)
    proposal = weights * _emphasis(values)
    simulated = particles.simulate(order[resample(proposal, draws, rng)])
    rewards, counts = np.unique(simulated, return_counts=True)
    is_discrete = len(rewards) <= cells and ((counts > 1) | (rewards % 1 == 0)).all()
    if is_discrete and logsumexp(particles.log_likelihood(rewards)[order], axis=1).max() < 1e-6:
        return Outcomes(rewards, np.zeros(len(rewards)))
    masses = np.add.reduceat(counts, _cell_starts(counts, cells))
    medians = rewards[np.searchsorted(np.cumsum(counts), np.cumsum(masses) - masses / 2)]
    predictive = logsumexp(particles.log_likelihood(medians)[order].T + np.log(proposal), axis=1)
    log_widths = np.log(masses / draws * proposal.sum()) - predictive
    return Outcomes(medians[np.isfinite(log_widths)], log_widths[np.isfinite(log_widths)])


@np.errstate(invalid="ignore", over="ignore")
def discretise(particles: Particles, outcomes: Outcomes) -> tuple[FiniteArm, float]:
    """The arm, and the misfit: how far from 1 a particle's chances summed, on average."""
    order, weights, values = _ranked(particles.weights, particles.values)
    logs = particles.log_likelihood(outcomes.rewards)[order] + outcomes.log_widths
    peaks = logs.max(axis=1)
    chances = np.nan_to_num(np.exp(logs - peaks[:, None]))
    totals = chances.sum(axis=1) * np.exp(peaks)
    misfit = float(weights @ np.minimum(np.abs(totals - 1), 1))
    if not outcomes.log_widths.any():
        chances *= np.exp(peaks)[:, None]
        if misfit > 1e-6:  # whatever was not seen is one more outcome
            chances = np.column_stack([chances, (1 - totals).clip(0)])
    if (lost := np.flatnonzero(~chances.any(axis=1))).size:
        # A support narrower than a cell holds no median.
        distances = np.abs(particles.simulate(order[lost])[:, None] - outcomes.rewards)
        chances[lost, distances.argmin(axis=1)] = 1.0
    return FiniteArm(weights, values, chances / chances.sum(axis=1, keepdims=True)), misfit


def _ranked(weights: Floats, values: Floats) -> tuple[Ints, Floats, Floats]:
    """The particles that have weight, by ascending value; their weights and standardised values."""
    (mean, sd), weights = _moments(weights, values), weights / weights.sum()
    alive = np.flatnonzero(weights > 0)
    order = alive[np.argsort(values[alive])]
    return order, weights[order], (values[order] - mean) / (sd or 1.0)


def _stratified(
    weights: Floats, values: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    emphasis = _emphasis(values)
    chosen = resample(weights * emphasis, count, rng)
    weights = 1 / emphasis[chosen]
    return chosen, weights / weights.sum()


def _merged(chosen: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Each of the ascending particles once, with the weight of all its copies."""
    chosen, starts = np.unique(chosen, return_index=True)
    return chosen, np.add.reduceat(weights, starts)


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
