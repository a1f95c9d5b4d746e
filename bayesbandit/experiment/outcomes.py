"""From reports to rows: repeats, contradictions, defaults, and when a reward starts to count.

Purchases are reported soon, and their absence is known only at the timeout. Counting each when it
is known would flatter whichever arm was played last. So under a timeout every outcome waits until
its decision is that old, and which decisions count never depends on their rewards.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bayesbandit.experiment.database import Session
from bayesbandit.experiment.errors import ConflictingReward, LateReward, UnknownDecision
from bayesbandit.experiment.journal import OUTCOMES, Journal, Record, to_json
from bayesbandit.experiment.teaching import content_of
from bayesbandit.inference.values import listed, numbers, shown

_SETTLED_AT_ONCE = 10_000


class _Overtaken(Exception):
    """Rolls a transaction back."""


class Outcome(NamedTuple):
    reward: float
    columns: str | None
    """The values of the model's own columns, as JSON; None if it has none."""

    def text(self, journal: Journal) -> str:
        pairs = zip(journal.settings["columns"], json.loads(self.columns or "[]"), strict=False)
        return f"{self.reward!r}" + "".join(f" with {name}={value!r}" for name, value in pairs)


def outcomes_of(
    rewards: Any, given: Mapping[str, Any], columns: Mapping[str, float | None], count: int
) -> list[Outcome]:
    """`columns` are the model's, each with its default or None."""
    if unknown := [name for name in given if name not in columns]:
        takes = f"it takes {listed(columns)}" if columns else "it takes only the reward"
        raise ValueError(f"the model has no column {listed(unknown)}: {takes}")
    if missing := [name for name in columns if columns[name] is None and name not in given]:
        raise ValueError(f"the model needs the column {listed(missing)}")
    table = [numbers(given.get(name, columns[name]), name, count) + 0.0 for name in columns]
    rows = list(zip(*(column.tolist() for column in table), strict=True))
    texts = {row: to_json(row) for row in set(rows)}
    packed = map(texts.get, rows) if columns else [None] * count
    return list(map(Outcome, numbers(rewards, "the reward", count).tolist(), packed))


def look_up(journal: Journal, session: Session, ids: Sequence[str]) -> list[Record]:
    records = journal.records(session, ids)
    if unknown := [id_ for id_ in ids if id_ not in records]:
        raise UnknownDecision(
            f"unknown id: the experiment {journal.name!r} made no decision {listed(unknown, 3)}"
        )
    return [records[id_] for id_ in ids]


def news_in(
    journal: Journal, records: Sequence[Record], outcomes: Sequence[Outcome], skip_late: bool
) -> list[Record]:
    """The records that these reports answer for the first time, with their outcomes filled in."""
    now, news = journal.database.now(), dict[str, Record]()
    for stored, outcome in zip(records, outcomes, strict=True):
        record = news.get(stored.id, stored)
        if record.reward is None and now < (record.due or math.inf):
            news[record.id] = Record(*record[:5], *outcome, now)
        elif outcome == (known := _outcome(journal, record)):
            continue
        elif record.reported is not None:
            raise ConflictingReward(
                f"the decision {shown(record.id)} already has the reward {known.text(journal)}, "
                f"which {outcome.text(journal)} contradicts"
            )
        elif not skip_late:
            raise LateReward(
                f"the reward {outcome.text(journal)} for the decision {shown(record.id)} comes too "
                f"late: after the timeout of {journal.settings['timeout']:g} s it counts as "
                f"{known.text(journal)}"
            )
    return list(news.values())


def store(journal: Journal, records: Sequence[Record]) -> bool:
    """Write answered records, and enter those that wait for no timeout as rows. Writes nothing,
    and returns False, if another process has answered one of them since it was looked up."""
    content = content_of([record for record in records if record.due is None])

    def work(session: Session) -> None:
        if not journal.answer(session, records):
            raise _Overtaken
        if content:
            journal.append(session, OUTCOMES, content)

    try:
        journal.locked(work)
    except _Overtaken:
        return False
    return True


def settle(journal: Journal) -> bool:
    """Count the oldest decisions whose time is up. Returns whether there may be more."""

    def work(session: Session) -> bool:
        due = journal.overdue(session, journal.database.now(), _SETTLED_AT_ONCE)
        if settled := [Record(*r[:5], *_outcome(journal, r), r.reported) for r in due]:
            journal.close(session, settled)
            journal.append(session, OUTCOMES, content_of(settled))
        return len(due) == _SETTLED_AT_ONCE

    return journal.locked(work, flush=False)


def _outcome(journal: Journal, record: Record) -> Outcome:
    if record.reward is None:
        return Outcome(*journal.settings["default"])
    return Outcome(record.reward, record.columns)
