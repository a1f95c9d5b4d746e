"""A bandit's rows beside data simulated from one posterior draw."""

import numpy as np

from bayesbandit.diagnostics.fit import Fit
from bayesbandit.inference.diagnostics.predictive import Replicates, completed
from bayesbandit.inference.diagnostics.program_sites import Observed
from bayesbandit.inference.smc.population import subset

REPLICATES, MOST_ROWS, FEWEST_ROWS = 200, 20_000, 5


def replicate(fit: Fit) -> list[Replicates]:
    """For each observed site, on the rows or a sample of them. A ValueError says why not."""
    which = fit.some_rows(MOST_ROWS, fit.rng)
    if len(which) < FEWEST_ROWS:
        raise ValueError(f"there are fewer than {FEWEST_ROWS} rows to compare the model with")
    chosen = np.full(REPLICATES + 1, fit.rng.integers(fit.draws))
    positions = [subset(position, chosen) for position in fit.positions]
    found = fit.observed(which)
    comparable = {name: site for name, site in found.items() if _is_comparable(site, found)}
    simulated = fit.simulate(positions, which) if comparable else {}
    sites = []
    for name, site in comparable.items():
        if name in simulated and site.counts.sum() >= FEWEST_ROWS:
            draws = simulated[name].reshape(-1, len(which))
            kept = slice(None) if site.counts.all() else site.counts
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
