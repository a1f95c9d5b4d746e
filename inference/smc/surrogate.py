"""A polynomial that stands in for a log density which has become smooth, and costly.

After many rows a log posterior is a quadratic but for small higher terms, and the particles
already carry its values. A least-squares fit to those then costs the same for any number of rows.
It is used only if it meets them to `_TOLERANCE`, and only among them: the tails stay exact.
"""

import math

import numpy as np

from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.target import Density, Evaluation
from bayesbandit.models.arrays import Floats

_TOLERANCE = 0.01
"""In nats, as a root mean square. It moves no mean by more than that many sds."""
_INSIDE = 0.95
"""The share of the particles, from the centre outwards, among which the polynomial serves."""
_PARTICLES_A_TERM, _ROWS_A_TERM = 5, 8
"""With fewer particles a fit could hide its errors; with fewer rows it would save nothing."""
_MOST_DEGREE = 4


def cheapened(density: Density, population: Population, n_rows: int) -> Density:
    """`density`, at which `population` was evaluated, or a stand-in for it without gradients."""
    position, (dim, size) = population.position, population.position.shape
    most_terms = min(size / _PARTICLES_A_TERM, n_rows / _ROWS_A_TERM)
    degrees = [k for k in range(3, _MOST_DEGREE + 1) if math.comb(dim + k, k) <= most_terms]
    if not degrees or not np.isfinite(population.log_density).all():
        return density
    centre = position @ population.weights[:, None]
    covariance = (position - centre) * population.weights @ (position - centre).T
    values, vectors = np.linalg.eigh(covariance)
    whitening = (vectors / np.sqrt(values)).T

    white = whitening @ (position - centre)
    distances = np.square(white).sum(0)
    inside = distances < (limit := np.quantile(distances, _INSIDE))
    if not inside.any():
        return density
    terms, top = _monomials(subset(white, inside), degrees[-1]), population.log_density.max()
    heights = population.log_density[inside] - top
    coefficients = np.linalg.lstsq(terms @ terms.T, terms @ heights)[0]
    if not np.square(coefficients @ terms - heights).mean() < _TOLERANCE**2:
        return density

    def stand_in(position: Floats, gradient: bool) -> Evaluation:
        if gradient:
            return density(position, gradient)
        white = whitening @ (position - centre)
        log_density = top + coefficients @ _monomials(white, degrees[-1])
        outside = ~(np.square(white).sum(0) < limit)
        log_density[outside] = density(subset(position, outside), False).log_density
        return Evaluation(log_density, position[:0])

    return stand_in


def _monomials(white: Floats, degree: int) -> Floats:
    """[terms, particles]"""
    terms = latest = [(0, np.ones(white.shape[1]))]
    for _ in range(degree):
        latest = [(j, term * white[j]) for first, term in latest for j in range(first, len(white))]
        terms = terms + latest
    return np.array([term for _, term in terms])
