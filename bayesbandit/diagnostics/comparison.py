"""Compare models of the same rows, by their evidence and by leaving one row out.

The evidence scores the prior as well as the likelihood. PSIS-LOO (Vehtari, Gelman and Gabry 2017)
scores predictions of a further row, and costs draws x distinct rows.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesbandit.bandit import Bandit
from bayesbandit.diagnostics.fit import Fit
from bayesbandit.inference.diagnostics.arviz_versions import leave_one_out
from bayesbandit.inference.diagnostics.program_sites import observed_sites
from bayesbandit.models.arrays import Floats

DRAWS, MOST_ROWS = 2000, 10_000
_UNRELIABLE = 0.7


def compare_models(bandits: Mapping[Any, Bandit], *, seed: Any = 0) -> pd.DataFrame:
    """A row for each named bandit, the best predictor first. All must have seen the same rows.

    `loo` is the summed log score, `loo_gap` its distance from the best and `gap_se` the standard
    error of that; `unreliable` counts rows whose Pareto k is above 0.7. `probability` is by the
    evidence, if the models were equally likely at first.
    """
    if not isinstance(bandits, Mapping) or len(bandits) < 2:
        raise ValueError('give two or more bandits by name, as in {"normal": a, "revenue": b}')
    if others := [name for name, bandit in bandits.items() if not isinstance(bandit, Bandit)]:
        raise ValueError(f"{others[0]!r} is no Bandit: give each model to one, with the same rows")
    with ExitStack() as held:
        for bandit in sorted(bandits.values(), key=id):  # one order, or two callers could deadlock
            held.enter_context(bandit.lock)
        return _compare(bandits, seed)


def _compare(bandits: Mapping[Any, Bandit], seed: Any) -> pd.DataFrame:
    fits = {name: Fit(bandit, DRAWS, 1, None, seed) for name, bandit in bandits.items()}
    first = next(iter(fits.values()))
    for name, fit in fits.items():
        _check_comparable(name, fit, first)
    which = first.some_rows(MOST_ROWS, first.rng)
    if len(which) < 2:
        raise ValueError("models cannot be compared on fewer than two rows")
    scores, shapes = np.stack([_scores(fit, which) for fit in fits.values()], axis=1)
    # A sample of the rows stands for all of them.
    scale = first.rows.weight.sum() / len(which)
    gaps = scores[scores.sum(axis=1).argmax()] - scores
    evidence = np.array([fit.posterior.log_evidence() for fit in fits.values()])
    columns = {
        "loo": scale * scores.sum(axis=1),
        "loo_gap": scale * gaps.sum(axis=1),
        "gap_se": scale * np.sqrt(len(which) * gaps.var(axis=1)),
        "unreliable": (shapes > _UNRELIABLE).sum(axis=1),
        "log_evidence": evidence,
        "probability": softmax(evidence),
    }
    return pd.DataFrame(columns, pd.Index(list(fits), name="model")).sort_values("loo_gap")


def _scores(fit: Fit, which: np.ndarray) -> Floats:
    """The scores and Pareto k, [2, rows]; equal rows are scored once."""
    keys = np.column_stack([fit.rows.arm[which], fit.lines[which]])
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.array(leave_one_out(fit.log_likelihood(which[firsts])))[:, kinds]


def _check_comparable(name: Any, fit: Fit, first: Fit) -> None:
    rows, rewards = fit.rows, fit.rows.columns["reward"]
    if not np.array_equal(rewards, first.rows.columns["reward"]) or not np.allclose(
        rows.weight, first.rows.weight
    ):
        raise ValueError(f"{name!r} has seen other rows than the first bandit, or in another order")
    if not len(rows):
        return
    lines = fit.lines[:MOST_ROWS]
    for site, seen in observed_sites(fit.program.contract, fit.positions[0][:, 0], lines).items():
        is_column = (np.isclose(lines, seen.values[:, None]) | ~seen.counts[:, None]).all(axis=0)
        if seen.continuous and not is_column.any():
            raise ValueError(
                f"the site {site!r} of {name!r} observes a transformed reward, whose density is "
                "on another scale: observe the reward itself, as with LogNormal for its logarithm"
            )
