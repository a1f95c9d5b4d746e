"""What an experiment is created with, and which a worker that joins it must not contradict."""

import copy
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.clock import duration
from bayesbandit.bandit.descriptions import describe
from bayesbandit.bandit.saving import to_bytes
from bayesbandit.experiment.database import Database
from bayesbandit.experiment.journal import Journal, to_json
from bayesbandit.experiment.layout import Layout
from bayesbandit.experiment.outcomes import Outcome, outcomes_of
from bayesbandit.experiment.snapshots import write_snapshot
from bayesbandit.inference.values import listed, number


class Terms(NamedTuple):
    """When a decision counts, and as what if no reward came. None where the user gave nothing."""

    timeout: Any
    default_reward: Any
    default_columns: Mapping[str, Any] | None

    @property
    def has_default(self) -> bool:
        return self.default_reward is not None or self.default_columns is not None

    def seconds(self) -> float | None:
        return None if self.timeout is None else duration(self.timeout, "timeout")

    def default(self, columns: Mapping[str, Any]) -> Outcome:
        try:
            given = self.default_reward
            reward = 0.0 if given is None else number(given, "default_reward")
            return outcomes_of(reward, self.default_columns or {}, columns, 1)[0]
        except ValueError as error:
            raise ValueError(f"in default_reward and default_columns: {error}") from None


def open_journal(database: Database, name: str, bandit: Bandit | None, terms: Terms) -> Journal:
    """Find the experiment, or create it."""
    if bandit is None or name in Journal.all_in(database):
        return Journal.find(database, name)
    first = copy.copy(bandit)
    first.state.propensities = True
    settings, saved = _settings_of(first, terms), to_bytes(first.state)
    Layout.of(first).check(first.model, settings)
    return Journal.create(
        database, name, settings, lambda session, key: write_snapshot(session, key, 0, saved)
    )


def _settings_of(bandit: Bandit, terms: Terms) -> dict[str, Any]:
    """They hold all that the log needs, so reading it takes no model."""
    if terms.timeout is None and terms.has_default:
        raise ValueError("a default reward needs a timeout")
    posterior, clock = bandit.posterior, bandit.clock
    columns = {**dict.fromkeys(posterior.columns), **posterior.optional_columns}
    return {
        "arms": bandit.arms,
        "features": bandit.state.encoder.names,
        "columns": columns,
        "policy": describe(bandit.policy, "policies"),
        "half_life": [clock.half_life, clock.in_steps],
        "seed": bandit.state.learner.seed,
        "timeout": terms.seconds(),
        "default": None if terms.timeout is None else terms.default(columns),
    }


def check_agreement(journal: Journal, policy: Any, terms: Terms) -> None:
    """What is None is left to the experiment."""
    if policy is not None:
        _check_same(journal, "policy", describe(policy, "policies"))
    if terms.timeout is not None:
        _check_same(journal, "timeout", terms.seconds())
    if terms.has_default:
        _check_same(journal, "default", terms.default(journal.settings["columns"]))


def check_bandit(journal: Journal, bandit: Bandit, layout: Layout) -> None:
    """A bandit may lack arms that were added or retired since, but has no others of its own."""
    clock, ours, theirs = bandit.clock, layout.arms, bandit.state.arms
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
