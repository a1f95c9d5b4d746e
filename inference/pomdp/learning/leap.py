"""Go straight to the posterior's modes, and do not temper towards them.

Tempering takes about sqrt(dim) steps for each doubling of the data, each with many gradients at all
particles. Here particles start from Laplace approximations, in the coordinates of a `Warp`. With
few parameters, importance weights make them exact. With many, Metropolis moves run until they stop
drifting, and the evidence comes from bridge sampling (Meng and Wong 1996).
"""

import warnings

import numpy as np
from scipy import optimize, special

from bayesbandit.inference.pomdp.learning.warp import Warp, log_normal
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.smc.mixture import Mixture
from bayesbandit.inference.smc.moves.gaussian import fit_gaussian
from bayesbandit.inference.smc.moves.rounds import rejuvenate
from bayesbandit.inference.smc.population import Population, drawn
from bayesbandit.inference.smc.sampler import AccuracyWarning
from bayesbandit.inference.smc.target import Density
from bayesbandit.inference.weights import effective_size, resample

_ROUNDS, _MOST_RUNS = 12, 6
"""Of moves in one run, and the runs."""
_FIRST_STEP = 0.4
"""Of Hamiltonian moves: about what they settle on with hundreds of parameters."""
_FIRST_SPREAD = 0.75
"""Of the approximation's own. A skewed posterior has steep walls, where a particle would stick."""


def by_weights(
    warp: Warp, density: Density, size: int, rng: np.random.Generator
) -> Population | None:
    """Importance sampling with heavy tails. None if it keeps less than half of the particles."""
    proposal = Mixture(np.ones(1), np.zeros((1, warp.dim)), np.eye(warp.dim)[None])
    start = proposal.draw(size, rng)
    population = drawn(start, proposal.log_density(start))
    population = population.reweighted(density(start, False).log_density)
    return population if effective_size(population.weights) >= size / 2 else None


def by_moves(
    warp: Warp, density: Density, size: int, rng: np.random.Generator
) -> Population | None:
    """None if most of the approximation is impossible."""
    white = _FIRST_SPREAD * rng.standard_normal((warp.plain.dim, size))
    start = warp.placed(white, rng.permutation(resample(warp.estimate.shares, size, rng)), rng)
    population = drawn(start, density(start, False).log_density)._replace(step=_FIRST_STEP)
    if np.mean(population.log_density > -np.inf) < 0.5:
        return None
    with progress_bar("fitting", _MOST_RUNS) as report:
        for run in range(_MOST_RUNS):
            before, population = population, rejuvenate(warp, population, density, _ROUNDS, rng)
            if run and _are_alike(before, population) and _have_jumped(warp, before, population):
                break
            report(run + 1)
        else:
            warn("the particles had not settled, within modes or between them, when moves ended")
    return population._replace(log_normaliser=_bridged(population, density, rng))


def warn(finding: str) -> None:
    warnings.warn(
        f"{finding}, so draws may be inaccurate. Priors that tell the hidden states apart avoid "
        "this.",
        AccuracyWarning,
        stacklevel=7,
    )


def _are_alike(first: Population, second: Population) -> bool:
    """Whether their means differ by no more than those of two independent samples would: on
    average over the coordinates, and within 3 standard errors in the log density."""
    old, new = (np.vstack([each.log_density, each.position]) for each in (first, second))
    shifts = (new.mean(axis=1) - old.mean(axis=1)) ** 2 / (2 * new.var(axis=1) / second.size)
    return bool(shifts.mean() < 1.5 and shifts[0] < 9)


def _have_jumped(warp: Warp, before: Population, after: Population) -> bool:
    """Whether a tenth as many changed their mode as fresh draws would, or those are only a few."""
    old, new = warp.modes(before.position), warp.modes(after.position)
    expected = after.size - np.square(np.bincount(new)).sum() / after.size
    return bool(np.count_nonzero(old != new) >= expected // 10)


def _bridged(population: Population, density: Density, rng: np.random.Generator) -> float:
    """The log of the density's integral, by a bridge to a Gaussian that is fitted to one half of
    the particles, and that the other half is weighed against."""
    guide, own = (part.copy() for part in np.array_split(population.position, 2, axis=1))
    gaussian = fit_gaussian(guide, density(guide, True).gradient)
    log_volume = np.log(gaussian.scale).sum() + np.log(gaussian.variances).sum() / 2
    noise = rng.standard_normal(own.shape)
    theirs = density(gaussian.mean + gaussian.colour(noise), False).log_density
    theirs += log_volume - log_normal(noise)
    ours = population.log_density[guide.shape[1] :] + log_volume
    ours -= log_normal(gaussian.whiten(own - gaussian.mean))

    def imbalance(guess: float) -> float:
        above, below = special.log_expit(theirs - guess), special.log_expit(guess - ours)
        return special.logsumexp(above) - special.logsumexp(below)

    if not np.isfinite(theirs.max()):
        return float(ours.min())
    ends = min(theirs.max(), ours.min()) - 50, max(theirs.max(), ours.max()) + 50
    return float(optimize.brentq(imbalance, *ends))
