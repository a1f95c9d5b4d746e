"""Conflict between a prior and the data.

On the scale where a parameter's prior is standard normal, data that the prior expects move the
posterior mean with variance 1 - (the posterior variance). A move of many such sds is a conflict;
for normal models this is the prior predictive check of Box (1980). A move to where the prior is
as dense as elsewhere, such as a tiny rate under a flat prior, is none (Evans and Moshonov 2006).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from bayesbandit.inference.diagnostics.checks import Check, skipped
from bayesbandit.inference.diagnostics.program_sites import coordinate_names, prior_densities
from bayesbandit.inference.diagnostics.quantities import Labels, by_element
from bayesbandit.inference.diagnostics.runs import prior_draws
from bayesbandit.inference.programs.contract import Contract
from bayesbandit.inference.smc.target import Target
from bayesbandit.models.arrays import Floats

_FALSE_ALARMS = 0.002
_PRIOR_DRAWS = 4000
_KNOTS = np.linspace(-2.5, 2.5, 11)
"""The normal scores at which so many draws give a prior's quantiles well."""
_FOR_A_MEAN = 8
"""Every so many draws will do for a mean density, and a program may have to run once for each."""
_LOG_DENSITY = 1e6
"""The largest that counts, so that one infinite density does not decide a mean."""
_LEAST_LEARNT = 0.1
"""The variance that a move is always allowed: neither scale nor draws are exact."""
_PULL, _BLUNDER = 0.1, 5.0
"""A prior that pulls the posterior by fewer of its sds does no harm, unless it is so far off as
to suggest wrong units."""
_THIN = 0.5
"""How far below its usual log density a prior counts as thin; for a normal, beyond one sd."""


def check_prior(
    target: Target,
    contract: Contract,
    posteriors: Mapping[str, Floats],
    rng: np.random.Generator,
    labels: Labels | None = None,
) -> Check:
    """`posteriors` are positions [dim, draws] under one prior, by what follows their parameters'
    names, such as " of arm 'b'". `contract` describes the sites of `target`."""
    if target.discrete.all():
        return skipped("prior", "The model has no continuous parameter.")

    def usual_densities(positions: list[Floats]) -> Floats:
        few = np.hstack([position[:, ::_FOR_A_MEAN] for position in positions])
        each = np.nan_to_num(by_element(prior_densities(contract, few), 1)[1])
        each = each.clip(-_LOG_DENSITY, _LOG_DENSITY)
        return each.reshape(len(positions), -1, each.shape[1]).mean(axis=1)

    prior, positions = prior_draws(target, _PRIOR_DRAWS, rng), list(posteriors.values())
    names, before = coordinate_names(contract, labels), prior[~target.discrete].T
    after = np.hstack([position[~target.discrete].T for position in positions])
    thinning = (usual_densities([prior]) - usual_densities(positions)).ravel()
    return prior_conflict([n + of for of in posteriors for n in names], before, after, thinning)


def prior_conflict(
    names: Sequence[str], prior: Floats, posterior: Floats, thinning: Floats | None = None
) -> Check:
    """`prior` and `posterior` are draws [draws, names], best on an unbounded scale. The prior's
    columns repeat if it has fewer.

    `thinning` is each parameter's mean log prior density under the prior, less that under the
    posterior. Without it, every far move counts.
    """
    move, sd, learnt = np.empty((3, len(names)))
    for column, before in enumerate(prior.T):
        alike = slice(column, None, prior.shape[1])
        scores = _normal_scores(before, posterior[:, alike])
        move[alike], sd[alike] = scores.mean(axis=0), scores.std(axis=0)
        learnt[alike] = _learnt(scores)
    surprise = move / np.sqrt(learnt)
    surprise[(np.abs(move) * sd < _PULL) & (np.abs(surprise) < _BLUNDER)] = 0.0
    if thinning is not None:
        surprise = np.where(thinning > _THIN, surprise, 0.0)
    worst, limit = int(np.abs(surprise).argmax()), -ndtri(_FALSE_ALARMS / 2 / len(names))
    figures = {"surprise": float(abs(surprise[worst])), "limit": float(limit)}
    if abs(surprise[worst]) <= limit:
        return Check("prior", True, "No prior is at odds with the data.", "", figures)
    side = "higher" if surprise[worst] > 0 else "lower"
    others = int((np.abs(surprise) > limit).sum()) - 1
    finding = (
        f"The data put {names[worst]} much {side} than its prior expected, by "
        f"{abs(surprise[worst]):.1f} standard deviations."
    ) + f" {others} more conflict with their priors." * (others > 0)
    remedy = "Check the units of the data; then move that prior, or widen it."
    return Check("prior", False, finding, remedy, figures)


def _learnt(scores: Floats) -> Floats:
    """The variance of the move: for a normal posterior, 1 less its own.

    Under a heavy-tailed prior, a few rows leave one that has moved far but trails back to the
    prior's bulk. Its variance would say that nothing was learnt, so its far side counts as well.
    """
    beyond = (scores - np.median(scores, axis=0)) * np.sign(scores.mean(axis=0))
    far_variance = 2 * (beyond.clip(min=0) ** 2).mean(axis=0)
    return np.maximum(np.abs(1 - scores.var(axis=0)), 1 - far_variance).clip(min=_LEAST_LEARNT)


def _normal_scores(prior: Floats, draws: Floats) -> Floats:
    """`draws` on the scale where `prior` is standard normal."""
    knots = np.quantile(prior, ndtr(_KNOTS))
    if not (np.diff(knots) > 0).all():
        return np.zeros_like(draws)
    return np.interp(draws, knots, _KNOTS) + _beyond(knots, draws) - _beyond(-knots[::-1], -draws)


def _beyond(knots: Floats, draws: Floats) -> Floats:
    """How many sds `draws` lie above the last knot. In a heavy tail each sd is longer than the one
    before, and is taken to keep growing by the same factor."""
    before, last = np.diff(knots[-5::2])
    growth = max(last / before, 1.001)  # at 1 the formula is 0 / 0
    excess = np.maximum(draws - knots[-1], 0) / last
    return np.log1p(excess * (1 - 1 / growth)) / np.log(growth)
