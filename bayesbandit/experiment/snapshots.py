"""An experiment's saved bandits: the one that it began with, at position 0, and the latest.

A snapshot holds every row so far. So one is due only when the rows have grown by a share of
themselves, which keeps the cost for each row flat.
"""

import io
import warnings
from concurrent.futures import Future, wait
from typing import Any

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.saving import to_bytes
from bayesbandit.experiment.database import Session
from bayesbandit.experiment.errors import StorageError
from bayesbandit.experiment.journal import Journal
from bayesbandit.experiment.threads import Background

FEWEST_ROWS, GROWTH = 1000, 1 / 16
"""Between snapshots."""

_PART = 2**24


class Snapshots:
    def __init__(self, journal: Journal, model: Any, policy: Any) -> None:
        """A `model` or `policy` that is None is rebuilt from the snapshot."""
        self._journal, self._model, self._policy = journal, model, policy
        self.background = Background()
        self._saving: Future[None] | None = None
        self._position = 0  # of the latest that this worker knows of

    def latest(self) -> tuple[int, Bandit]:
        """Its position and its bandit."""
        self._position, saved = self._read("max")
        try:
            return self._position, self.load(saved)
        except ValueError as error:
            # If the first one loads, the model is the right one and the snapshot is at fault.
            position, saved = self._read("min")
            bandit = self.load(saved)
            warnings.warn(f"replaying the whole journal: {error}", stacklevel=1)
            return position, bandit

    def load(self, saved: bytes) -> Bandit:
        file = io.BytesIO(saved)
        try:
            return Bandit.load(file, self._model, self._policy)
        except ValueError as error:
            named = str(error).replace(str(file), f"the experiment {self._journal.name!r}")
            raise ValueError(named) from None

    def stored_position(self) -> int:
        query = "SELECT max(position) FROM bayesbandit_snapshots WHERE experiment = ?"
        return self._journal.read(query)[0][0]

    def save(self, position: int, saved: bytes) -> None:
        """Replace any earlier ones but the first. Workers that save at once do no harm."""
        key = self._journal.key

        def work(session: Session) -> None:
            # Two workers' parts must not mix, so only the one whose first part got in goes on.
            if write_snapshot(session, key, position, saved):
                session.write(
                    "DELETE FROM bayesbandit_snapshots "
                    "WHERE experiment = ? AND position > 0 AND position < ?",
                    *(key, position),
                )

        self._journal.database.transact(work, flush=False)

    def save_soon(self, position: int, bandit: Bandit) -> None:
        """In the background, unless another worker has saved one since this one last looked."""
        known, self._position = self._position, self.stored_position()
        if self._position <= known:
            self._position = position
            self._saving = self.background.submit(
                self._try_saving, position, to_bytes(bandit.state)
            )

    def wait(self) -> None:
        if (saving := self._saving) is not None and not saving.done():
            wait([saving])

    def _try_saving(self, position: int, saved: bytes) -> None:
        try:
            self.save(position, saved)
        except StorageError as error:
            warnings.warn(f"no snapshot was saved, so opening is slower: {error}", stacklevel=1)

    def _read(self, extreme: str) -> tuple[int, bytes]:
        rows = self._journal.read(
            "SELECT position, bytes FROM bayesbandit_snapshots WHERE experiment = ? AND position = "
            f"(SELECT {extreme}(position) FROM bayesbandit_snapshots WHERE experiment = ?) "
            "ORDER BY part",
            self._journal.key,
        )
        return rows[0][0], b"".join(part for _, part in rows)


def write_snapshot(session: Session, key: int, position: int, saved: bytes) -> bool:
    """In parts, since neither database takes a value of over 1 GB."""
    statement = (
        "INSERT INTO bayesbandit_snapshots VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING RETURNING part"
    )
    return all(
        session.read(statement, key, position, part, saved[start : start + _PART])
        for part, start in enumerate(range(0, len(saved), _PART))
    )
