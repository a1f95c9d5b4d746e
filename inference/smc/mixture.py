"""Mixtures of multivariate t distributions, fitted to particles to serve as proposals.

A fit starts with one component, and splits them for as long as the known density at the
particles shows that it pays. An EM step costs components * dim^2 * particles.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.smc.population import Population
from bayesbandit.inference.smc.target import Evaluation
from bayesbandit.inference.tape.functions import exp, log
from bayesbandit.models.arrays import Floats

_MAX_SPLITS = 4
_EM_STEPS = 4
_CLOSE, _CLOSE_A_COORDINATE, _USABLE, _LEAST_GAIN = 0.1, 0.02, 0.7, 0.03
"""In nats: splits end when a fit is close, or is usable and the last split gained too little."""
_WIDENING = 1.05  # a proposal that is too wide costs less than one that is too narrow

_vectorised = kernel(fastmath={"contract", "reassoc"})


class Mixture(NamedTuple):
    shares: Floats
    means: Floats
    """[components, dim]"""
    factors: Floats
    """[components, dim, dim]: lower triangles, the roots of the scale matrices."""

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        dim = self.means.shape[1]
        freedom = _freedom(dim)
        position = rng.standard_normal((dim, count))
        position *= np.sqrt(freedom / rng.chisquare(freedom, count))
        if len(self.shares) == 1:
            return self.factors[0] @ position + self.means[0][:, None]
        component = np.cumsum(self.shares)[:-1].searchsorted(rng.random(count))
        everywhere = self.factors @ position + self.means[:, :, None]
        return np.take_along_axis(everywhere, component[None, None], 0)[0]

    def log_density(self, position: Floats) -> Floats:
        return _assign(*self, position)[0]

    def distances(self, position: Floats) -> Floats:
        """The squared distance from each component in its own scale, [components, particles]."""
        return _assign(*self, position)[2]

    def evaluate(self, position: Floats, gradient: bool) -> Evaluation:
        log_density, belonging, distances = _assign(*self, position)
        slope = np.zeros_like(position) if gradient else position[:0]
        dim = len(position)
        pull = belonging * (_freedom(dim) + dim) / (_freedom(dim) + distances)
        for k in range(len(self.shares) if gradient else 0):
            inverse = np.linalg.inv(self.factors[k])
            slope -= inverse.T @ (inverse @ (position - self.means[k][:, None])) * pull[k]
        return Evaluation(log_density, slope)


def fit_mixture(population: Population, splits: int = _MAX_SPLITS) -> Mixture | None:
    """None if the particles do not span the space."""
    position, weights = population.position, population.weights
    dim, alive = len(position), weights > 0
    entropy = population.log_normaliser - weights[alive] @ population.log_density[alive]
    parameter_cost = (dim + 1) * (dim + 2) / 2 * (weights @ weights)
    best, best_miss, belonging = None, math.inf, np.ones((1, population.size))
    for level in range(splits + 1):
        if level:
            belonging = _split(position, weights, belonging)
        if (fitted := _em(position, weights, belonging, _EM_STEPS if level else 2)) is None:
            break
        mixture, log_density, belonging = fitted
        # The Kullback-Leibler divergence, with Akaike's correction.
        miss = float(
            len(belonging) * parameter_cost - weights[alive] @ log_density[alive] - entropy
        )
        stalled = miss > best_miss - _LEAST_GAIN
        if miss < best_miss:
            best, best_miss = mixture._replace(factors=mixture.factors * _WIDENING), miss
        if abs(miss) < _CLOSE + _CLOSE_A_COORDINATE * dim or (stalled and best_miss < _USABLE):
            break
    return best


def _em(
    position: Floats, weights: Floats, belonging: Floats, steps: int
) -> tuple[Mixture, Floats, Floats] | None:
    """A mixture, its log density and its components' parts. Starved components are dropped."""
    dim = len(position)
    distances = np.full(belonging.shape, float(dim))
    for _ in range(steps):
        means, factors = np.empty((len(belonging), dim)), np.zeros((len(belonging), dim, dim))
        each = zip(belonging, distances, means, factors, strict=True)
        shares = np.array([_maximise(position, weights, *component) for component in each])
        if not (kept := shares > 0).any():
            return None
        mixture = Mixture(shares[kept] / shares.sum(), means[kept], factors[kept])
        log_density, belonging, distances = _assign(*mixture, position)
    return mixture, log_density, belonging


def _split(position: Floats, weights: Floats, belonging: Floats) -> Floats:
    """Cut each component in two, across the coordinate that looks the most bimodal or skewed."""
    mass = belonging * weights
    mass /= mass.sum(1, keepdims=True)
    offsets = position - (mass @ position.T)[:, :, None]
    squares = offsets * offsets
    second, third, fourth = (
        np.einsum("kdn,kn->kd", power, mass) for power in (squares, squares * offsets, squares**2)
    )
    axis = np.argmax((third**2 / second + second**2) / fourth, axis=1)
    above = offsets[np.arange(len(axis)), axis] > 0
    return np.vstack([belonging * above, belonging * ~above])


@kernel
def _freedom(dim: int) -> float:
    return 4.0 + dim


@_vectorised
def _assign(
    shares: Floats, means: Floats, factors: Floats, position: Floats
) -> tuple[Floats, Floats, Floats]:
    """The log density, and each component's part of it and squared distance."""
    dim, count = position.shape
    power = (_freedom(dim) + dim) / 2
    constant = math.lgamma(power) - math.lgamma(power - dim / 2)
    constant -= dim / 2 * math.log(_freedom(dim) * math.pi)
    distances = np.zeros((len(shares), count))
    belonging = np.empty((len(shares), count))
    peak, total = np.full(count, -np.inf), np.zeros(count)
    for k in range(len(shares)):
        _add_squared_distance(means[k], factors[k], position, distances[k])
        height = constant + math.log(shares[k])
        for j in range(dim):
            height -= math.log(factors[k, j, j])
        _log_t(distances[k], height, power, _freedom(dim), belonging[k], peak)
    if len(shares) == 1:
        belonging[:] = 1.0
    else:
        _normalise_parts(belonging, peak, total)
    return peak, belonging, distances


@kernel(fastmath={"contract"})
def _log_t(
    distance: Floats, height: float, power: float, freedom: float, out: Floats, peak: Floats
) -> None:
    for i in range(len(out)):
        out[i] = height - power * log(1 + distance[i] * (1 / freedom))
        peak[i] = out[i] if out[i] > peak[i] else peak[i]


@kernel(fastmath={"contract"})
def _normalise_parts(parts: Floats, peak: Floats, total: Floats) -> None:
    """From logs to fractions; `peak` becomes the log of their sum."""
    for part in parts:
        for i in range(len(total)):
            part[i] = exp(part[i] - peak[i])
            total[i] += part[i]
    for part in parts:
        for i in range(len(total)):
            part[i] = part[i] / total[i] if total[i] > 0 else 0.0
    for i in range(len(total)):
        peak[i] += log(total[i]) if total[i] > 0 else 0.0


@_vectorised
def _add_squared_distance(mean: Floats, factor: Floats, position: Floats, out: Floats) -> None:
    white = np.empty_like(position)
    for j in range(len(mean)):
        line, source, centre, inverse = white[j], position[j], mean[j], 1 / factor[j, j]
        for i in range(len(out)):
            line[i] = source[i] - centre
        for m in range(j):
            earlier, coefficient = white[m], factor[j, m]
            for i in range(len(out)):
                line[i] -= coefficient * earlier[i]
        for i in range(len(out)):
            line[i] *= inverse
            out[i] += line[i] * line[i]


@_vectorised
def _maximise(
    position: Floats, weights: Floats, part: Floats, distance: Floats, mean: Floats, factor: Floats
) -> float:
    """Fit one component in place. Its share is returned: 0 if too few particles back it."""
    dim, count = position.shape
    pull = np.empty(count)
    share = squares = total = 0.0
    for i in range(count):
        mass = weights[i] * part[i]
        pull[i] = mass * (_freedom(dim) + dim) / (_freedom(dim) + distance[i])
        share, squares, total = share + mass, squares + mass * mass, total + pull[i]
    if not share * share > (2 * dim + 2) * squares > 0:
        return 0.0
    for j in range(dim):
        centre = 0.0
        for i in range(count):
            centre += pull[i] * position[j, i]
        mean[j] = centre = centre / total
        for m in range(j + 1):  # a line of the covariance, and of its Cholesky factor
            entry, other = 0.0, mean[m]
            for i in range(count):
                entry += pull[i] * (position[j, i] - centre) * (position[m, i] - other)
            entry = rest = entry / total
            for earlier in range(m):
                rest -= factor[j, earlier] * factor[m, earlier]
            if m == j and not np.inf > rest > 1e-14 * entry + (1e-15 * centre) ** 2:
                return 0.0
            factor[j, m] = math.sqrt(rest) if m == j else rest / factor[m, m]
    return share
