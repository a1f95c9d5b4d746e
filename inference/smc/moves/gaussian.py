"""A Gaussian fitted to particles and to the gradients at them, to precondition moves.

It minimises the Fisher divergence, as in Seyboldt, Carlson and Carpenter's adaptation for NUTS:
the covariance is the geometric mean of that of the positions and the inverse of that of the
gradients. For a Gaussian density this is exact, wherever the particles are, so the fit can
follow a posterior that has left them. With too few particles for a full covariance, it is
diagonal but for the few directions that stand out from the noise.
"""

from typing import NamedTuple

import numpy as np

from bayesbandit.models.arrays import Floats

_MAX_DIRECTIONS = 16
_WIDEST = 4.0
"""The most that a fitted variance may exceed the particles' own, where the gradient is flat."""


class Gaussian(NamedTuple):
    """After division by `scale`, the variance is `variances` along `directions`, and else 1."""

    mean: Floats
    scale: Floats
    """[dim, 1], like `mean`."""
    directions: Floats
    variances: Floats
    dense: Floats | None
    """The covariance, where `directions` span the space."""
    reach: float
    """The particles' largest spread in any direction, in this Gaussian's sds."""

    def colour(self, white: Floats) -> Floats:
        return self.scale * self._power(white, 0.5)

    def whiten(self, offsets: Floats) -> Floats:
        return self._power(offsets / self.scale, -0.5)

    def covariance_times(self, vectors: Floats) -> Floats:
        if self.dense is not None:
            return self.dense @ vectors
        return self.scale * self._power(self.scale * vectors, 1.0)

    def _power(self, vectors: Floats, power: float) -> Floats:
        stretched = self.directions * (self.variances**power - 1)
        return vectors + stretched @ (self.directions.T @ vectors)


def fit_gaussian(position: Floats, gradient: Floats) -> Gaussian:
    dim, count = position.shape
    centre, slope = position.mean(1, keepdims=True), gradient.mean(1, keepdims=True)
    x, g = position - centre, np.clip(gradient - slope, -1e100, 1e100)
    x_sd = np.maximum(np.sqrt(np.einsum("dn,dn->d", x, x) / count), 1e-100)[:, None]
    g_sd = np.sqrt(np.einsum("dn,dn->d", g, g) / count)[:, None]
    # Behind a hard boundary the gradient may be flat: then the particles' spread is the limit.
    scale = np.sqrt(x_sd / np.maximum(g_sd, 1 / (_WIDEST * x_sd)))
    x /= scale * np.sqrt(count)
    g *= scale / np.sqrt(count)

    basis = None
    if 3 * dim > 2 * count:
        basis = np.linalg.qr(np.hstack([_outstanding(x), _outstanding(g)]))[0]
        x, g = basis.T @ x, basis.T @ g
    spread = x @ x.T
    variances, directions = _geometric_mean(spread, g @ g.T)
    along = np.einsum("dk,dk->k", directions, spread @ directions)
    variances = np.clip(variances, 1e-14, _WIDEST * along + 1e-14)
    reach = np.sqrt(max((along / variances).max(initial=1.0), 1.0))

    dense = None
    if basis is None:
        dense = (scale * directions * variances) @ (scale * directions).T
    else:
        directions = basis @ directions
    gaussian = Gaussian(centre, scale, directions, variances, dense, float(reach))
    shift = gaussian.covariance_times(slope)
    return gaussian._replace(mean=centre + shift * min(1.0, 1 / np.abs(shift / x_sd).max()))


def _geometric_mean(spread: Floats, stiffness: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the C with C stiffness C = spread."""
    ridge = 1e-13 * np.eye(len(spread)) * np.trace(spread) + 1e-200 * np.eye(len(spread))
    root = np.linalg.cholesky(spread + ridge)
    values, vectors = np.linalg.eigh(root.T @ stiffness @ root)
    half = root @ vectors * np.maximum(values, _WIDEST**-2) ** -0.25
    return np.linalg.eigh(half @ half.T)


def _outstanding(vectors: Floats) -> Floats:
    """The principal directions whose variance is past the Marchenko-Pastur edge."""
    dim, count = vectors.shape
    values, mixes = np.linalg.eigh(vectors.T @ vectors)
    edge = 1.3 * (1 + np.sqrt(dim / count)) ** 2 * values.sum() / dim
    return vectors @ mixes[:, values > edge][:, -_MAX_DIRECTIONS:]
