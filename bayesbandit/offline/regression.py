"""A reward model's predictions for logged rows, each from a fit that has not seen that row.

Such cross-fitting (Chernozhukov et al. 2018) keeps a flexible model from explaining away the very
residuals that are to correct it. It costs FOLDS fits, and a prediction for each context.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.bandit.features import Encoder
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats
from bayesbandit.models.conjugate import Normal
from bayesbandit.models.linear import Linear
from bayesbandit.offline.targets import Target

FOLDS = 5
_BLOCK = 2**20
"""Rows times arms that are predicted at once."""


def cross_fit(
    target: Target, model: Callable[..., Any] | None, features: Any, seed: Any
) -> tuple[Floats, Floats]:
    """In each row, the expected reward of the logged arm, and that of the policy's choice."""
    log, rng = target.log, np.random.default_rng(seed)
    if model is None:
        model = Normal() if features is None else Linear()
    n_arms, columns = len(log.arms.names), {"reward": log.reward, **log.columns}
    prior = make_posterior(model, n_arms)
    if missing := [name for name in prior.columns if name not in columns]:
        raise ValueError(f"the model needs the column {missing[0]!r}: give it by keyword")
    if prior.contextual:
        if features is None:
            raise ValueError("the model is contextual, so it needs features")
        columns["features"] = Encoder().encode_many(features)[0]
        if len(columns["features"]) != len(log):
            raise ValueError(f"features has {len(columns['features'])} rows for {len(log)} rewards")
    rows, fold = Rows.of(log.arm, **columns), rng.permutation(len(log)) % FOLDS
    logged, chosen = np.empty(len(log)), np.empty(len(log))
    with progress_bar("fitting the reward model", FOLDS) as report:
        for index in range(FOLDS):
            posterior = make_posterior(model, n_arms, seed=int(rng.integers(2**63)))
            # Rows held out by weight keep their numbers, for the model's errors to name.
            posterior.update(replace(rows, weight=1.0 * (fold != index)))
            held_out = np.flatnonzero(fold == index)
            for block in np.array_split(held_out, 1 + len(held_out) * n_arms // _BLOCK):
                values = _predict(posterior, rows[block])
                logged[block] = values[np.arange(len(block)), log.arm[block]]
                chosen[block] = (target.chances[target.kind[block]] * values).sum(axis=1)
            report(index + 1)
    return logged, chosen


def _predict(posterior: Any, rows: Rows) -> Floats:
    """[rows, arms]"""
    if not posterior.contextual:
        return np.tile(posterior.mean_values(None), (len(rows), 1))
    contexts, which = np.unique(rows.columns["features"], axis=0, return_inverse=True)
    return np.array([posterior.mean_values(context) for context in contexts])[which]
