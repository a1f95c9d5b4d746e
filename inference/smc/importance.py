"""Independent particles for a few evaluations each, where a proposal is verified to be close.

The new weights cannot show mass that a proposal misses, so the old particles must agree with it
too. Its heavy tails put particles, of small weight, where rare draws decide a bandit.
"""

import math

import numpy as np

from bayesbandit.inference.smc.funnel import fit_funnel
from bayesbandit.inference.smc.mixture import Mixture, fit_mixture
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn
from bayesbandit.inference.smc.target import Density, Target
from bayesbandit.inference.weights import effective_size
from bayesbandit.models.arrays import Floats

_EVEN = 0.5
"""The effective share of the new particles that is enough."""
_PROMISING, _TRIES = 0.05, 3
"""The share at which they can guide another try."""
_MOST_EXCESS = 2.5
"""The old particles' mean of density over proposal: 1 / `_EVEN`, and a margin for its noise."""


def from_mixture(
    population: Population, density: Density, rng: np.random.Generator, size: int | None = None
) -> Population | None:
    """New particles for the same density, from a mixture fitted to the old, and as many."""
    mixture = fit_mixture(population) if len(population.position) <= LOW_DIMENSION else None
    if mixture is None:
        return None
    position = mixture.draw(size or population.size, rng)
    fresh = _weighed(position, mixture.log_density(position), density)
    return _verified(fresh, population, mixture.log_density(population.position))


def from_funnel(
    target: Target, guide: Population, old: Population, density: Density, rng: np.random.Generator
) -> Population | None:
    """Scales like those of `guide`, and the rest from the Gaussian that `density` has given them.

    `old` are particles for `density`; their weights may be too uneven to serve as the guide.
    """
    funnel = None if target.discrete.any() else fit_funnel(target, guide, density)
    if funnel is None:
        return None

    def log_proposal(mixture: Mixture, coordinates: Floats) -> Floats:
        log_normal = -0.5 * (np.square(coordinates[funnel.rest]) + math.log(2 * math.pi)).sum(0)
        return mixture.log_density(coordinates[funnel.scales]) + log_normal

    scales = guide._replace(position=guide.position[funnel.scales])
    for tried in range(_TRIES):
        mixture = fit_mixture(scales, splits=tried)  # splits need the scales' own density
        if mixture is None:
            break
        coordinates = rng.standard_normal(old.position.shape)
        coordinates[funnel.scales] = mixture.draw(old.size, rng)
        position, log_jacobian = funnel.leave(coordinates)
        fresh = _weighed(position, log_proposal(mixture, coordinates) - log_jacobian, density)
        share = effective_size(fresh.weights) / fresh.size
        if share >= _EVEN:
            coordinates, log_jacobian = funnel.enter(old.position)
            return _verified(fresh, old, log_proposal(mixture, coordinates) - log_jacobian)
        if not share > _PROMISING:
            break
        chosen = position[funnel.scales]
        log_marginal = fresh.log_weights + mixture.log_density(chosen)
        scales = Population(chosen, fresh.log_weights, log_marginal, -math.log(fresh.size))
    return None


def _weighed(position: Floats, log_proposal: Floats, density: Density) -> Population:
    return drawn(position, log_proposal).reweighted(density(position, False).log_density)


def _verified(fresh: Population, old: Population, log_proposal: Floats) -> Population | None:
    """`fresh`, if it is even, and the proposal is dense enough at the `old` particles."""
    log_excess = old.log_density - fresh.log_normaliser - log_proposal
    is_covered = np.nansum(np.exp(old.log_weights + log_excess)) < _MOST_EXCESS
    if is_covered and effective_size(fresh.weights) >= _EVEN * fresh.size:
        return fresh._replace(step=old.step, chart_step=old.chart_step)
    return None
