"""Any arm, as finitely many particles that each give finitely many outcomes.

Rewards that take few values are their own outcomes. Other rewards are cut into cells at quantiles
of the predictive distribution, finer in its tails, and a particle's chance of a cell is the
cell's mass times the likelihood ratio at its median. Values come from the particles, not from the
cells, so a coarse cell can slow learning but cannot lose a rare payout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats, Ints

LogLikelihood = Callable[[Ints, Floats], Floats]
"""Of some particles and some rewards, [particles, rewards]."""

_FARTHEST = 100.0  # sds; a bounded emphasis keeps the emphasised posterior proper
_SOURCES = 512  # particles that rewards are simulated from


class Guess(NamedTuple):
    """That the index is `bonus` sds above the mean. It says how often to visit each value.

    An index hangs on the few values above it. Values far below the mean count too: they often come
    with much noise, and may pass for high ones.
    """

    bonus: float = 1.0
    lift: float = 4.0
    """The emphasis at `bonus`, against 1 at the mean."""

    def emphasis(self, values: Floats) -> Floats:
        values = values.clip(-_FARTHEST, _FARTHEST)
        tails = (values - self.bonus).clip(0) + 4 * (-1 - values).clip(0)
        return self.lift ** (values / self.bonus).clip(0, 1) * (1 + tails)

    def draw(
        self, weights: Floats, values: Floats, count: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Stratified draws, ascending, and their importance weights."""
        emphasis = self.emphasis(values)
        chosen = resample(weights * emphasis, count, rng)
        weights = 1 / emphasis[chosen]
        return chosen, weights / weights.sum()


class Outcomes(NamedTuple):
    """A quadrature: the chance of an outcome is the likelihood of its reward times its width."""

    rewards: Floats
    log_widths: Floats
    """All 0 where the rewards are their own outcomes."""


class FiniteArm(NamedTuple):
    """Particles by ascending value, in sds from their mean."""

    weights: Floats
    values: Floats
    chances: Floats
    """[particles, outcomes]."""
    misfit: float = 0.0
    """How far from 1 a particle's chances summed at first, on average."""


class Particles:
    """A posterior of one arm. `simulate` draws a reward from each of the given particles."""

    def __init__(
        self,
        weights: Floats,
        values: Floats,
        log_likelihood: LogLikelihood,
        simulate: Callable[[Ints], Floats],
    ) -> None:
        self._log_likelihood, self._simulate = log_likelihood, simulate
        self.mean, self.sd = mean_and_sd(weights, values)
        alive = np.flatnonzero(weights > 0)
        self._order = alive[np.argsort(values[alive])]
        self._weights = weights[self._order] / weights.sum()
        self._values = (values[self._order] - self.mean) / (self.sd or 1.0)

    def guess(self, bonus: float, discount: float) -> Guess:
        """With the lift that gives the values above `bonus` about as many visits as the rest."""
        bonus = max(bonus, 1e-9)
        over_mean, over_index = (self._weights @ (self._values - x).clip(0) for x in (0, bonus))
        # The excess over a true index is at least this, even if no particle shows it.
        return Guess(bonus, max(over_mean / max(over_index, bonus * (1 - discount)), 1.0))

    def emphasis(self, guess: Guess) -> Callable[[Floats], Floats]:
        """That of `guess`, for values in the rewards' units."""
        return lambda values: guess.emphasis((values - self.mean) / (self.sd or 1.0))

    def outcomes(self, guess: Guess, draws: int, cells: int, rng: np.random.Generator) -> Outcomes:
        """Up to about `cells`, from `draws` simulated rewards."""
        sources = self._order[guess.draw(self._weights, self._values, _SOURCES, rng)[0]]
        rewards, counts = np.unique(self._simulate(np.resize(sources, draws)), return_counts=True)
        sources, copies = np.unique(sources, return_counts=True)
        is_discrete = len(rewards) <= cells and ((counts > 1) | (rewards % 1 == 0)).all()
        if is_discrete and logsumexp(self._log_likelihood(sources, rewards), axis=1).max() < 1e-6:
            return Outcomes(rewards, np.zeros(len(rewards)))
        masses = np.add.reduceat(counts, _cell_starts(counts, cells))
        medians = rewards[np.searchsorted(np.cumsum(counts), np.cumsum(masses) - masses / 2)]
        logs = self._log_likelihood(sources, medians).T + np.log(copies / _SOURCES)
        log_widths = np.log(masses / draws) - logsumexp(logs, axis=1)
        return Outcomes(medians[np.isfinite(log_widths)], log_widths[np.isfinite(log_widths)])

    def arm(
        self, guess: Guess, count: int, outcomes: Outcomes, rng: np.random.Generator
    ) -> FiniteArm:
        """Of at most `count` particles, which keep the mean and the tails of them all."""
        drawn, weights = guess.draw(self._weights, self._values, count, rng)
        kept, starts = np.unique(drawn, return_index=True)
        weights, values = np.add.reduceat(weights, starts), self._values[kept]
        chances, misses = self._chances(self._order[kept], outcomes)
        return FiniteArm(weights, values - weights @ values, chances, float(weights @ misses))

    @np.errstate(invalid="ignore", over="ignore")
    def _chances(self, chosen: Ints, outcomes: Outcomes) -> tuple[Floats, Floats]:
        """[particles, outcomes], and how far from 1 each particle's summed at first."""
        logs = self._log_likelihood(chosen, outcomes.rewards) + outcomes.log_widths
        peaks = logs.max(axis=1, initial=-1e300)
        chances = np.fmax(np.exp(logs - peaks[:, None]), 0.0)  # NaN becomes 0
        totals = chances.sum(axis=1) * np.exp(peaks)
        misses = np.minimum(np.abs(totals - 1), 1)
        if not outcomes.log_widths.any():
            chances *= np.exp(peaks)[:, None]
            if misses.mean() > 1e-6:  # whatever was not seen is one more outcome
                chances = np.column_stack([chances, (1 - totals).clip(0)])
        if (lost := np.flatnonzero(~chances.any(axis=1))).size:
            # A support narrower than a cell holds no median.
            distances = np.abs(self._simulate(chosen[lost])[:, None] - outcomes.rewards)
            chances[lost, distances.argmin(axis=1)] = 1.0
        return np.ascontiguousarray(chances / chances.sum(axis=1, keepdims=True)), misses


def mean_and_sd(weights: Floats, values: Floats) -> tuple[float, float]:
    """The sd of equal values is exactly 0."""
    alive = weights > 0
    weights, values = weights[alive] / weights.sum(), values[alive]
    mean = values[0] + weights @ (values - values[0])
    return float(mean), float(np.sqrt(weights @ (values - mean) ** 2))


def _cell_starts(counts: Ints, cells: int) -> Ints:
    """Cells of equal width on the probit scale; a frequent reward has a cell to itself."""
    total = counts.sum()
    probits = ndtri((np.cumsum(counts) - counts / 2) / total)
    cell = np.floor(probits * cells / (-2 * ndtri(0.5 / total)))
    frequent = counts > total / cells
    return np.flatnonzero(np.r_[True, (np.diff(cell) > 0) | frequent[1:] | frequent[:-1]])
