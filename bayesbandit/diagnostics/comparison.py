"""Compare models of the same rows, by their evidence and by leaving one row out.

The evidence scores the prior as well as the likelihood. PSIS-LOO (Vehtari, Gelman and Gabry 2017)
scores predictions of a further row, and costs draws x distinct rows.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.diagnostics.fit import Fit
from bayesbandit.inference.diagnostics.arviz_versions import leave_one_out
from bayesbandit.inference.diagnostics.program_sites import Observed
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Bools, Floats, Ints

DRAWS, MOST_ROWS = 2000, 10_000
_ROWS_AT_ONCE = 500
_UNRELIABLE = 0.7
"""Pareto k."""
_MOST_DENSITY = 0.6
"""A normal density that peaks below this also sums to 1 over the whole numbers."""
_MOST_UNFAIR = 0.05
"""The share of rows in which a narrower density may meet a chance."""
_NUDGE, _JUMP = 1e-14, 0.01
"""A relative change of a reward, and a change of its log likelihood that no density makes then."""


class _Scored(NamedTuple):
    """Each field has an entry for each row."""

    scores: Floats
    pareto_k: Floats
    has_mass: Bools
    is_density: Bools
    """A factor does not say whether it is one, so it has the benefit of the doubt."""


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
    fits = {name: Fit(bandit, DRAWS, seed=seed) for name, bandit in bandits.items()}
    first = next(iter(fits.values()))
    for name, fit in fits.items():
        _check_same_rows(name, fit.rows, first.rows)
    which = first.some_rows(MOST_ROWS, first.rng)
    if len(which) < 2:
        raise ValueError("models cannot be compared on fewer than two rows")
    each = [_scored(name, fit, which) for name, fit in fits.items()]
    scored = _Scored(*map(np.array, zip(*each, strict=True)))
    _check_scales(list(fits), scored)
    scores = scored.scores
    # A sample of the rows stands for all of them.
    scale = first.rows.weight.sum() / len(which)
    gaps = scores[scores.sum(axis=1).argmax()] - scores
    evidence = np.array([fit.posterior.log_evidence() for fit in fits.values()])
    columns = {
        "loo": scale * scores.sum(axis=1),
        "loo_gap": scale * gaps.sum(axis=1),
        "gap_se": scale * np.sqrt(len(which) * gaps.var(axis=1)),
        "unreliable": (scored.pareto_k > _UNRELIABLE).sum(axis=1),
        "log_evidence": evidence,
        "probability": softmax(evidence),
    }
    return pd.DataFrame(columns, pd.Index(list(fits), name="model")).sort_values("loo_gap")


def _scored(name: Any, fit: Fit, which: Ints) -> _Scored:
    """Equal rows are scored once."""
    keys = np.column_stack([fit.rows.arm[which], fit.lines[which]])
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sites = fit.observed(distinct := which[firsts])
    _check_untransformed(name, sites, fit.lines[distinct])
    blocks = np.array_split(distinct, -(-len(distinct) // _ROWS_AT_ONCE))
    scores, shapes = np.hstack([leave_one_out(fit.log_likelihood(block)) for block in blocks])
    has_mass = _has_mass(fit, distinct)[kinds]
    is_continuous = any(site.continuous for site in sites.values())
    return _Scored(scores[kinds], shapes[kinds], has_mass, ~has_mass & is_continuous)


def _has_mass(fit: Fit, which: Ints) -> Bools:
    """Whether each row's reward has a chance of its own, so that the likelihood jumps at it."""
    nudged = np.stack([fit.lines[which]] * 3, axis=1)
    nudged[..., 0] += _NUDGE * np.maximum(np.abs(nudged[..., 0]), _NUDGE) * [0, -1, 1]
    found = np.empty((len(which), 3))
    for group, places in fit.groups(which):
        position, lines = fit.positions[group][:, :1].copy(), np.concatenate(nudged[places])
        found[places] = fit.program.log_likelihood(position, lines).reshape(-1, 3)
    at, below, above = found.T
    return ~(np.isclose(below, at, atol=_JUMP) | np.isclose(above, at, atol=_JUMP))


def _check_scales(names: list[Any], scored: _Scored) -> None:
    """A density stands in for the chance of a whole number only while it is wider than a unit.

    A narrow one can exceed 1, and so beat any chance, however badly it fits. The fields of
    `scored` are [models, rows].
    """
    narrow = scored.is_density & (scored.scores > np.log(_MOST_DENSITY))
    unfair = (narrow & scored.has_mass.any(axis=0)).mean(axis=1)
    if unfair.max() > _MOST_UNFAIR:
        dense, discrete = names[unfair.argmax()], names[scored.has_mass.sum(axis=1).argmax()]
        raise ValueError(
            f"{discrete!r} gives some of these rewards a chance where {dense!r} gives only a "
            "density, and one too narrow to stand for a chance, so their scores do not compare. "
            f"If those exact values really recur, {dense!r} is the wrong model"
        )


def _check_same_rows(name: Any, rows: Rows, first: Rows) -> None:
    shared = (rows.columns.keys() & first.columns.keys()) - {"features"}
    are_alike = all(np.array_equal(rows.columns[key], first.columns[key]) for key in shared)
    if not (are_alike and np.allclose(rows.weight, first.weight)):
        raise ValueError(f"{name!r} has seen other rows than the first bandit, or in another order")


def _check_untransformed(name: Any, sites: dict[str, Observed], lines: Floats) -> None:
    for site, seen in sites.items():
        is_column = (np.isclose(lines, seen.values[:, None]) | ~seen.counts[:, None]).all(axis=0)
        if seen.continuous and not is_column.any():
            raise ValueError(
                f"the site {site!r} of {name!r} observes a transformed reward, whose density is "
                "on another scale: observe the reward itself, as with LogNormal for its logarithm"
            )
