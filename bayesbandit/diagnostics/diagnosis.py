"""`Bandit.diagnose`: the sampler's health, the priors against the data, and the model's fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.diagnostics.fit import Fit
from bayesbandit.diagnostics.replicates import replicate
from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.diagnostics.checks import Check, Diagnosis, skipped
from bayesbandit.inference.diagnostics.conflict import check_prior
from bayesbandit.inference.diagnostics.health import sampler_health
from bayesbandit.inference.diagnostics.predictive import Replicates, predictive_check
from bayesbandit.inference.diagnostics.program_sites import coordinate_names
from bayesbandit.inference.diagnostics.quantities import Labels, in_chains

if TYPE_CHECKING:
    from bayesbandit.bandit.bandit import Bandit

CHAINS, DRAWS = 4, 500
AUDITED_ARMS = 3
_FEWEST_AUDITED_DRAWS = 50


@dataclass(frozen=True, repr=False)
class BanditDiagnosis(Diagnosis):
    replicates: tuple[Replicates, ...] = ()
    """What the check of the fit compared, for `plot_predictive`."""


def diagnose(
    bandit: "Bandit", features: Any = None, *, audit: bool = False, seed: Any = 0
) -> BanditDiagnosis:
    """With `audit`, Pyro's NUTS is run too: for some seconds on each of the most tried arms."""
    if not bandit.rows().weight.any():
        reason = "There are no rows yet: prior_predictive and calibrate check a model without any."
        return BanditDiagnosis(tuple(skipped(name, reason) for name in ("sampler", "prior", "fit")))
    chains = 1 if isinstance(bandit.posterior, ExactPosterior) else CHAINS
    fit = Fit(bandit, DRAWS, chains, features, seed)
    checks = [_sampler(fit), _prior(fit)]
    try:
        sites = replicate(fit)
    except ValueError as reason:
        sites = []
        checks.append(skipped("fit", f"{str(reason)[0].upper()}{str(reason)[1:]}."))
    else:
        checks.append(predictive_check(sites, [repr(name) for name in fit.names]))
    return BanditDiagnosis((*checks, *([_audit(fit)] if audit else [])), tuple(sites))


def _sampler(fit: Fit) -> Check:
    if fit.exact:
        return Check("sampler", True, "The posterior is exact, so no sampler is involved.")
    pairs = zip(fit.positions, fit.tables, strict=True)
    totals = [
        {"log likelihood": fit.program.total_log_likelihood(position, *table)}
        for position, table in pairs
    ]
    sites = fit.sites() | fit.by_arm(totals)
    memory = max(np.mean([chain.memory for chain in g]) for g in zip(*fit.runs, strict=True))
    particles = fit.runs[0][0].particles
    return sampler_health(in_chains(sites, fit.chains), particles, float(memory), fit.labels(sites))


def _prior(fit: Fit) -> Check:
    posteriors = dict(zip(fit.suffixes, fit.positions, strict=True))
    return check_prior(fit.program, fit.program.contract, posteriors, fit.rng, _plated(fit))


def _audit(fit: Fit) -> Check:
    from bayesbandit.inference.diagnostics import nuts

    if fit.program.discrete.all():
        return skipped("audit", "NUTS needs a continuous parameter.")
    weights = np.array([table.weights.sum() for table in fit.tables])
    groups = [group for group in np.argsort(-weights)[:AUDITED_ARMS].tolist() if weights[group]]
    program, seed = fit.program, int(fit.rng.integers(2**31))
    own = [nuts.with_commonest_levels(program, fit.positions[g][:, : fit.draws]) for g in groups]
    if (count := min(position.shape[1] for position in own)) < _FEWEST_AUDITED_DRAWS:
        return skipped(
            "audit", "NUTS cannot move the finite latents, and no value of them is usual."
        )
    try:
        pairs = zip(groups, own, strict=True)
        theirs = [nuts.nuts_positions(program, fit.tables[g], x, seed + g) for g, x in pairs]
    except RuntimeError as error:
        return skipped("audit", f"NUTS cannot run this program: {error}")
    names = coordinate_names(program.contract, _plated(fit))
    return nuts.agreement(
        [name + fit.suffixes[group] for group in groups for name in names],
        np.vstack([position[~program.discrete, :count] for position in own]).T,
        np.vstack([position[~program.discrete] for position in theirs]).T,
    )


def _plated(fit: Fit) -> Labels | None:
    """The arms' names, for the sites that have an entry for each arm in one group's position."""
    return None if fit.independent else fit.labels(fit.program.contract.latents)
