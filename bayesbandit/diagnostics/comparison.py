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

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.diagnostics.fit import Fit
from bayesbandit.inference.diagnostics.arviz_versions import leave_one_out
from bayesbandit.inference.diagnostics.program_sites import Observed, observed_sites
from bayesbandit.models.arrays import Bools, Floats

DRAWS, MOST_ROWS = 2000, 10_000
_UNRELIABLE = 0.7
_MOST_DENSITY = 0.6
"""A normal density that peaks below this also sums to 1 over the whole numbers."""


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
    _check_scales(fits, which, scores)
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


def _check_scales(fits: Mapping[Any, Fit], which: np.ndarray, scores: Floats) -> None:
    """A density stands in for the chance of a whole number only while it is wider than a unit.

    A narrow one can exceed 1, and so beat any chance, however badly it fits.
    """
    exact = np.array([_has_mass(fit, which) for fit in fits.values()])
    # A factor does not say whether it is a density, so it has the benefit of the doubt.
    densities = [[any(s.continuous for s in _sites(fit).values())] for fit in fits.values()]
    narrow = ~exact & densities & (scores > np.log(_MOST_DENSITY))
    unfair = (narrow & exact.any(axis=0)).mean(axis=1)
    if unfair.max() > 0.05:
        dense, discrete = (list(fits)[x.argmax()] for x in (unfair, exact.sum(axis=1)))
        raise ValueError(
            f"{discrete!r} gives some of these rewards a chance where {dense!r} gives only a "
            "density, and one too narrow to stand for a chance, so their scores do not compare. "
            f"If those exact values really recur, {dense!r} is the wrong model"
        )


def _sites(fit: Fit) -> dict[str, Observed]:
    return observed_sites(fit.program.contract, fit.positions[0][:, 0], fit.lines[:MOST_ROWS])


def _has_mass(fit: Fit, which: np.ndarray) -> Bools:
    """Whether each row's reward has a chance of its own, so that the likelihood jumps at it."""
    result = np.zeros(len(which), bool)
    for group, places in fit.groups(which):
        position, lines = fit.positions[group][:, :1].copy(), fit.lines[which[places]]
        step = np.zeros_like(lines)
        step[:, 0] = 1e-14 * np.maximum(np.abs(lines[:, 0]), 1e-14)
        at, *beside = (fit.program.log_likelihood(position, lines + k * step) for k in (0, -1, 1))
        result[places] = ~np.isclose(np.hstack(beside), at, atol=0.01).any(axis=1)
    return result


def _check_comparable(name: Any, fit: Fit, first: Fit) -> None:
    rows, theirs = fit.rows, first.rows.columns
    shared = (rows.columns.keys() & theirs.keys()) - {"features"}
    if not all(np.array_equal(rows.columns[key], theirs[key]) for key in shared) or not np.allclose(
        rows.weight, first.rows.weight
    ):
        raise ValueError(f"{name!r} has seen other rows than the first bandit, or in another order")
    if not len(rows):
        return
    lines = fit.lines[:MOST_ROWS]
    for site, seen in _sites(fit).items():
        is_column = (np.isclose(lines, seen.values[:, None]) | ~seen.counts[:, None]).all(axis=0)
        if seen.continuous and not is_column.any():
            raise ValueError(
                f"the site {site!r} of {name!r} observes a transformed reward, whose density is "
                "on another scale: observe the reward itself, as with LogNormal for its logarithm"
            )
