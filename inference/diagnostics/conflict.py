"""Conflict between a prior and the data.

On the scale where a parameter's prior is standard normal, data that the prior expects move the
posterior mean with variance 1 - (the posterior variance). A move of many such sds is a conflict;
for normal models this is the prior predictive check of Box (1980). A move to where the prior is
as dense as elsewhere, such as a tiny rate under a flat prior, is none (Evans and Moshonov 2006).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from bayesbandit.inference.diagnostics.checks import Check
from bayesbandit.models.arrays import Floats

FALSE_ALARMS = 0.002
_KNOTS = np.linspace(-2.5, 2.5, 11)
_LEAST_LEARNT = 0.1
"""The variance that a move is always allowed: neither scale nor draws are exact."""
_PULL, _BLUNDER = 0.1, 5.0
"""A prior that pulls the posterior by fewer of its sds does no harm, unless it is so far off as
to suggest wrong units."""
_THIN = 0.5
"""How far below its usual log density a prior counts as thin; for a normal, beyond one sd."""


def prior_conflict(
    names: Sequence[str], prior: Floats, posterior: Floats, thinning: Floats | None = None
) -> Check:
    """`prior` and `posterior` are draws [draws, names], best on an unbounded scale.

    `thinning` is each parameter's mean log prior density under the prior, less that under the
    posterior. Without it, every far move counts.
    """
    pairs = zip(prior.T, posterior.T, strict=True)
    scores = np.array([_normal_scores(before, after) for before, after in pairs])
    surprise = scores.mean(axis=1) / np.sqrt(np.maximum(1 - scores.var(axis=1), _LEAST_LEARNT))
    is_outweighed = (np.abs(scores.mean(axis=1)) * scores.std(axis=1) < _PULL) & (
        np.abs(surprise) < _BLUNDER
    )
    surprise[is_outweighed] = 0.0
    if thinning is not None:
        surprise = np.where(thinning > _THIN, surprise, 0.0)
    worst, limit = int(np.abs(surprise).argmax()), -ndtri(FALSE_ALARMS / 2 / len(names))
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
    growth = max(last / before, 1.001)
    excess = np.maximum(draws - knots[-1], 0) / last
    return np.log1p(excess * (1 - 1 / growth)) / np.log(growth)
