"""What an experiment is created with, and which a worker that joins it must not contradict."""

import copy
import datetime
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.saving import _describe
from bayesbandit.experiment.database import Database
from bayesbandit.experiment.journal import Journal, to_json
from bayesbandit.experiment.layout import Layout, names_in
from bayesbandit.experiment.outcomes import outcomes_of
from bayesbandit.experiment.replica import to_bytes
from bayesbandit.inference.values import listed, number


def open_journal(database: Database, name: str, bandit: Bandit | None, *terms: Any) -> Journal:
    """Find the experiment, or create it. `terms` are the timeout and the defaults."""
    if bandit is None or name in Journal.all_in(database):
        return Journal.find(database, name)
    settings, first = _settings_of(bandit, *terms), copy.copy(bandit)
    first.propensities = True
    Layout.of(bandit).check(bandit.model, settings)
    return Journal.create(database, name, settings, to_bytes(first))


def _settings_of(
    bandit: Bandit, timeout: Any, default_reward: Any, default_columns: Mapping[str, Any] | None
) -> dict[str, Any]:
    """They hold all that the log needs, so reading it takes no model."""
    posterior, clock = bandit.posterior, bandit._learner.clock
    columns = {**dict.fromkeys(posterior.columns), **posterior.optional_columns}
    settings = {
        "arms": bandit.arms,
        "features": names_in(bandit._encoder),
        "columns": columns,
        "policy": _describe(bandit.policy, "policies"),
        "half_life": [clock.half_life, clock.in_steps],
        "seed": bandit._learner.seed,
        "timeout": _seconds(timeout),
        "default": None,
    }
    if timeout is not None:
        settings["default"] = _default(default_reward, default_columns, columns)
    elif default_reward is not None or default_columns is not None:
        raise ValueError("a default reward needs a timeout")
    return settings


def check_agreement(
    journal: Journal,
    policy: Any,
    timeout: Any,
    default_reward: Any,
    default_columns: Mapping[str, Any] | None,
) -> None:
    """What is None is left to the experiment."""
    if policy is not None:
        _check_same(journal, "policy", _describe(policy, "policies"))
    if timeout is not None:
        _check_same(journal, "timeout", _seconds(timeout))
    if default_reward is not None or default_columns is not None:
        columns = journal.settings["columns"]
        _check_same(journal, "default", _default(default_reward, default_columns, columns))


def check_bandit(journal: Journal, bandit: Bandit, layout: Layout) -> None:
    """A bandit may lack arms that were added or retired since, but has no others of its own."""
    clock, ours, theirs = bandit._learner.clock, layout.arms, bandit._arms
    _check_same(journal, "half_life", [clock.half_life, clock.in_steps])
    first = range(len(journal.settings["arms"]))
    needed = {ours.names[index] for index in first if index not in ours.retired}
    if not needed <= set(theirs.names) <= set(ours.names):
        raise ValueError(
            f"the experiment {journal.name!r} has the arms {listed(ours.names)}, not "
            f"{listed(theirs.names)}: change them with add_arm and retire_arm"
        )
    rows = ours.index_all(theirs.names)
    if _described(ours.features, ours.encoder, rows) != _described(theirs.features, theirs.encoder):
        raise ValueError(f"the experiment {journal.name!r} has other arm_features")


def _described(features: Any, encoder: Any, rows: Any = slice(None)) -> list[Any] | None:
    """Arm features in a form that owes nothing to the order or number of categories' levels."""
    if features is None:
        return None
    return [{encoder.slots[j]: row[j] for j in np.flatnonzero(row)} for row in features[rows]]


def _check_same(journal: Journal, key: str, given: Any) -> None:
    if json.loads(to_json(given)) != journal.settings[key]:
        raise ValueError(
            f"the experiment {journal.name!r} has a different {key}: "
            f"{to_json(journal.settings[key])}, not {to_json(given)}. A new one needs a new name"
        )


def _default(reward: Any, given: Mapping[str, Any] | None, columns: Mapping[str, Any]) -> Any:
    try:
        reward = 0.0 if reward is None else number(reward, "default_reward")
        return outcomes_of(reward, given or {}, columns, 1)[0]
    except ValueError as error:
        raise ValueError(f"in default_reward and default_columns: {error}") from None


def _seconds(timeout: Any) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, np.timedelta64):
        timeout = timeout / np.timedelta64(1, "s")
    elif isinstance(timeout, datetime.timedelta):
        timeout = timeout.total_seconds()
    if (seconds := number(timeout, "timeout, unless it is a timedelta,")) <= 0:
        raise ValueError(f"timeout must be positive, not {seconds:g} s")
    return seconds
