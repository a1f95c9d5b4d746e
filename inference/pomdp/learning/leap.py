"""Many parameters: go straight to the posterior, and do not temper towards it.

Tempering takes about sqrt(dim) steps for each doubling of the data, each with many gradients at all
particles. Here a few climbs find the highest peak, particles start from its Laplace approximation,
and Metropolis moves on the exact density run until the particles stop drifting. The evidence then
comes from bridge sampling (Meng and Wong 1996).
"""

import warnings

import numpy as np
from scipy import optimize, special

from bayesbandit.inference.smc.climbing import climb
from bayesbandit.inference.smc.mixture import Mixture
from bayesbandit.inference.smc.modes import laplace_factor
from bayesbandit.inference.smc.moves import rejuvenate
from bayesbandit.inference.smc.population import Population, drawn, subset
from bayesbandit.inference.smc.sampler import AccuracyWarning, Sampler
from bayesbandit.inference.smc.stream import Stream, Table, Watch
from bayesbandit.inference.smc.target import Density, Target
from bayesbandit.models.arrays import Floats

MANY_PARAMETERS = 24
_STEPS_PER_PARAMETER = 20
"""With fewer steps, tempering is cheap enough to weigh rival modes."""
_SCOUTS, _CLIMBS, _CLIMB_STEPS, _MOST_SEARCHES = 48, 16, 300, 4
_ROUNDS, _MOST_RUNS = 12, 6
_RIVAL = 5.0
"""How many nats below the highest peak another one still matters."""


def suits(target: Target) -> bool:
    """A funnel, which is what a chart is for, has no peak to start from."""
    smooth = target.has_gradient and not target.discrete.any() and not target.chart
    return smooth and target.dim > MANY_PARAMETERS


@np.errstate(all="ignore")
def leap(sampler: Sampler, stream: Stream, steps: int, rng: np.random.Generator) -> Stream | None:
    """The stream with new particles for all its rows; None if no peak could be used."""
    target, table = sampler.target, stream.current_table()
    density = target.given(*table)
    ends, heights = _peaks(sampler, stream, table, rng)
    is_cheap = steps < _STEPS_PER_PARAMETER * target.dim
    if not np.isfinite(heights.max()) or (is_cheap and not _confirmed(heights)):
        return None
    peak = ends[:, [heights.argmax()]]
    factor = laplace_factor(density, peak, np.eye(target.dim), ~target.discrete)
    laplace = Mixture(np.ones(1), peak.T.copy(), factor[None])
    start = laplace.draw(sampler.size, rng)
    population = drawn(start, density(start, False).log_density)._replace(step=0.3)
    if np.mean(population.log_density > -np.inf) < 0.5:
        return None
    if (laplace.distances(ends)[0, heights > heights.max() - _RIVAL] > target.dim).any():
        if is_cheap:
            return None
        _warn(
            "the posterior has separate modes of about the same height, and the draws cover only "
            "one. That is harmless if they only swap the names of hidden states"
        )
    elif not _confirmed(heights):
        _warn("the posterior has many modes, and the one that the draws cover may not be the best")
    population = _settled(target, population, density, rng)
    population = population._replace(log_normaliser=_bridged(population, factor, density, rng))
    return sampler.stream_of(population, table, Watch(float(table.weights.sum())))


def _warn(finding: str) -> None:
    message = f"{finding}. Priors that tell the hidden states apart avoid this."
    warnings.warn(message, AccuracyWarning, stacklevel=7)


def _peaks(
    sampler: Sampler, stream: Stream, table: Table, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The ends of climbs and their heights. More start until the highest is confirmed."""
    ends, heights = _climbs(sampler, stream, table, rng)
    for _ in range(_MOST_SEARCHES - 1):
        if not _confirmed(heights):
            more, their_heights = _climbs(sampler, sampler.start(), table, rng)
            ends, heights = np.hstack([ends, more]), np.append(heights, their_heights)
    return ends, heights


def _confirmed(heights: Floats) -> bool:
    """A height that only one or two climbs have reached may well not be the greatest."""
    return bool((heights > heights.max() - _RIVAL).sum() >= 3)


def _climbs(
    sampler: Sampler, stream: Stream, table: Table, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Many climb on an eighth of the rows, and the highest go on with all."""
    prior, known = sampler.prior.position, stream.population.position
    starts = subset(prior, rng.integers(sampler.size, size=_SCOUTS))
    starts[:, : _SCOUTS // 2] += np.median(prior, axis=1, keepdims=True)
    starts[:, : _SCOUTS // 2] /= 2
    starts[:, 0], starts[:, 1] = np.median(prior, axis=1), known[:, stream.log_weights.argmax()]
    some = rng.permutation(len(table.rows))[: max(len(table.rows) // 8, 8)]
    scouts, heights = _climb(sampler.target.given(table.rows[some], table.weights[some]), starts)
    best = subset(scouts, np.argsort(-heights)[:_CLIMBS])
    best[:, -1] = starts[:, 1]
    return _climb(sampler.target.given(*table), best)


def _climb(density: Density, starts: Floats) -> tuple[Floats, Floats]:
    return climb(density, starts, _CLIMB_STEPS, lambda at: np.zeros(at.shape[1], np.bool_))


def _settled(
    target: Target, population: Population, density: Density, rng: np.random.Generator
) -> Population:
    """Move until the means shift by no more than two independent samples would differ."""
    for run in range(_MOST_RUNS):
        before, population = population, rejuvenate(target, population, density, _ROUNDS, rng)
        old, new = (np.vstack([each.log_density, each.position]) for each in (before, population))
        shifts = (new.mean(axis=1) - old.mean(axis=1)) ** 2 / (2 * new.var(axis=1) / new.shape[1])
        if run and shifts.mean() < 1.5 and shifts[0] < 9:
            return population
    _warn("the particles were still drifting when their moves ended, so draws may be inaccurate")
    return population


def _bridged(
    population: Population, factor: Floats, density: Density, rng: np.random.Generator
) -> float:
    """The log of the density's integral, by a bridge to a Gaussian that one half of the particles
    has centred, and that the other half is weighed against."""
    guide, own = np.array_split(np.arange(population.size), 2)
    centre = subset(population.position, guide).mean(axis=1, keepdims=True)
    constant = np.log(np.diag(factor)).sum() + len(centre) * np.log(2 * np.pi) / 2

    def log_ratio(position: Floats, log_density: Floats) -> Floats:
        white = np.linalg.solve(factor, position - centre)
        return log_density + np.square(white).sum(axis=0) / 2 + constant

    fresh = centre + factor @ rng.standard_normal((len(centre), len(own)))
    theirs = log_ratio(fresh, density(fresh, False).log_density)
    ours = log_ratio(subset(population.position, own), population.log_density[own])

    def imbalance(guess: float) -> float:
        return special.logsumexp(special.log_expit(theirs - guess)) - special.logsumexp(
            special.log_expit(guess - ours)
        )

    if not np.isfinite(theirs.max()):
        return float(ours.min())
    ends = min(theirs.max(), ours.min()) - 50, max(theirs.max(), ours.max()) + 50
    return float(optimize.brentq(imbalance, *ends))
