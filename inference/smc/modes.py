"""Look for posterior mass that the particles have missed.

Even weights are no proof of a right posterior: after a level shift it may sit in a mode that no
particle is near. So climbs start from fresh prior draws. Where one ends away from the particles,
importance sampling from a Laplace approximation there says whether the place holds more mass than
the particles give it. If so, sampling starts again from a mixture that covers both.
"""

import numpy as np

from bayesbandit.inference.smc.climbing import climb
from bayesbandit.inference.smc.mixture import Mixture, fit_mixture
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn, moments, subset
from bayesbandit.inference.smc.target import Density, Evaluation, Target
from bayesbandit.inference.smc.tempering import temper
from bayesbandit.inference.weights import normalise, resample
from bayesbandit.models.arrays import Bools, Floats

_CLIMBS, _COSTLY_CLIMBS = 64, 12
_SHORT_CLIMB, _LONG_CLIMB = 30, 200
_MOST_PEAKS, _PEAK_DRAWS = 8, 128
_FULL_COVER = 64
"""In more dimensions, the particles are covered by a diagonal distribution."""
_NEGLIGIBLE = 1e-6
"""The share of the largest mass below which a mode is left out of a restart."""
_UNSEEN, _UNDERWEIGHT = 0.002, 0.02
"""The missed mass that is worth a restart, where there are no particles, and where some."""


def missed_modes(
    target: Target,
    population: Population,
    density: Density,
    prior: Floats,
    thorough: bool,
    rng: np.random.Generator,
) -> tuple[Mixture | None, float]:
    """A mixture over the particles and what they miss, or None; and how many nats the particles
    are above the highest lower place at which a climb ended."""
    cover = _cover(population)
    count = _COSTLY_CLIMBS if target.costly else _CLIMBS
    starts = _starts(target, population, prior, count, rng)
    steps = _LONG_CLIMB if thorough and not target.costly else _SHORT_CLIMB
    peaks, lead = _peaks(target, density, cover, starts, population, steps)
    masses = [_missed_mass(peak, cover, population, density, rng) for peak in peaks]
    if not any(masses):
        return None, lead
    negligible = _NEGLIGIBLE * min(max(masses), 1e100)
    pairs = zip([cover, *peaks], [1.0, *masses], strict=True)
    return _join([mixture for mixture, mass in pairs if mass > negligible]), lead


def distant_modes(
    target: Target, population: Population, density: Density, rng: np.random.Generator
) -> Mixture | None:
    """A mixture over the modes that particles which have not reached the posterior lead to."""
    alive = population.log_density > -np.inf
    evenly = drawn(population.position, np.where(alive, 0.0, -np.inf))
    count = _COSTLY_CLIMBS if target.costly else _CLIMBS
    starts = subset(population.position, resample(alive.astype(float), count, rng))
    peaks, _ = _peaks(target, density, _cover(evenly, 0), starts, None, 2 * _LONG_CLIMB)
    return _join(peaks) if peaks else None


def restart(
    target: Target, mixture: Mixture, density: Density, size: int, rng: np.random.Generator
) -> tuple[Population, bool]:
    """Particles for `density`, tempered from `mixture`, and whether they got there."""
    position = mixture.draw(size, rng)
    population = drawn(position, mixture.log_density(position))
    at_end = density(position, False).log_density
    if not (at_end > -np.inf).any():
        return population.reweighted(at_end), False
    return temper(target, population, mixture.evaluate, density, at_end, rng, patience=4)


def _cover(population: Population, splits: int = 4) -> Mixture:
    """Where the particles are."""
    position, weights = population.position, population.weights
    dim = len(position)
    fitted = (
        fit_mixture(population, splits * (dim <= LOW_DIMENSION)) if dim <= _FULL_COVER else None
    )
    if fitted is not None:
        return fitted
    mean, spread = (line[:, 0] for line in moments(position, weights))
    spread = np.where(spread > 0, spread, position.std(1) + 1e-8)
    return Mixture(np.ones(1), mean[None], np.diag(spread)[None])


def _starts(
    target: Target, population: Population, prior: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Prior draws; half are drawn towards the particles, in whole or in some coordinates."""
    fresh = subset(prior, rng.integers(prior.shape[1], size=count))
    known = subset(population.position, rng.permutation(resample(population.weights, count, rng)))
    share = 10 ** rng.uniform(-3, 0.5, count) * (rng.random(fresh.shape) < 0.8)
    share[:, : count // 2] = 1.0
    share[target.discrete] = 1.0
    fresh[target.discrete] = rng.standard_normal((target.discrete.sum(), count))
    return known + share * (fresh - known)


def _peaks(
    target: Target,
    density: Density,
    cover: Mixture,
    starts: Floats,
    rival: Population | None,
    steps: int,
) -> tuple[list[Mixture], float]:
    """Laplace approximations at the highest distinct ends of climbs that could rival `rival`."""
    free, dim = ~target.discrete, target.dim
    root = cover.factors[cover.shares.argmax()]
    # Finite variables stay as they start.
    basis = root if free.all() else np.diag(np.linalg.norm(root, axis=1) * free + ~free)
    centre = cover.means[cover.shares.argmax()][:, None]
    whitened = _whitened(target, density, centre, basis)

    def inside(mixture: Mixture, white: Floats, radius: float) -> Bools:
        return mixture.distances(centre + basis @ white).min(0) < radius**2

    def covered(white: Floats) -> Bools:
        return inside(cover, white, np.sqrt(dim) + 1 if rival else 0.0)

    white, heights = climb(whitened, np.linalg.solve(basis, starts - centre), steps, covered)
    known = rival.log_density[rival.weights > 0.01 / rival.size] if rival else heights
    # A broad mode may matter although it is lower.
    behind = np.where(covered(white), np.inf, known.max() - heights)
    worthy = behind < 15 + 2 * dim
    peaks: list[Mixture] = []
    while worthy.any() and len(peaks) < min(
        max(_PEAK_DRAWS // dim, 1), _MOST_PEAKS
    ):  # each costs dim
        best = np.flatnonzero(worthy)[heights[worthy].argmax()]
        factor = laplace_factor(whitened, white[:, [best]], basis, free)
        mean = (centre + basis @ white[:, [best]]).T.copy()
        peaks.append(Mixture(np.ones(1), mean, factor[None]))
        worthy &= ~inside(peaks[-1], white, np.sqrt(dim) + 1)
        worthy[best] = False
    return peaks, float(behind[behind > 0].min(initial=np.inf))


def _whitened(target: Target, density: Density, centre: Floats, basis: Floats) -> Density:
    """The density in the coordinates of `basis`; by finite differences if it has no gradient."""
    free = ~target.discrete[:, None]

    def with_gradient(white: Floats, gradient: bool) -> Evaluation:
        found = density(centre + basis @ white, True)
        return Evaluation(found.log_density, free * (basis.T @ found.gradient))

    def by_differences(white: Floats, gradient: bool) -> Evaluation:
        dim, count = white.shape
        nudged = white[:, None] + 1e-5 * np.eye(dim, dim + 1)[:, :, None]
        found = density(centre + basis @ nudged.reshape(dim, -1), False).log_density
        found = found.reshape(dim + 1, count)
        slope = np.nan_to_num((found[:-1] - found[-1]) / 1e-5, posinf=0.0, neginf=0.0)
        return Evaluation(found[-1], free * slope)

    return with_gradient if target.has_gradient else by_differences


def laplace_factor(whitened: Density, peak: Floats, basis: Floats, free: Bools) -> Floats:
    """The Cholesky factor of the inverse curvature; where the density is flat, of the basis."""
    dim, nudge = len(peak), 1e-2
    for _ in range(2):  # the second time over a distance that suits this mode's own width
        slopes = whitened(peak + nudge * np.eye(dim, dim + 1), True).gradient
        curvature = (slopes[:, -1:] - slopes[:, :-1]) / nudge * free + np.diag(4.0 * ~free)
        nudge = min(nudge, 0.1 / np.sqrt(np.abs(np.diag(curvature)).max() + 1e-300))
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    values = np.where(values > 1e-10 * abs(values).max(), values, np.maximum(abs(values), 1.0))
    lower = np.linalg.qr((basis @ vectors / np.sqrt(values)).T).R.T
    return np.ascontiguousarray(lower * np.sign(np.diag(lower)))


def _missed_mass(
    peak: Mixture,
    cover: Mixture,
    population: Population,
    density: Density,
    rng: np.random.Generator,
) -> float:
    """The mass where `peak` is denser than `cover`; 0 if the particles account for it."""
    position = peak.draw(_PEAK_DRAWS, rng)
    log_proposal = peak.log_density(position)
    log_weights = density(position, False).log_density - log_proposal
    log_weights[log_proposal < cover.log_density(position)] = -np.inf
    mass = np.exp(normalise(log_weights)[1] - population.log_normaliser) / len(log_weights)
    there = peak.log_density(population.position) >= cover.log_density(population.position)
    held = population.weights[there].sum()
    return float(mass) if mass > 3 * held + (_UNDERWEIGHT if held else _UNSEEN) else 0.0


def _join(mixtures: list[Mixture]) -> Mixture:
    shares, means, factors = (np.concatenate(parts) for parts in zip(*mixtures, strict=True))
    return Mixture(shares / len(mixtures), means, factors)
