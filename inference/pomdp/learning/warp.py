"""A target in coordinates in which all its modes lie on top of each other, round and of unit size.

A position is x = mean[k] + factor[k] z, for a component k of a mixture. With k drawn by how much
each component accounts for x, any density of x has an exact counterpart in (z, k) (Wang, Jones and
Meng 2022). Gradient moves on z then suit every mode at once, and a new k at the same z is a jump
between modes. Like any finite variable, k is a bin of one further, standard normal coordinate.
"""

import numpy as np
from scipy import linalg, special

from bayesbandit.inference.smc.mixture import Mixture
from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.target import Evaluation, Target, evaluation
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats, Ints

_EVEN = 0.2
"""The part of the jumps that try all modes alike."""


def log_normal(white: Floats) -> Floats:
    """The standard normal's log density at each column."""
    return -(np.square(white).sum(axis=0) + len(white) * np.log(2 * np.pi)) / 2


class Warp(Target):
    """`plain`, with `prior` as the particles of its prior. Here that prior is normalised."""

    def __init__(self, plain: Target, prior: Population, mixture: Mixture) -> None:
        self.plain, self.estimate, self._prior = plain, mixture, prior
        # The shares are only estimates, so jumps must try every mode now and then.
        shares = (1 - _EVEN) * mixture.shares + _EVEN / len(mixture.shares)
        self.mixture = mixture._replace(shares=shares)
        self.width, self.has_jumps = plain.width, len(mixture.shares) > 1
        self.discrete = np.arange(plain.dim + self.has_jumps) == plain.dim
        self._unit = Mixture(np.ones(1), np.zeros((1, plain.dim)), np.eye(plain.dim)[None])
        self._log_volumes = np.log(mixture.factors.diagonal(0, 1, 2)).sum(axis=1)
        self._firsts = np.cumsum(shares) - shares

    @property
    def has_gradient(self) -> bool:
        return True

    def modes(self, position: Floats) -> Ints:
        """Each particle's component."""
        return self._firsts[1:].searchsorted(special.ndtr(position[-1]))

    def leave(self, position: Floats) -> Floats:
        """Positions of the plain target."""
        moved = self._by_mode(self.mixture.factors, position[: self.plain.dim], position)
        moved += self.mixture.means.T[:, self.modes(position)]
        return moved

    def _enter(self, plain: Floats, rng: np.random.Generator) -> Floats:
        shares, means, factors = self.mixture
        offsets = zip(factors, plain - means[:, :, None], strict=True)
        whites = np.array([linalg.solve_triangular(*each, lower=True) for each in offsets])
        logs = np.array([self._unit.log_density(np.ascontiguousarray(z)) for z in whites])
        logs += (np.log(shares) - self._log_volumes)[:, None]
        modes = (logs + rng.gumbel(size=logs.shape)).argmax(axis=0)
        white = np.take_along_axis(whites, modes[None, None], 0)[0]
        return self.placed(white, modes, rng)

    def placed(self, white: Floats, modes: Ints, rng: np.random.Generator) -> Floats:
        """Positions with these z, in these components."""
        within = self._firsts[modes] + self.mixture.shares[modes] * rng.random(len(modes))
        return np.ascontiguousarray(np.vstack([white, special.ndtri(within)])[: self.dim])

    def _by_mode(self, matrices: Floats, vectors: Floats, position: Floats) -> Floats:
        """Each vector times the matrix of its particle's component."""
        modes, result = self.modes(position), np.empty(vectors.shape)
        for mode in np.unique(modes):
            result[:, modes == mode] = matrices[mode] @ vectors[:, modes == mode]
        return result

    def log_density(
        self, position: Floats, gradient: bool, rows: Floats, weights: Floats
    ) -> Evaluation:
        plain = self.leave(position)
        logs, slopes = self.plain.log_density(plain, gradient, rows, weights)
        stacked = np.zeros((1 + self.dim * gradient, position.shape[1]))
        stacked[0] = logs - self._prior.log_normaliser
        if self.has_jumps:
            # The ratio to the mixture is kept, while the mixture becomes the unit one.
            before, label = self.mixture.evaluate(plain, gradient), position[-1:]
            after = self._unit.evaluate(np.ascontiguousarray(position[:-1]), gradient)
            stacked[0] += after.log_density - before.log_density + log_normal(label)
            stacked[1:] = np.vstack([after.gradient, -label[: int(gradient)]])
            slopes = slopes - before.gradient
        else:
            stacked[0] += self._log_volumes[0]
        if gradient:
            transposed = self.mixture.factors.swapaxes(1, 2)
            stacked[1 : 1 + len(slopes)] += self._by_mode(transposed, slopes, position)
        return evaluation(stacked)

    def draw_source(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = resample(self._prior.weights, count, rng)
        return self._enter(subset(self._prior.position, chosen), rng)

    def source_density(self, position: Floats, gradient: bool) -> Evaluation:
        return self.prior(position, gradient)

    def log_likelihood(self, position: Floats, rows: Floats) -> Floats:
        return self.plain.log_likelihood(self.leave(position), rows)

    def total_log_likelihood(self, position: Floats, rows: Floats, weights: Floats) -> Floats:
        return self.plain.total_log_likelihood(self.leave(position), rows, weights)

    def explain_nan(self, particle: Floats, row: Floats) -> str | None:
        return self.plain.explain_nan(self.leave(particle[:, None])[:, 0], row)

    def explain_impossible(self, particle: Floats, row: Floats) -> str:
        return self.plain.explain_impossible(self.leave(particle[:, None])[:, 0], row)
