"""What a bandit tells in pandas' tables. Nothing else in this package needs pandas."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.bandit.state import State
from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.values import check_level
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.policies.choosing import chances
from bayesbandit.policies.selection import inclusion
from bayesbandit.policies.situation import MOST_VALUES, Situation, read_values

# Behind a figure that has no formula. Those of particles cost more, and many arms get fewer.
_DRAWS, _PARTICLE_DRAWS, _FEWEST_DRAWS = 20_000, 10_000, 1000
_NO_LOSS = 2e-5
"""In sds: a smaller expected loss is within the error of quadrature."""


def summary_of(state: State, features: Any, level: float) -> pd.DataFrame:
    check_level(level)
    view, active, tries = state.view(features), state.arms.active, state.learner.tries()
    posterior, tails = view.posterior, [(1 - level) / 2, (1 + level) / 2]
    if isinstance(posterior, ExactPosterior):
        marginals = posterior.marginals(view.features)
        mean, sd = posterior.mean_values(view.features), marginals.sds()
        lower, upper = map(marginals.quantiles, tails)
        if posterior.independent and (contest := marginals.contest(active)):
            p_best, loss = contest.chances, contest.best_value - mean
            loss[loss < _NO_LOSS * sd] = 0.0
        else:
            p_best, loss = _chances_and_losses(_values(view, _DRAWS), active)
    else:
        values = _values(view, _PARTICLE_DRAWS)
        mean, sd, (lower, upper) = values.mean(0), values.std(0), np.quantile(values, tails, axis=0)
        p_best, loss = _chances_and_losses(values, active)
    whole = np.round(tries)
    columns = {
        "n": whole.astype(np.int64) if np.allclose(tries, whole, rtol=1e-9) else tries,
        "mean": mean,
        "sd": sd,
        "lower": lower,
        "upper": upper,
        "p_best": p_best,
        # A retired arm that is better than all others would seem the one to choose.
        "expected_loss": loss if active is None else np.where(active, loss, np.nan),
    }
    return pd.DataFrame(columns, index=arm_index(state.arms.names))


def _values(view: Situation, most: int) -> Floats:
    count = min(max(MOST_VALUES // view.n_arms, _FEWEST_DRAWS), most)
    return read_values(view.posterior, count, view.features, view.rng)


def _chances_and_losses(values: Floats, active: Bools | None) -> tuple[Floats, Floats]:
    best = (values if active is None else values[:, active]).max(axis=1, keepdims=True)
    each = np.full(len(values), 1 / len(values))
    return inclusion(values, each, 1, active), each @ (best - values)


def probabilities_of(state: State, features: Any, among: Any, k: int) -> pd.Series:
    view, posterior = state.view(features), state.learner.posterior
    view.available = state.arms.available(among, k)
    view.cache = copy.deepcopy(state.cache, memo={id(posterior): posterior})
    odds = chances(state.policy, view, _DRAWS, k)
    return pd.Series(odds, arm_index(state.arms.names), name="probability")


def log_of(state: State) -> pd.DataFrame:
    """The rows, in the names and levels that they came with."""
    rows, slots = state.learner.history.rows(), state.encoder.slots or ()
    table: dict[str, Any] = {"arm": arm_index(state.arms.names).take(rows.arm)}
    table |= {name: column for name, column in rows.columns.items() if name != "features"}
    table.setdefault("weight", rows.weight)
    table.setdefault("time", rows.time if state.learner.clock.in_steps else moments(rows.time))
    vectors = rows.columns["features"] if len(rows) and slots else np.empty((0, len(slots)))
    for name in state.encoder.names:
        places = [place for place, slot in enumerate(slots) if slot[0] == name]
        levels, column = [slots[place][1] for place in places], vectors[:, places[0]]
        if levels != [None]:
            column = pd.Categorical.from_codes(vectors[:, places].argmax(axis=1), pd.Index(levels))
        table[feature_column(name, table)] = column
    return pd.DataFrame(table)


def arm_index(names: Iterable[Any]) -> pd.Index:
    return pd.Index(names, name="arm", tupleize_cols=False)


def feature_column(name: Any, table: dict[str, Any]) -> str:
    """A feature without a name, or with one that is taken, gets a prefix."""
    while not isinstance(name, str) or name in table:
        name = f"feature_{name}"
    return name


def moments(seconds: np.ndarray) -> Any:
    return pd.to_datetime(np.round(seconds * 1e6), unit="us", utc=True, errors="coerce")
