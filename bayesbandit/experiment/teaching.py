"""A journal's entries of outcomes, given to a bandit as rows."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.experiment.journal import Record, from_json


def content_of(records: Sequence[Record]) -> str:
    """An entry's rows: JSON lists with commas between, put together from parts that are JSON."""
    return ",".join(
        f"[{r.arm},{r.time!r},{r.reward!r},{r.columns or 'null'},{r.features or 'null'}]"
        for r in records
    )


def learn(bandit: Bandit, contents: Sequence[str], columns: Collection[str]) -> int:
    """Teach `bandit` the rows of these entries, and return how many there were."""
    rows = from_json(contents)
    _learn(bandit, rows, columns)
    return len(rows)


def teach(bandit: Bandit, records: Sequence[Record], columns: Collection[str]) -> None:
    """All of the answered `records` or, with a ValueError, none."""
    _observe(bandit, from_json([content_of(records)]), columns)


def _learn(bandit: Bandit, rows: list[Any], columns: Collection[str]) -> None:
    try:
        _observe(bandit, rows, columns)
    except ValueError as error:
        # Each row passed by itself when it was reported. One that the model cannot take along
        # with the others must not stop every worker for good.
        if len(rows) == 1:
            warnings.warn(f"a reward stays in the log but is not learnt: {error}", stacklevel=1)
            return
        _learn(bandit, rows[: len(rows) // 2], columns)
        _learn(bandit, rows[len(rows) // 2 :], columns)


def _observe(bandit: Bandit, rows: list[Any], columns: Collection[str]) -> None:
    names, (arms, times, rewards, values, features) = (
        bandit.state.arms.names,
        zip(*rows, strict=True),
    )
    keywords = dict(zip(columns, zip(*values, strict=True), strict=True)) if columns else {}
    if not bandit.clock.in_steps:
        keywords.setdefault("time", times)
    if len(rows) == 1:
        single = {name: column[0] for name, column in keywords.items()}
        bandit.update(names[arms[0]], rewards[0], features=features[0], **single)
    else:
        table = None if features[0] is None else features
        bandit.observe([names[arm] for arm in arms], rewards, table, **keywords)
