"""One experiment's records: its decisions, and the entries that workers learn from.

Decisions are written side by side, in any order. An entry is appended only under the experiment's
lock, which is held until the commit. So positions have no gaps and appear in order, and a worker
that remembers one number can neither miss an entry nor read one twice.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Self

from bayesbandit.experiment import schema
from bayesbandit.experiment.database import Database, Result, Session
from bayesbandit.inference.values import listed, plain

OUTCOMES = "outcomes"
"""The kind of entry that holds rows to learn from. The others change the layout."""

_IDS_PER_QUERY = 500
_RECORD = (
    "SELECT id, time, arm, features, due, reward, columns, reported FROM bayesbandit_decisions"
)
_ENTRIES_AFTER = (
    "SELECT position, kind, content FROM bayesbandit_entries WHERE experiment = ? AND position > ?"
)


class Entry(NamedTuple):
    position: int
    kind: str
    content: str


class Record(NamedTuple):
    """A row of the table of decisions."""

    id: str
    time: float
    arm: int
    features: str | None
    due: float | None
    reward: float | None
    columns: str | None
    reported: float | None


def _as_plain(value: Any) -> Any:
    return float(value) if plain(value) is value else plain(value)


to_json = json.JSONEncoder(separators=(",", ":"), default=_as_plain).encode


def from_json(texts: Iterable[Any]) -> list[Any]:
    """Many texts in one call of the parser."""
    return json.loads(f"[{','.join(texts)}]")


class Journal:
    def __init__(self, database: Database, key: int, name: str, settings: str) -> None:
        self.database, self.key, self.name = database, key, name
        self.settings: dict[str, Any] = json.loads(settings)

    @classmethod
    def all_in(cls, database: Database) -> dict[str, Self]:
        if not schema.exists(database):
            return {}
        query = "SELECT key, name, settings FROM bayesbandit_experiments ORDER BY key"
        return {row[1]: cls(database, *row) for row in database.run(lambda s: s.read(query))}

    @classmethod
    def find(cls, database: Database, name: str | None) -> Self:
        """The experiment of this name; without a name, the only one."""
        journals = cls.all_in(database)
        if name is None and len(journals) > 1:
            raise ValueError(
                f"{database.name} has the experiments {listed(journals)}: end the URL with #NAME"
            )
        if (found := next(iter(journals), None) if name is None else name) not in journals:
            wanted = "" if name is None else f" {name!r}"
            others = f": it has {listed(journals)}" if journals else ""
            raise ValueError(f"{database.name} has no experiment{wanted}{others}")
        return journals[str(found)]

    @classmethod
    def create(
        cls,
        database: Database,
        name: str,
        settings: dict[str, Any],
        begin: Callable[[Session, int], object],
    ) -> Self:
        """`begin` gets the new key, in the same transaction. If another process gets there first,
        its experiment stands."""

        def work(session: Session) -> None:
            for (key,) in session.read(
                "INSERT INTO bayesbandit_experiments (name, settings, streams) VALUES (?, ?, 0) "
                "ON CONFLICT DO NOTHING RETURNING key",
                name,
                to_json(settings),
            ):
                begin(session, key)

        schema.create(database)
        database.transact(work)
        return cls.find(database, name)

    def next_stream(self) -> int:
        """A number that no other worker gets."""
        statement = (
            "UPDATE bayesbandit_experiments SET streams = streams + 1 WHERE key = ? "
            "RETURNING streams"
        )
        return self.database.transact(lambda session: session.read(statement, self.key))[0][0]

    # Decisions

    def record(
        self,
        arms: Sequence[int],
        propensities: Iterable[Any],
        features: Iterable[str | None],
        flush: bool,
    ) -> list[str]:
        """Write decisions, all or none, and return their ids, which sort by time.

        The ids are made here and not by the database, so that a write whose answer was lost can
        be repeated, and no id ever comes to mean another decision.
        """
        now, timeout = self.database.now(), self.settings["timeout"]
        stem, digits = f"{int(now * 1e6):013x}-{secrets.token_hex(6)}-", len(str(len(arms)))
        ids = [stem + str(index).zfill(digits) for index in range(len(arms))]
        due = repeat(None if timeout is None else now + timeout)
        columns = (repeat(self.key), ids, repeat(now), arms, propensities, features, due)
        rows = list(zip(*columns, strict=False))
        statement = (
            "INSERT INTO bayesbandit_decisions (experiment, id, time, arm, propensity, features, "
            "due) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        )
        run = self.database.run if len(rows) == 1 else self.database.transact
        run(lambda session: session.write_many(statement, rows), flush)
        return ids

    def records(self, session: Session, ids: Sequence[str]) -> dict[str, Record]:
        found = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[start : start + _IDS_PER_QUERY]
            query = f"{_RECORD} WHERE experiment = ? AND id IN ({','.join('?' * len(some))})"
            found.update({row[0]: Record(*row) for row in session.read(query, self.key, *some)})
        return found

    def overdue(self, session: Session, now: float, limit: int) -> list[Record]:
        query = f"{_RECORD} WHERE experiment = ? AND due <= ? ORDER BY due LIMIT ?"
        return [Record(*row) for row in session.read(query, self.key, now, limit)]

    def next_due(self) -> float | None:
        query = (
            "SELECT min(due) FROM bayesbandit_decisions WHERE experiment = ? AND due IS NOT NULL"
        )
        return self.read(query)[0][0]

    def answer(self, session: Session, records: Sequence[Record]) -> bool:
        """Store first outcomes, under the lock. Returns False if some decision has one by now."""
        return len(records) == session.write_many(
            "UPDATE bayesbandit_decisions SET reward = ?, columns = ?, reported = ? "
            "WHERE experiment = ? AND id = ? AND reward IS NULL",
            [(r.reward, r.columns, r.reported, self.key, r.id) for r in records],
        )

    def close(self, session: Session, records: Sequence[Record]) -> None:
        """Store the final outcomes of decisions whose time is up, under the lock."""
        session.write_many(
            "UPDATE bayesbandit_decisions SET due = NULL, reward = ?, columns = ? "
            "WHERE experiment = ? AND id = ?",
            [(r.reward, r.columns, self.key, r.id) for r in records],
        )

    def decisions(self) -> Sequence[Any]:
        return self.read(
            "SELECT id, time, arm, propensity, features, due, reward, columns, reported "
            "FROM bayesbandit_decisions WHERE experiment = ? ORDER BY id"
        )

    # Entries

    def locked(self, work: Callable[[Session], Result], flush: bool = True) -> Result:
        """`work` as a transaction, in which no other process settles a decision or appends."""

        def holding_lock(session: Session) -> Result:
            if not session.is_sqlite:  # there, every transaction that writes has the one lock
                query = "SELECT 1 FROM bayesbandit_experiments WHERE key = ? FOR UPDATE"
                session.read(query, self.key)
            return work(session)

        return self.database.transact(holding_lock, flush)

    def append(self, session: Session, kind: str, content: str) -> None:
        """Only under the lock."""
        session.write(
            "INSERT INTO bayesbandit_entries SELECT ?, coalesce(max(position), 0) + 1, ?, ? "
            "FROM bayesbandit_entries WHERE experiment = ?",
            *(self.key, kind, content, self.key),
        )

    def append_change(self, position: int, kind: str, content: str) -> None:
        """Append, unless the layout has changed since `position`."""

        def work(session: Session) -> None:
            if not self.changes_after(session, position):
                self.append(session, kind, content)

        self.locked(work)

    def entries_after(self, position: int) -> list[Entry]:
        query = f"{_ENTRIES_AFTER} ORDER BY position"
        return list(map(Entry._make, self.read(query, position)))

    def changes_after(self, session: Session, position: int) -> list[Entry]:
        """Only the entries that change the layout."""
        query = f"{_ENTRIES_AFTER} AND kind <> ? ORDER BY position"
        return list(map(Entry._make, session.read(query, self.key, position, OUTCOMES)))

    def read(self, query: str, *values: Any) -> Sequence[Any]:
        """The query's first value is the experiment's key."""
        return self.database.run(lambda session: session.read(query, self.key, *values))
