"""Bayes-adaptive planning by sampled models (Wang, Won, Hsu and Lee 2012).

A few models from the posterior join the hidden state. The result is an ordinary POMDP whose belief
also weighs the models, so its optimal policy probes the unknown just as far as that pays. It has
models x states states.
"""

from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.learning import Ensemble, POMDPPosterior
from bayesbandit.inference.values import whole
from bayesbandit.models.arrays import Floats, Ints

_CANDIDATES = 8
"""Draws to choose each model from."""


def bayes_adaptive(posterior: POMDPPosterior, models: int = 32, seed: Any = 0) -> Ensemble:
    """The POMDP in which one of `models` posterior draws is the hidden truth. Pass it to `solve`.

    The solver's bounds are for these draws, which stand in for the posterior. Like every policy,
    this one learns from observations alone: return the reward from `observation` if it tells.
    """
    return ensemble(posterior, whole(models, "models", 1, 10**5), np.random.default_rng(seed))


def ensemble(posterior: POMDPPosterior, count: int, rng: np.random.Generator) -> Ensemble:
    """Draws that are spread evenly over the posterior. Equal ones become one model."""
    check_posterior(posterior)
    each = max(_CANDIDATES, posterior.particles // count)
    position = posterior.positions(each * count, rng)
    sites = posterior.parameters.sites(position)
    points = np.hstack([sites[n].reshape(each * count, -1) for n in posterior.parameters.names])
    scaled = points / (points.std(axis=0) + 1e-300)
    chosen = np.array([rng.choice(cell) for cell in _strata(scaled, np.arange(len(points)), count)])
    _, firsts, copies = np.unique(points[chosen], axis=0, return_index=True, return_counts=True)
    return Ensemble(posterior.parameters, position[:, chosen[firsts]], copies / count)


def check_posterior(posterior: Any) -> None:
    if not isinstance(posterior, POMDPPosterior):
        raise ValueError(
            f"expected what learn returns, not {posterior!r}: learn(program) gives the prior"
        )


def _strata(points: Floats, members: Ints, count: int) -> list[Ints]:
    """`count` equal cells, each cut across the coordinate in which its points differ most."""
    if count == 1:
        return [members]
    order = members[np.argsort(points[members, points[members].var(axis=0).argmax()])]
    cut = len(members) * (count // 2) // count
    return _strata(points, order[:cut], count // 2) + _strata(points, order[cut:], -(-count // 2))
