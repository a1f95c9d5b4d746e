"""An experiment's decisions as a table. Reading it takes no model, and writes nothing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.bandit.descriptions import with_tuples
from bayesbandit.bandit.tables import arm_index, feature_column, moments
from bayesbandit.experiment.database import Database
from bayesbandit.experiment.journal import Journal, from_json, to_json
from bayesbandit.experiment.layout import ADD_ARM, FEATURES, read_change
from bayesbandit.experiment.threads import gate

_OWN = ("id", "time", "arm", "propensity", "reward", "reward_status", "reported")


def read_experiment_log(url: str) -> tuple[str, pd.DataFrame]:
    """A name for messages, and the log, of `url#NAME` or of the only experiment at `url`."""
    login = re.match("[^/]*//[^/]*@", url)  # a password may hold a # as well
    start = login.end() if login else 0
    address, _, name = url[start:].partition("#")
    with gate:
        database = Database(url[:start] + address, may_create=False)
        try:
            journal = Journal.find(database, name or None)
            return f"{database.name}#{journal.name}", log_of(journal)
        finally:
            database.disconnect()


def log_of(journal: Journal) -> pd.DataFrame:
    now, settings = journal.database.now(), journal.settings
    rows = journal.decisions()
    ids, times, arms, propensities, features, dues, rewards, columns, reported = (
        np.fromiter((row[index] for row in rows), object, len(rows)) for index in range(9)
    )
    arm_names, feature_names = _names(journal)  # after the rows, so that it has all of theirs
    dues, rewards, reported = dues.astype(float), rewards.astype(float), reported.astype(float)
    if settings["timeout"] is not None:  # what is overdue has its default, written yet or not
        unanswered = np.isnan(rewards) & (dues <= now)
        rewards[unanswered], columns[unanswered] = settings["default"]
    conditions = [np.isnan(rewards), dues > now, np.isnan(reported)]
    statuses = np.array(["pending", "held", "default", "counted"], object)
    table = {
        "id": ids,
        "time": moments(times.astype(float)),
        "arm": arm_index(arm_names).take(arms.astype(np.int64)),
        "propensity": propensities.astype(float),
        "reward": rewards,
        "reward_status": statuses[np.select(conditions, [0, 1, 2], 3)],
        "reported": moments(reported),
    }
    for name, column in zip(
        settings["columns"], _spread(columns, settings["columns"]), strict=True
    ):
        table[f"column_{name}" if name in _OWN else name] = column.astype(float)
    for name, column in zip(feature_names, _spread(features, feature_names), strict=True):
        table[feature_column(name, table)] = column
    return pd.DataFrame(table)


def _names(journal: Journal) -> tuple[list[Any], list[Any]]:
    """Of the arms and of the features."""
    arms, features = (list(with_tuples(journal.settings[key])) for key in ("arms", "features"))
    changes = journal.database.run(lambda session: journal.changes_after(session, 0))
    for kind, content in map(read_change, changes):
        if kind == ADD_ARM:
            arms.append(content["arm"])
        elif kind == FEATURES:
            features = [name for name, _ in content["slots"]]
    return list(dict.fromkeys(arms)), list(dict.fromkeys(features))


def _spread(texts: np.ndarray, names: Sequence[Any]) -> list[Any]:
    """A column for each name, from JSON lists."""
    if not names:
        return []
    empty = to_json([None] * len(names))
    rows = from_json(text or empty for text in texts)
    return [column.array for _, column in pd.DataFrame(rows, columns=range(len(names))).items()]
