"""A worker's bandit: the latest snapshot, plus the journal's entries since.

Fetching entries is quick, and so is learning them in closed form. Particles can take seconds. Their
routine refreshes run in the background while new rows count at once. For the rest (a large batch,
a wild reward, a summary in another thread) there is a standby, a slightly older copy that makes
the decisions until the main bandit is free again.
"""

import contextlib
import io
import itertools
import math
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.decision import Decision
from bayesbandit.experiment import outcomes
from bayesbandit.experiment.errors import StorageError
from bayesbandit.experiment.journal import OUTCOMES, Entry, Journal, to_json
from bayesbandit.experiment.layout import Change, Layout, apply_change, read_change
from bayesbandit.experiment.threads import Background, gate

Chooser = Callable[[Bandit, Any], list[Decision]]
"""Takes a bandit, and the arms to choose among."""

SNAPSHOT_ROWS, STANDBY_ROWS = 1000, 64
"""A copy is renewed after this many rows, or after a sixteenth of all rows if that is more."""

_MOST_DRAWN_AHEAD = 64


class Replica:
    _bandit: Bandit
    _learnt: int
    """The position of the last entry that `_bandit` has."""
    _is_torn: bool
    _snapshot_position: int
    _rows: int
    _unsaved: int

    def __init__(self, journal: Journal, model: Any, policy: Any, patience: float) -> None:
        self.journal, self.model, self.policy, self._patience = journal, model, policy, patience
        self._columns = list(journal.settings["columns"])
        self._learning, self._refreshing, self._saving = Background(), Background(), Background()
        self._fetching, self._busy = threading.Lock(), threading.Lock()
        self._wait_until = math.inf
        self._rng = np.random.default_rng()
        self._standby: Bandit | None = None
        self._waiting: list[Entry] = []
        self._snapshots: list[Future[None]] = []
        self._drawn: list[Decision] = []
        self._draw_ahead = 1
        self._standby_rows = 0.0
        self._restore()
        self.model, self.policy = self._bandit.model, self._bandit.policy
        self.contextual = self._bandit.posterior.contextual
        self._seen = self._learnt, Layout.of(self._bandit)
        # A user's own policy may remember its last decision.
        is_random = (
            journal.settings["policy"]["settings"] is not None and not self.policy.deterministic
        )
        self._may_draw_ahead = is_random and not _follows_time(self._bandit)
        gate.members.add(self)
        weakref.finalize(self, journal.database.disconnect)

    @property
    def layout(self) -> Layout:
        """As of the last entry fetched."""
        return self._seen[1]

    def fetch(self) -> tuple[int, Layout]:
        """Read new entries, without learning them yet. Returns the position and layout reached."""
        with self._fetching:
            position, layout = self._seen
            if entries := self.journal.entries_after(position):
                for entry in entries:
                    if entry.kind != OUTCOMES:
                        layout = layout.after(*read_change(entry))
                self._seen, self._waiting = (entries[-1].position, layout), self._waiting + entries
            return self._seen

    def change(self, propose: Callable[[Layout], Change | None]) -> Layout:
        """Append the change that `propose` makes of the current layout, until it makes none."""
        while True:
            position, layout = self.fetch()
            if (change := propose(layout)) is None:
                return layout
            layout.after(*change).check(self.model, self.journal.settings)
            self.journal.append_change(position, change[0], to_json(change[1]))

    def decide(self, choose: Chooser, among: Any, fits: Callable[[Layout], bool]) -> list[Decision]:
        """`choose` with all that was fetched learnt or, if that takes too long, by a standby
        whose layout `fits` the context."""
        if (standby := self._standby) is not None:
            if self._acquire_learnt(min(time.monotonic() + self._patience, self._wait_until)):
                try:
                    return choose(self._aged(self._bandit), among)
                finally:
                    self._busy.release()
            # It may lack the very arms that are wanted. Then there is nothing for it but to wait.
            with contextlib.suppress(ValueError):
                if fits(known := Layout.of(standby)):
                    return choose(standby, self.layout.open_among(among, known))
        with self.current(self._patience) as bandit:
            return choose(bandit, among)

    def choose_plainly(self, bandit: Bandit, among: Any) -> list[Decision]:
        """One decision without a context. Its propensity costs as much as those of a whole batch,
        so a random policy draws a batch, which serves until the next entry."""
        if bandit is not self._bandit or not self._may_draw_ahead:
            return [bandit.choose(among=among)]
        if not self._drawn:
            self._drawn = bandit.choose_many(self._draw_ahead)
            self._draw_ahead = min(4 * self._draw_ahead, _MOST_DRAWN_AHEAD)
        return [self._drawn.pop()]

    @contextlib.contextmanager
    def current(self, patience: float = 0.0) -> Iterator[Bandit]:
        """The main bandit, with all that was fetched learnt. For `patience` seconds, decisions
        wait for it."""
        with self._busy:
            self._wait_until = time.monotonic() + patience
            try:
                self._learn()
                yield self._aged(self._bandit)
            finally:
                self._wait_until = math.inf

    def catch_up(self) -> None:
        """Learn now, to spare the next decision the wait, unless another thread is at it."""
        if not self._busy.locked():
            self.fetch()
            self._learn_in_turn()
            if self._snapshots:  # unlike a decision, a report can wait for one
                wait(self._snapshots)
                self._snapshots = []

    def learn_within(self, seconds: float) -> None:
        """Learn what was fetched. Particles go on in the background if they need longer."""
        if self._standby is None:
            self._learn_in_turn()
        elif self._acquire_learnt(time.monotonic() + seconds):
            self._busy.release()

    def copy(self) -> Bandit:
        self.fetch()
        with self.current() as bandit:
            saved = to_bytes(bandit)
        return self._load(saved)

    def reseed(self, seed: Any) -> None:
        with self._busy:
            self._rng, self._drawn = np.random.default_rng(seed), []
            for bandit in filter(None, (self._bandit, self._standby)):
                bandit.reseed(self._rng)

    def snapshot(self) -> None:
        self.fetch()
        with self.current() as bandit:
            position, saved = self._learnt, to_bytes(bandit)
            self._unsaved = 0
        self.journal.save_snapshot(position, saved)

    def rest(self) -> None:
        for background in (self._learning, self._refreshing, self._saving):
            background.shutdown()
        self.journal.database.disconnect()

    def _acquire_learnt(self, deadline: float) -> bool:
        if self._waiting or self._is_torn:
            if self._wait_until <= time.monotonic():
                return False
            job = self._learning.submit(self._learn_in_turn)
            if wait([job], deadline - time.monotonic()).not_done:
                return False
            job.result()
        return self._busy.acquire(timeout=max(deadline - time.monotonic(), 0.0))

    def _learn_in_turn(self) -> None:
        with self.current(self._patience):
            pass

    def _learn(self) -> None:
        if not (self._waiting or self._is_torn):
            return
        # Interrupted half way, as by Ctrl-C, there is no telling which rows the bandit has.
        was_torn, self._is_torn = self._is_torn, True
        self._drawn, self._draw_ahead = [], 1
        if was_torn:
            self._restore()
            self._is_torn = True
            missed = self.journal.entries_after(self._learnt)
            self.fetch()
        with self._fetching:
            entries, self._waiting = self._waiting, []
        self._apply(missed + entries if was_torn else entries)
        self._is_torn = False
        self._renew_copies()

    def _apply(self, entries: list[Entry]) -> None:
        new = {entry.position: entry for entry in entries if entry.position > self._learnt}
        for kind, group in itertools.groupby(new.values(), lambda entry: entry.kind):
            if kind == OUTCOMES:
                rows = outcomes.learn(self._bandit, [e.content for e in group], self._columns)
                self._rows, self._unsaved = self._rows + rows, self._unsaved + rows
                continue
            for entry in group:
                apply_change(self._bandit, *read_change(entry))
            self._in_service(self._bandit)
            self._standby_rows = -math.inf
        self._learnt = max(new, default=self._learnt)

    def _renew_copies(self) -> None:
        share = self._rows // 16
        if self._standby and self._rows - self._standby_rows >= max(STANDBY_ROWS, share):
            self._renew_standby(self._standby)
        if self._unsaved >= max(SNAPSHOT_ROWS, share):
            self._unsaved, known = 0, self._snapshot_position
            self._snapshot_position = self.journal.snapshot_position()
            if self._snapshot_position <= known:  # or else another worker has seen to it
                self._snapshot_position = self._learnt
                saved = to_bytes(self._bandit)
                self._snapshots = [self._saving.submit(self._save, self._learnt, saved)]

    def _renew_standby(self, standby: Bandit) -> None:
        if self._standby_rows == -math.inf:  # the layout has changed
            self._stand_by(to_bytes(self._bandit))
            return
        # A new copy would trace the program again.
        state, self._standby_rows = self._bandit.posterior.state(), self._rows
        with standby._lock:
            standby.posterior.restore(state)
            standby._learner.counts[:] = self._bandit._learner.counts

    def _save(self, position: int, saved: bytes) -> None:
        try:
            self.journal.save_snapshot(position, saved)
        except StorageError as error:
            warnings.warn(f"no snapshot was saved, so opening is slower: {error}", stacklevel=1)

    def _restore(self) -> None:
        position, saved = self.journal.snapshot()
        self._snapshot_position = position
        try:
            bandit = self._load(saved)
        except ValueError as error:
            # If the first one loads, the model is the right one and the snapshot is at fault.
            position, saved = self.journal.snapshot(first=True)
            bandit = self._load(saved)
            warnings.warn(f"replaying the whole journal: {error}", stacklevel=1)
        self._bandit, self._learnt = self._in_service(bandit), position
        self._rows, self._unsaved, self._is_torn = len(bandit._learner.history), 0, False
        if hasattr(bandit.posterior, "refresh_in"):
            self._stand_by(saved)

    def _stand_by(self, saved: bytes) -> None:
        self._standby = self._in_service(self._load(saved))
        self._standby_rows = self._rows

    def _load(self, saved: bytes) -> Bandit:
        bandit = from_bytes(self.journal, saved, self.model, self.policy)
        bandit.reseed(self._rng)
        return bandit

    def _in_service(self, bandit: Bandit) -> Bandit:
        if refresh_in := getattr(bandit.posterior, "refresh_in", None):
            refresh_in(self._refreshing)
        return bandit

    def _aged(self, bandit: Bandit) -> Bandit:
        if _follows_time(bandit):
            bandit.advance(self.journal.database.now())
        return bandit


def _follows_time(bandit: Bandit) -> bool:
    clock = bandit._learner.clock
    return clock.half_life is not None and not clock.in_steps


def to_bytes(bandit: Bandit) -> bytes:
    bandit.save(file := io.BytesIO())
    return file.getvalue()


def from_bytes(journal: Journal, saved: bytes, model: Any, policy: Any) -> Bandit:
    file = io.BytesIO(saved)
    try:
        return Bandit.load(file, model, policy)
    except ValueError as error:
        raise ValueError(
            str(error).replace(str(file), f"the experiment {journal.name!r}")
        ) from None
