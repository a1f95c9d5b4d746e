"""`Bandit.diagnose`: the sampler's health, the priors against the data, and the model's fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.diagnostics.fit import Fit
from bayesbandit.inference.diagnostics import program_sites
from bayesbandit.inference.diagnostics.checks import Check, Diagnosis, skipped
from bayesbandit.inference.diagnostics.conflict import prior_conflict
from bayesbandit.inference.diagnostics.health import sampler_health
from bayesbandit.inference.diagnostics.predictive import Replicates, completed, predictive_check
from bayesbandit.inference.diagnostics.program_sites import Observed
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.diagnostics.runs import prior_draws
from bayesbandit.inference.smc.population import subset
from bayesbandit.models.arrays import Floats

if TYPE_CHECKING:
    from bayesbandit.bandit.bandit import Bandit

CHAINS, DRAWS = 4, 500
REPLICATES, MOST_ROWS, FEWEST_ROWS = 200, 20_000, 5
AUDITED_ARMS = 3
_PRIOR_DRAWS, _AUDITED_DRAWS = 4000, 50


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
    fit = Fit(bandit, DRAWS, CHAINS, features, seed)
    checks = [_sampler(fit), _prior(fit)]
    try:
        sites = replicate(fit)
    except ValueError as reason:
        sites = []
        checks.append(skipped("fit", f"{str(reason)[0].upper()}{str(reason)[1:]}."))
    else:
        checks.append(predictive_check(sites, [repr(name) for name in fit.names]))
    return BanditDiagnosis((*checks, *([_audit(fit)] if audit else [])), tuple(sites))


def replicate(fit: Fit) -> list[Replicates]:
    """The rows, or a sample of them, beside data simulated from one posterior draw."""
    which = fit.some_rows(MOST_ROWS, fit.rng)
    if len(which) < FEWEST_ROWS:
        raise ValueError(f"there are fewer than {FEWEST_ROWS} rows to compare the model with")
    chosen = np.full(REPLICATES + 1, fit.rng.integers(fit.draws))
    positions = [subset(position, chosen) for position in fit.positions]
    found = program_sites.observed_sites(fit.program.contract, positions[0][:, 0], fit.lines[which])
    comparable = {name: site for name, site in found.items() if _is_comparable(site, found)}
    simulated = fit.simulate(positions, which) if comparable else {}
    sites = []
    for name, site in comparable.items():
        if name in simulated and site.counts.sum() >= FEWEST_ROWS:
            draws, kept = simulated[name].reshape(-1, len(which)), site.counts
            values = completed(site.values, site.censored, draws)
            sites.append(Replicates(name, fit.rows.arm[which][kept], values[kept], draws[1:, kept]))
    if not sites:
        raise ValueError(
            "data cannot be simulated from a likelihood with factors, or with masks that no site "
            "draws; Hurdle and Censored do without both"
        )
    return sites


def _is_comparable(site: Observed, sites: dict[str, Observed]) -> bool:
    """A mask that another site draws, as in a hurdle, is harmless. Any other may pick rows by
    their values, as censoring does, and those would not look like draws."""
    drawn = [other.values != 0 for other in sites.values() if other.counts.all()]
    return bool(site.counts.all()) or any(np.ptp(1 * (mask ^ site.counts)) == 0 for mask in drawn)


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
    return sampler_health(fit.in_chains(sites), particles, float(memory), fit.labels(sites))


def _prior(fit: Fit) -> Check:
    contract = fit.program.contract
    if fit.program.discrete.all():
        return skipped("prior", "The model has no continuous parameter.")
    prior = prior_draws(fit.program, _PRIOR_DRAWS, fit.rng)
    names, after = _coordinates(fit, fit.positions)
    before = by_element(program_sites.coordinates_by_site(contract, prior), 1)[1]
    # A few draws will do for a mean, and a program may have to run once for each.
    few = [prior[:, :DRAWS], *(position[:, :: 4 * CHAINS] for position in fit.positions)]
    densities = by_element(program_sites.prior_densities(contract, np.hstack(few)), 1)[1]
    densities = np.clip(np.nan_to_num(densities), -1e6, 1e6)
    usual = densities[:DRAWS].mean(axis=0)
    now = densities[DRAWS:].reshape(fit.n_groups, -1, len(usual)).mean(axis=1)
    return prior_conflict(names, np.tile(before, fit.n_groups), after, (usual - now).ravel())


def _audit(fit: Fit) -> Check:
    from bayesbandit.inference.diagnostics import nuts

    if fit.program.discrete.all():
        return skipped("audit", "NUTS needs a continuous parameter.")
    weights = np.array([table.weights.sum() for table in fit.tables])
    groups = [group for group in np.argsort(-weights)[:AUDITED_ARMS].tolist() if weights[group]]
    program, seed = fit.program, int(fit.rng.integers(2**31))
    own = [nuts.with_commonest_levels(program, fit.positions[g][:, : fit.draws]) for g in groups]
    if (count := min(position.shape[1] for position in own)) < _AUDITED_DRAWS:
        return skipped(
            "audit", "NUTS cannot move the finite latents, and no value of them is usual."
        )
    try:
        pairs = zip(groups, own, strict=True)
        theirs = [
            nuts.nuts_positions(program, fit.tables[g], guide, seed + g) for g, guide in pairs
        ]
    except RuntimeError as error:
        return skipped("audit", f"NUTS cannot run this program: {error}")
    names, ours = _coordinates(fit, [position[:, :count] for position in own], groups)
    return nuts.agreement(names, ours, _coordinates(fit, theirs, groups)[1])


def _coordinates(
    fit: Fit, positions: list[Floats], groups: list[int] | None = None
) -> tuple[list[str], Floats]:
    """Names and draws [draws, names] of the continuous parameters, group after group."""
    names, columns = [], []
    for group, position in zip(groups or range(fit.n_groups), positions, strict=True):
        sites = program_sites.coordinates_by_site(fit.program.contract, position)
        own, draws = by_element(sites, 1, None if fit.independent else fit.labels(sites))
        names += [
            f"{name} of arm {fit.names[group]!r}" if fit.independent else name for name in own
        ]
        columns.append(draws)
    return names, np.hstack(columns)
