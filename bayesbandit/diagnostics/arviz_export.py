"""A bandit's posterior in the form that the installed ArviZ takes."""

import warnings
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.diagnostics.fit import Fit
from bayesbandit.inference.diagnostics.arviz_versions import inference_data
from bayesbandit.inference.diagnostics.quantities import in_chains
from bayesbandit.inference.values import whole
from bayesbandit.models.arrays import Floats, Ints

Groups = dict[str, dict[str, Any]]

_NUMBERS, _MOST_NUMBERS = 40_000_000, 1_000_000_000
"""In a group with a draw for each row: by default 320 MB, and on request 8 GB."""
_MOST_CHAINS = 1000


def to_arviz(
    bandit: Bandit,
    draws: int = 500,
    features: Any = None,
    *,
    chains: int = 4,
    rows: int | None = None,
    seed: Any = 0,
) -> Any:
    """Posterior, prior, predictive draws, pointwise log likelihood and data, by arm name.

    The first chain is the bandit's own posterior, and the others are independent runs on its
    rows. The groups that have a draw for each row hold a random sample of at most `rows` rows:
    by default as many as fit in 320 MB, with a warning if that is not all.
    """
    chains = whole(chains, "chains", 1, _MOST_CHAINS)
    fit = Fit(bandit, whole(draws, "the number of draws", 1), chains, features, seed)
    which = _exported_rows(fit, rows)
    sites, prior = fit.sites(), fit.prior_positions(draws)
    groups: Groups = {
        "posterior": in_chains(sites, chains),
        "prior": in_chains(fit.sites(prior), 1),
    }
    coords: dict[str, Any] = {"arm": _coordinates(fit.names)}
    dims = {name: ["arm"] for name in fit.labels(sites)}
    if len(which):
        by_row = _row_groups(fit, which, prior, np.array(coords["arm"]))
        dims |= {name: ["row"] for group in by_row.values() for name in group}
        groups, coords["row"] = groups | by_row, np.arange(len(which))
    return inference_data(groups, coords, dims)


def _coordinates(names: list[Any]) -> list[Any]:
    """Of one type, and distinct even for the arms 1 and "1"."""
    if {type(name) for name in names} in ({int}, {float}):
        return names
    texts = list(map(str, names))
    return texts if len(set(texts)) == len(texts) else list(map(repr, names))


def _exported_rows(fit: Fit, most: int | None) -> Ints:
    """A row of weight 3 is three rows, so that leaving one out means what it usually does."""
    limit = _NUMBERS // (fit.draws * fit.chains) if most is None else whole(most, "rows", 0)
    total = int(fit.rows.weight.sum())
    whole(min(limit, total) * fit.draws * fit.chains, "rows times draws", 0, _MOST_NUMBERS)
    if most is None and total > limit:
        warnings.warn(
            f"the log likelihood and the predictive draws are for a random {limit:,} of the "
            f"{total:,} rows, and so are sums over them such as LOO: rows= sets their number",
            stacklevel=4,
        )
    # The same rows then give the same sample under any model, as `arviz.compare` needs.
    return fit.some_rows(limit, np.random.default_rng(0))


def _row_groups(fit: Fit, which: Ints, prior: list[Floats], arms: np.ndarray) -> Groups:
    rows, found = fit.rows[which], fit.observed(which)
    observed = {name: np.where(site.counts, site.values, np.nan) for name, site in found.items()}

    def predicted(positions: list[Floats]) -> dict[str, Floats]:
        drawn = fit.simulate(positions, which) if found else {}
        for name, values in drawn.items():
            values[:, ~found[name].counts] = np.nan
        return drawn

    constants = {name: column for name, column in rows.columns.items() if name != "reward"}
    return {
        "log_likelihood": in_chains({"reward": fit.log_likelihood(which)}, fit.chains),
        "posterior_predictive": in_chains(predicted(fit.positions), fit.chains),
        "prior_predictive": in_chains(predicted(prior), 1),
        "observed_data": {"reward": rows.columns["reward"]} | observed,
        "constant_data": {"arm_of_row": arms[rows.arm], **constants},
    }
