"""Find the separate modes of a smooth posterior, and a Laplace approximation at each.

Scouts climb from the prior on an eighth of the episodes. From each place that they reach, further
climbs use all episodes, in the metric of the curvature there, so that they need few steps. They
start spread about that place, since more data may split it. Searches are repeated until every peak
that matters has been reached several times: one found only once suggests that others were not.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesbandit.inference.smc.climbing import climb
from bayesbandit.inference.smc.mixture import Mixture
from bayesbandit.inference.smc.modes import laplace_factor
from bayesbandit.inference.smc.population import subset
from bayesbandit.inference.smc.stream import Table
from bayesbandit.inference.smc.target import Density, Evaluation, Target
from bayesbandit.models.arrays import Floats

_SCOUTS, _CLIMB_STEPS, _MOST_SEARCHES = 48, 300, 4
_LANES = 16
"""Climbs on all episodes come in multiples of this: fewer would cost the kernels as much."""
_ENOUGH_HITS, _DOUBT = 2.5, 0.05
"""A search is complete if modes with fewer hits hold less than this share."""
_DIP = 0.5
"""Nats by which the density must fall between two peaks, for them to be separate."""
_RIVAL = 8.0
"""Nats of mass behind the heaviest mode, past which a mode is left out."""


class Modes(NamedTuple):
    laplace: Mixture
    is_complete: bool
    """Whether the searches kept finding the same ones."""
    lead: float
    """Nats from the highest peak down to the highest that was left out."""


class _Peaks(NamedTuple):
    """Highest first."""

    position: Floats
    heights: Floats
    hits: Floats
    """How many scouts led to each."""


def find_modes(
    target: Target, table: Table, prior: Floats, known: Floats, rng: np.random.Generator
) -> Modes | None:
    """From draws of the `prior`, and some `known` particles. None if no climb could start."""
    density, ends, hits = target.given(*table), np.empty((target.dim, 0)), np.empty(0)
    most = _most_peaks(target.dim)
    for _ in range(_MOST_SEARCHES):
        more, their_hits = _search(target, table, _starts(prior, known, rng), rng)
        ends, heights, hits = _distinct(density, np.hstack([ends, more]), np.r_[hits, their_hits])
        if not len(heights):
            return None
        rivals = np.count_nonzero(heights > heights[0] - _RIVAL)
        if hits[:rivals].min() >= _ENOUGH_HITS or rivals > most:
            break
        known = known[:, :0]  # they would only confirm themselves
    # A broad mode may matter although it is lower.
    count = min(np.count_nonzero(heights > heights[0] - 2 * _RIVAL - target.dim / 2), most)
    factors = _factors(density, ends[:, :count])
    masses = heights[:count] + np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
    kept = np.flatnonzero(masses > masses.max() - _RIVAL)
    laplace = Mixture(special.softmax(masses[kept]), ends.T[kept], factors[kept])
    lead = heights[0] - np.delete(heights, kept).max(initial=-np.inf)
    # What was missed is likely to weigh about as much as what was hardly found (Good 1953).
    doubtful = (hits < _ENOUGH_HITS) | (np.arange(len(hits)) >= most)
    return Modes(laplace, special.softmax(heights)[doubtful].sum() < _DOUBT, float(lead))


def _most_peaks(dim: int) -> int:
    """Each takes two gradients for every parameter, and a matrix."""
    return min(max(4096 // dim, 4), 64)


def _starts(prior: Floats, known: Floats, rng: np.random.Generator) -> Floats:
    """From the prior's median, which avoids poor peaks, to beyond its tails, where some hide."""
    middle = np.median(prior, axis=1, keepdims=True)
    offsets = subset(prior, rng.integers(prior.shape[1], size=_SCOUTS - known.shape[1])) - middle
    return np.hstack([known, middle + np.linspace(0, 2, offsets.shape[1]) * offsets])


def _search(
    target: Target, table: Table, starts: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The ends of climbs on all rows, and how many of the scouts from `starts` each stands for."""
    some = rng.permutation(len(table.rows))[: max(len(table.rows) // 8, 8)]
    rough, density = target.given(table.rows[some], table.weights[some]), target.given(*table)
    scouts = _distinct(rough, _climb(rough, starts), np.ones(starts.shape[1]))
    if not (count := min(len(scouts.hits), _most_peaks(target.dim))):
        return scouts.position, scouts.hits
    whose = np.arange(_LANES * -(-count // _LANES)) % count
    centres, factors = subset(scouts.position, whose), _factors(rough, scouts.position[:, :count])

    def each_times(matrices: Floats, vectors: Floats) -> Floats:
        return np.column_stack([matrices[k] @ x for k, x in zip(whose, vectors.T, strict=True)])

    def whitened(white: Floats, gradient: bool) -> Evaluation:
        heights, slopes = density(each_times(factors, white) + centres, True)
        return Evaluation(heights, each_times(factors.swapaxes(1, 2), slopes))

    offsets = rng.standard_normal(centres.shape) * (np.arange(len(whose)) >= count)
    ends = each_times(factors, _climb(whitened, offsets)) + centres
    return ends, (scouts.hits[:count] / np.bincount(whose))[whose]


def _climb(density: Density, starts: Floats) -> Floats:
    return climb(density, starts, _CLIMB_STEPS, lambda at: np.zeros(at.shape[1], np.bool_))[0]


def _factors(density: Density, peaks: Floats) -> Floats:
    basis, free = np.eye(len(peaks)), np.ones(len(peaks), np.bool_)
    return np.array([laplace_factor(density, peak[:, None], basis, free) for peak in peaks.T])


def _distinct(density: Density, ends: Floats, hits: Floats) -> _Peaks:
    """Each end joins the highest one from which no valley parts it."""
    heights = density(ends, False).log_density if len(hits) else hits
    waiting = np.argsort(-heights)[: np.isfinite(heights).sum()]
    tops, totals = [], []
    while len(waiting):
        top, others = ends[:, waiting[:1]], ends[:, waiting]
        # Two points on the way, since a third peak may lie at either.
        between = np.hstack([top + share * (others - top) for share in (0.4, 0.8)])
        lowest = density(np.ascontiguousarray(between), False).log_density.reshape(2, -1).min(0)
        joins = (lowest > heights[waiting] - _DIP) | (waiting == waiting[0])
        tops.append(waiting[0])
        totals.append(hits[waiting[joins]].sum())
        waiting = waiting[~joins]
    return _Peaks(subset(ends, np.array(tops, np.int64)), heights[tops], np.array(totals))
