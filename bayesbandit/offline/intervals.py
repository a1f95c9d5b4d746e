"""An interval for a mean that a few large terms decide, as with revenue or importance weights.

The normal interval fails there, because a sample that lacks the large terms also looks precise.
Gaffke's (2005) bound adds one row at the extreme and takes a quantile of the Bayesian bootstrap of
the mean; for clicks that is Clopper and Pearson's interval. Here the quantile is that of a gamma
distribution with the bootstrap's first three moments, which costs one pass and no randomness.
(It is `scipy.stats.pearson3`, whose import alone takes longer than a million rows.)
"""

import numpy as np
from scipy.special import gammainccinv, gammaincinv, ndtri

from bayesbandit.models.arrays import Floats

_SYMMETRIC = 1e-4
"""A skewness below which the gamma quantile loses its digits, and the normal one serves."""


def mean_interval(terms: Floats, least: float, most: float, level: float) -> tuple[float, float]:
    """`least` and `most` are terms that might have come up, if those that did are less extreme."""
    tail = (1 - level) / 2
    return -_upper_bound(-terms, -least, tail), _upper_bound(terms, most, tail)


def _upper_bound(terms: Floats, most: float, tail: float) -> float:
    terms = np.append(terms, max(most, terms.max()))
    count, mean = len(terms), float(terms.mean())
    if not (reach := np.ptp(terms)):
        return mean
    deviations = (terms - mean) / reach
    squares = deviations * deviations
    variance = squares.mean() / (count + 1)
    skew = 2 * (squares @ deviations) / (count * (count + 1) * (count + 2)) / variance**1.5
    if abs(skew) < _SYMMETRIC:
        return float(mean - reach * np.sqrt(variance) * ndtri(tail))
    shape, inverse = 4 / skew**2, gammainccinv if skew > 0 else gammaincinv
    return float(mean + reach * np.sqrt(variance) * (inverse(shape, tail) - shape) * skew / 2)
