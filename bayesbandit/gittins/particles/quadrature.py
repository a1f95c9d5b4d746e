"""Simulate rewards from a likelihood alone, such as a `pyro.factor`.

A likelihood says what comes next only if it is a distribution of the reward: its total over all
rewards must not depend on the parameters. Each common support is cut into cells, which are refined
where the particles put their mass, and the support on which the totals agree best is taken. If
they agree on none, there is no future to simulate. The cost is particles x about 1,500 cells.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import logsumexp, softmax

from bayesbandit.gittins.particles.finite_arm import LogLikelihood
from bayesbandit.models.arrays import Floats, Ints

_FAR, _NEW_CELLS, _REFINEMENTS, _ATTEMPTS, _PROBES = 1e12, 200, 6, 4, 24
_SIZES = np.geomspace(1 / _FAR, _FAR, 193)
_MOST_MISFIT = 0.02
"""How far particles' totals may differ, relative to how far their distributions do."""


class _Support(NamedTuple):
    low: float
    high: float
    whole: bool = False
    zero: bool = False
    """Whether 0 has a mass of its own, beside the density."""


_SUPPORTS = (
    _Support(0, 2, whole=True),
    _Support(0, _FAR, whole=True),
    _Support(1, _FAR, whole=True),
    _Support(-_FAR, _FAR),
    _Support(0, _FAR),
    _Support(0, 1),
    _Support(0, _FAR, zero=True),
)


class _Cells(NamedTuple):
    support: _Support
    edges: Floats

    def rewards(self, cells: Ints, shares: Floats | float) -> Floats:
        """Those that lie `shares` of the way through `cells`."""
        rewards = self.edges[cells] + shares * np.diff(self.edges)[cells]
        return np.floor(rewards) if self.support.whole else rewards

    def log_masses(self, log_likelihood: LogLikelihood, particles: Ints) -> Floats:
        widths = np.diff(self.edges)
        logs = log_likelihood(particles, self.rewards(np.arange(len(widths)), 0.5))
        return np.clip(logs + np.log(np.where(widths > 0, widths, 1.0)), -1e300, 1e300)


def draw_by_quadrature(
    log_likelihood: LogLikelihood, values: Floats, chosen: Ints, rng: np.random.Generator
) -> Floats:
    """A reward from each of the `chosen` particles, whose arm is worth `values`."""
    particles, which = np.unique(chosen, return_inverse=True)
    ranked = particles[np.argsort(values[particles])]
    # Others than the chosen take part too: any single particle agrees with itself.
    probes = np.r_[_spaced(ranked), _spaced(np.arange(len(values)))]
    cells = _fitting_cells(log_likelihood, probes, values)
    cumulative = softmax(cells.log_masses(log_likelihood, particles), axis=1).cumsum(axis=1)
    # Each particle's line is lifted above the one before, so that one search serves all.
    lifted = (cumulative + np.arange(len(particles))[:, None]).ravel()
    found = np.searchsorted(lifted, which + rng.random(len(chosen))) % cumulative.shape[1]
    return cells.rewards(found, rng.random(len(chosen)))


def _spaced(particles: Ints) -> Ints:
    return particles[np.linspace(0, len(particles) - 1, _PROBES).astype(int)]


def _fitting_cells(log_likelihood: LogLikelihood, probes: Ints, values: Floats) -> _Cells:
    edges = np.r_[-_SIZES, 0.0, _SIZES, values[probes]]
    candidates = [_cut(support, edges) for support in _SUPPORTS]
    for _ in range(_ATTEMPTS):
        for _ in range(_REFINEMENTS):
            candidates = [_refined(c, c.log_masses(log_likelihood, probes)) for c in candidates]
        misfits = [_misfit(c, c.log_masses(log_likelihood, probes)) for c in candidates]
        if min(misfits) <= _MOST_MISFIT:
            return candidates[np.argmin(misfits)]
    raise ValueError(
        "the model's future rewards cannot be simulated: its likelihood is no distribution of "
        "the reward, since its total over all rewards changes with the parameters. Keep every "
        'term of the density, or write it as one site "reward" with obs=reward'
    )


def _cut(support: _Support, edges: Floats) -> _Cells:
    edges = edges.clip(support.low, support.high)
    edges = np.unique(np.rint(edges) if support.whole else edges)
    return _Cells(support, np.r_[[0.0] * support.zero, edges])


def _refined(cells: _Cells, log_masses: Floats) -> _Cells:
    """Finer where the particles have mass, and where they differ, as at the end of a support."""
    chances, widths = softmax(log_masses, axis=1), np.diff(cells.edges)
    differences = chances.std(axis=0)
    masses = chances.mean(axis=0) + differences / (differences.sum() + 1e-9)
    # A cell may hide what its middle missed, so it counts as dense as its neighbours.
    densities = maximum_filter1d(masses / np.where(widths > 0, widths, np.inf), 3)
    needs = np.r_[0.0, np.cbrt(np.minimum(densities * widths, 1.0)).cumsum()]
    finer = np.interp(np.linspace(0, needs[-1], _NEW_CELLS), needs, cells.edges)
    return _cut(cells.support, np.r_[cells.edges, finer])


def _misfit(cells: _Cells, log_masses: Floats) -> float:
    totals = logsumexp(log_masses, axis=1)
    chances = softmax(log_masses, axis=1)
    endless = chances[:, np.abs(cells.edges[1:]) > _FAR / 10].sum(axis=1).mean() > 1e-3
    # A density may lack a constant factor, which cancels; the recursion over counts needs it.
    if endless or np.abs(totals).mean() > (1e-3 if cells.support.whole else 1e6):
        return math.inf
    told_apart = np.abs(chances - chances.mean(axis=0)).sum(axis=1).mean()
    return float(np.abs(totals - np.median(totals)).mean() / (told_apart + 1e-9))
