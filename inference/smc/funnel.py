"""Coordinates that straighten a funnel: a posterior whose width follows one of its parameters.

With fewer rows than weights, the noise scale is all but unknown, and the weights are pinned to the
rows as tightly as it says. No one step size suits both ends, and moves miss the narrow one without
showing it. Here the other coordinates are measured from their mean and in their sd *given* the
scales, by a Newton step from a fixed anchor (Kleppe 2019). Prior and likelihood have one basis in
which both curvatures are diagonal, so that step takes two gradients for each particle, and no
factorisation. It is exact for a linear regression; for others it is merely a change of variables.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import linalg

from bayesbandit.inference.smc.population import Population, moments
from bayesbandit.inference.smc.target import Chart, Density, Evaluation, Target, evaluation
from bayesbandit.models.arrays import Bools, Floats, Ints

_DIMENSIONS = range(4, 513)
"""Fewer need no help; for more, the basis costs too much."""
_MAX_SCALES = 3
_DEPTH = 0.3
"""A funnel hinders moves once a scale's sd changes the log of another sd by this much."""
_WIDEST = 100.0
"""No sd given the scales is taken to be more than this many times the particles' own."""
_NECK = 5.0
"""In logs. With a scale for each arm, the arms' rows share a basis only where the prior does not
count, so it is measured this far down."""
_FLAT = 1e-3
"""A curvature, in sds, that says nothing of the posterior's width."""
_NUDGE = 1e-3
"""For finite differences, in sds."""


@dataclass(frozen=True)
class Funnel(Chart):
    density: Density
    scales: Ints
    rest: Ints
    anchors: Floats
    """[dim, 2]: the anchor, and a position that is a nudge from it along every direction."""
    basis: Floats
    """[rest, directions]"""
    inverse: Floats
    log_volume: float
    """The log determinant of the basis."""
    floor: Floats
    """A precision that each direction has beside its curvature, [directions, 1]."""
    follows: Bools
    """Likewise, whether it follows the scales. The others are left as they are."""
    slides_only: bool = False
    """Whether only the scales move in these coordinates. With one for each of three arms or more,
    trajectories here take ten times as long and gain nothing."""

    @property
    def n_scales(self) -> int:
        return len(self.scales)

    def given(self, scales: Floats) -> tuple[Floats, Floats]:
        """The mean and the sd along each direction, for each column of `scales`."""
        count = scales.shape[1]
        probes = np.repeat(self.anchors, count, axis=1)
        probes[self.scales, :count] = probes[self.scales, count:] = scales
        slopes = self.basis.T @ self.density(probes, True).gradient[self.rest]
        here, beside = slopes[:, :count], slopes[:, count:]
        variance = 1 / (np.abs(here - beside) / _NUDGE + self.floor)
        return here * variance * self.follows, np.where(self.follows, np.sqrt(variance), 1.0)

    def enter(self, position: Floats) -> tuple[Floats, Floats]:
        mean, sd = self.given(position[self.scales])
        coordinates = position.copy()
        offsets = position[self.rest] - self.anchors[self.rest, :1]
        coordinates[self.rest] = (self.inverse @ offsets - mean) / sd
        return coordinates, self._log_jacobian(sd)

    def leave(self, coordinates: Floats) -> tuple[Floats, Floats]:
        mean, sd = self.given(coordinates[self.scales])
        return self._position(coordinates, mean, sd), self._log_jacobian(sd)

    def evaluate(self, density: Density, coordinates: Floats, gradient: bool) -> Evaluation:
        scales, white = coordinates[self.scales], coordinates[self.rest]
        mean, sd = self.given(scales)
        log_density, slope = density(self._position(coordinates, mean, sd), gradient)
        if gradient:
            along = self.basis.T @ slope[self.rest]
            slope[self.rest] = along * sd
            for index, nudge in zip(self.scales, _NUDGE * np.eye(len(scales)), strict=True):
                next_mean, next_sd = self.given(scales + nudge[:, None])
                change = along * (next_mean - mean + white * (next_sd - sd)) + next_sd / sd - 1
                slope[index] += change.sum(0) / _NUDGE
        return evaluation(np.vstack([log_density + self._log_jacobian(sd), slope]))

    def _position(self, coordinates: Floats, mean: Floats, sd: Floats) -> Floats:
        position = coordinates.copy()
        offsets = self.basis @ (mean + sd * coordinates[self.rest])
        position[self.rest] = self.anchors[self.rest, :1] + offsets
        return position

    def _log_jacobian(self, sd: Floats) -> Floats:
        return np.log(sd).sum(0) + self.log_volume


def fit_funnel(target: Target, population: Population, density: Density) -> Funnel | None:
    """None if the particles are in no funnel, or in none that these coordinates could mend."""
    has_both = 0 < sum(map(len, target.scales)) < target.dim
    if not has_both or not target.has_gradient or target.dim not in _DIMENSIONS:
        return None
    centre, sd = moments(population.position, population.weights)
    if not (found := _find_scales(target, density, centre, sd, _depth(target))):
        return None
    # Even a well known one would keep the rest from being Gaussian.
    of_prior = _find_scales(target, target.prior, centre, sd, _DEPTH / 100)
    sites = sorted(found | of_prior, key=min)
    scales = np.concatenate(sites)
    rest = np.setdiff1d(np.flatnonzero(~target.discrete), scales)
    # The target's chart mends a funnel of the prior alone, and for less.
    if (target.chart and found <= of_prior) or len(sites) > _MAX_SCALES or len(scales) > len(rest):
        return None
    shifted, deep = _two_settings(sites, centre, sd)
    curvatures = np.array([_curvature(density, at, rest, sd) for at in (shifted, deep)])
    if not np.isfinite(curvatures).all():
        return None
    # A Laplace prior confines without curving: a Gaussian as wide as the particles stands in.
    least = np.linalg.eigvalsh(curvatures[1])[0]
    stand_in = 1 + 2 * abs(least) if least < _FLAT else 0.0
    curvatures += stand_in * np.eye(len(rest))
    try:
        unit_basis = linalg.eigh(*curvatures)[1]
    except ValueError:  # too ill-conditioned
        return None
    basis, inverse = unit_basis * sd[rest], unit_basis.T @ curvatures[1] / sd[rest].T
    anchors = np.repeat(_towards_peak(density, deep, rest, basis), 2, axis=1)
    anchors[rest, 1] += _NUDGE * basis.sum(1)
    spread = moments(inverse @ population.position[rest], population.weights)[1]
    floor = stand_in * np.square(unit_basis).sum(0)[:, None] + (_WIDEST * spread) ** -2
    log_volume, everywhere = np.linalg.slogdet(basis)[1], np.full(spread.shape, True)
    funnel = Funnel(density, scales, rest, anchors, basis, inverse, log_volume, floor, everywhere)
    return replace(funnel, slides_only=max(map(len, sites)) > 2)


def fit_chart(target: Target, population: Population, density: Density) -> Funnel | None:
    """A funnel in only those directions in which it fits the particles better than one width."""
    if (funnel := fit_funnel(target, population, density)) is None:
        return None
    position, weights = population.position, population.weights
    white_sd = moments(funnel.enter(position)[0][funnel.rest], weights)[1]
    log_sd = np.log(funnel.given(position[funnel.scales])[1]) @ weights[:, None]
    spread = moments(funnel.inverse @ position[funnel.rest], weights)[1]
    gains = np.log(spread / white_sd) - log_sd
    least = _depth(target) ** 2
    return replace(funnel, follows=gains > -least / 2) if gains.max() > least else None


def has_noise_scale(target: Target, population: Population, density: Density) -> bool:
    """Whether some parameter sets the width of the likelihood, and not that of the prior."""
    if not target.scales or not target.has_gradient:
        return False
    centre, sd = moments(population.position, population.weights)
    found, of_prior = (
        _find_scales(target, each, centre, sd, _DEPTH / 100) for each in (density, target.prior)
    )
    return bool(found - of_prior)


def _depth(target: Target) -> float:
    """With a scale for each arm, tempering falls behind already in shallower funnels."""
    return _DEPTH / 2 if max(map(len, target.scales)) > 1 else _DEPTH


def _find_scales(
    target: Target, density: Density, centre: Floats, sd: Floats, depth: float
) -> set[range]:
    """The parameters that change the curvature along one line through the other coordinates."""
    members = np.array([np.isin(np.arange(target.dim), site) for site in target.scales]).T
    line = sd[:, 0] * np.sin(np.arange(target.dim) ** 2 + 1) * ~target.discrete
    line[members.any(1)] = 0.0
    shifts = members * sd
    probes = centre + np.hstack([shifts, -shifts])
    slopes = line @ density(np.hstack([probes, probes + _NUDGE * line[:, None]]), True).gradient
    above, below = np.split(np.subtract(*np.split(slopes, 2)), 2)
    return set(compress(target.scales, np.abs(np.log(above / below)) / 4 > depth))


def _two_settings(sites: list[range], centre: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """Scales that all moved alike would stretch prior and likelihood alike, and hide the basis."""
    shifted, deep = centre.copy(), centre.copy()
    for index, site in enumerate(sites):
        deep[site, 0] -= _NECK * (len(site) > 1)
        shifted[site, 0] = deep[site, 0] + (-1) ** index * sd[site, 0]
        shifted[site, 0] += np.arange(len(site)) / len(site)
    return shifted, deep


def _curvature(density: Density, at: Floats, rest: Ints, sd: Floats) -> Floats:
    """Minus the Hessian in the coordinates `rest`, each measured in its `sd`."""
    probes, nudge = np.repeat(at, len(rest) + 1, axis=1), _NUDGE / _WIDEST
    probes[rest, np.arange(len(rest))] += nudge * sd[rest, 0]
    slopes = density(probes, True).gradient[rest] * sd[rest]
    curvature = (slopes[:, -1:] - slopes[:, :-1]) / nudge
    return (curvature + curvature.T) / 2


def _towards_peak(density: Density, start: Floats, rest: Ints, basis: Floats) -> Floats:
    """A Newton step, if it gains. Under heavy tails, only the peak is concave at every scale."""
    before, end = density(start, True), start.copy()
    end[rest] += basis @ (basis.T @ before.gradient[rest])
    return end if density(end, False).log_density[0] > before.log_density[0] else start
