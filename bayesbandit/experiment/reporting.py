"""The way of a reward: look up, screen, record, and count when its time has come."""

import math
import re
from collections.abc import Mapping
from typing import Any

from bayesbandit.experiment import outcomes
from bayesbandit.experiment.database import Session
from bayesbandit.experiment.errors import UnknownDecision
from bayesbandit.experiment.journal import Record
from bayesbandit.experiment.replica import Replica
from bayesbandit.experiment.screening import Screen
from bayesbandit.inference.values import shown

_ID = re.compile("[0-9a-f-]{1,64}")


class Reporter:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._journal, self._screen = replica, replica.journal, Screen(replica)
        self._settle_at = 0.0

    def report(
        self, decisions: list[Any], rewards: Any, columns: Mapping[str, Any], skip_late: bool
    ) -> int:
        journal, ids = self._journal, list(map(_id_of, decisions))
        given = outcomes.outcomes_of(rewards, columns, journal.settings["columns"], len(ids))

        def news(session: Session) -> list[Record]:
            records = outcomes.look_up(journal, session, ids)
            return outcomes.news_in(journal, records, given, skip_late)

        # All that can be slow comes before the lock, which on SQLite holds up decisions too.
        while records := journal.database.run(news):
            self._check(records)
            if outcomes.store(journal, records):
                self._replica.catch_up()
                break
        return len(records)

    def settle(self, fully: bool) -> None:
        """Count the decisions whose time is up: all of them, or a batch every so often."""
        journal, timeout = self._journal, self._journal.settings["timeout"]
        if timeout is None or ((now := journal.database.now()) < self._settle_at and not fully):
            return
        self._settle_at = now + min(timeout / 100, 1.0)
        if (journal.next_due() or math.inf) <= now:
            while outcomes.settle(journal) and fully:
                pass

    def _check(self, records: list[Record]) -> None:
        try:
            self._screen.check(records)
        except ValueError as error:  # its rows leave out the repeats, so they are not the caller's
            named = re.sub(r"in row (\d+)", lambda row: f"of {records[int(row[1])].id}", str(error))
            raise ValueError(named) from None


def _id_of(decision: Any) -> str:
    id_ = getattr(decision, "id", decision)
    if not isinstance(id_, str) or not _ID.fullmatch(id_):
        raise UnknownDecision(f"unknown id: {shown(id_)} is not that of an experiment's decision")
    return str(id_)
