"""Importance weights and resampling, shared by SMC and the particle filter."""

import numpy as np
from numpy.typing import NDArray

from bayesbandit.models.arrays import Floats


def normalise(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1, and the log of their former sum: zeros and -inf if all vanish."""
    peak = log_weights.max()
    if peak == -np.inf:
        return np.zeros_like(log_weights), -np.inf
    weights = np.exp(log_weights - peak)
    total = weights.sum()
    return weights / total, float(peak + np.log(total))


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size; the weights need not be normalised."""
    squares = weights @ weights
    return float(weights.sum() ** 2 / squares) if squares > 0 else 0.0


def resample(weights: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling: `count` indices in ascending order, never one of weight zero."""
    cumulative = np.cumsum(weights)
    points = (np.arange(1, count + 1) - rng.random()) / count * cumulative[-1]
    return np.searchsorted(cumulative, points)
