"""Weighted particles for a density."""

import math
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.smc.target import Target
from bayesbandit.inference.tape.machine import LANES
from bayesbandit.inference.weights import normalise
from bayesbandit.models.arrays import Floats

LOW_DIMENSION = 8
"""Up to here a fitted mixture is a good proposal; beyond it, moves need gradients."""
_FEW, _MANY = 256, 1024


class Population(NamedTuple):
    position: Floats
    log_weights: Floats
    """Normalised."""
    log_density: Floats
    log_normaliser: float
    """An estimate of the log of the density's integral."""
    step: float = 1.0
    """The step size that Hamiltonian moves last settled on."""
    chart_step: float = 1.0
    """The same in the target's chart."""
    memory: float = 0.0
    """How much the last moves left of the particles' earlier places: 0 is nothing, 1 is all."""

    @property
    def size(self) -> int:
        return len(self.log_weights)

    @property
    def weights(self) -> Floats:
        return np.exp(self.log_weights)

    def reweighted(self, log_density: Floats) -> "Population":
        """The same particles for another density, which is `log_density` at them."""
        alive = self.log_weights > -np.inf
        log_weights = np.where(alive, self.log_weights + (log_density - self.log_density), -np.inf)
        _, log_mean = normalise(log_weights)
        return self._replace(
            log_weights=log_weights - log_mean if log_mean > -np.inf else log_weights,
            log_density=log_density,
            log_normaliser=self.log_normaliser + log_mean,
        )


def drawn(position: Floats, log_density: Floats) -> Population:
    """Independent draws from a normalised density."""
    alive = log_density > -np.inf
    log_weights = np.where(alive, -np.log(max(alive.sum(), 1)), -np.inf)
    return Population(position, log_weights, log_density, 0.0)


def default_size(target: Target) -> int:
    """Enough for a decision. Reads draw further generations, and so do not rest on this."""
    if target.costly:
        return _FEW
    if target.dim <= LOW_DIMENSION or not target.has_gradient:
        return _MANY
    # Moves can fit a full covariance to four particles a coordinate. That does not pay in very
    # many dimensions, nor where many have a scale of their own, so that no Gaussian fits.
    if target.dim > _FEW or (target.chart and target.chart.n_scales > _FEW // 4):
        return _FEW
    return max(_FEW, LANES * math.ceil(4 * target.dim / LANES))


def subset(position: Floats, which: np.ndarray) -> Floats:
    """Some particles, contiguous as kernels want them."""
    return position.take(np.flatnonzero(which) if which.dtype == bool else which, axis=1)


def moments(position: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and the sd of each line, [lines, 1]."""
    mean = position @ weights[:, None]
    return mean, np.sqrt(np.square(position - mean) @ weights[:, None])
