"""A worker's bandit: the latest snapshot, plus the journal's entries since.

Fetching entries is quick, and so is learning them in closed form. Particles can take seconds, so
they learn in the background, and a `Standby` decides if that outlasts the worker's patience.
"""

import contextlib
import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.decision import Decision
from bayesbandit.bandit.saving import to_bytes
from bayesbandit.experiment import snapshots, teaching
from bayesbandit.experiment.journal import OUTCOMES, Entry, Journal, to_json
from bayesbandit.experiment.layout import Change, Layout, apply_change, read_change
from bayesbandit.experiment.standby import Chooser, Standby
from bayesbandit.experiment.threads import Background, gate


class Replica:
    _bandit: Bandit
    learnt: int
    """The position of the last entry that the bandit has."""
    _rows: int
    _unsaved_rows: int

    def __init__(self, journal: Journal, model: Any, policy: Any, patience: float) -> None:
        self.journal, self.patience = journal, patience
        self._snapshots = snapshots.Snapshots(journal, model, policy)
        self._learning, self._refreshing = Background(), Background()
        self._fetching, self._busy = threading.Lock(), threading.Lock()
        self._wait_until = math.inf  # when decisions stop waiting for the thread that is busy
        self._is_torn = False  # interrupted, as by Ctrl-C: no telling which rows the bandit has
        self._rng = np.random.default_rng()
        self._standby: Standby | None = None
        self._waiting: list[Entry] = []
        self._restore()
        self.model, self.policy = self._bandit.model, self._bandit.policy
        self.contextual = self._bandit.posterior.contextual
        self._seen = self.learnt, Layout.of(self._bandit)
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
            if self._acquire_learnt(min(time.monotonic() + self.patience, self._wait_until)):
                try:
                    return choose(self._aged(self._bandit), among)
                finally:
                    self._busy.release()
            if (decisions := standby.decide(choose, among, self.layout, fits)) is not None:
                return decisions
        with self.current(self.patience) as bandit:
            return choose(bandit, among)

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
            self._snapshots.wait()  # unlike a decision, a report can afford to

    def learn_within(self, seconds: float) -> None:
        """Learn what was fetched. Particles go on in the background if they need longer."""
        if self._standby is None:
            self._learn_in_turn()
        elif self._acquire_learnt(time.monotonic() + seconds):
            self._busy.release()

    def copy(self) -> Bandit:
        self.fetch()
        with self.current() as bandit:
            saved = to_bytes(bandit.state)
        return self._loaded(saved)

    def reseed(self, seed: Any) -> None:
        with self._busy:
            self._rng = np.random.default_rng(seed)
            self._bandit.reseed(self._rng)
            if self._standby is not None:
                self._standby.bandit.reseed(self._rng)

    def snapshot(self) -> None:
        if self.fetch()[0] > self._snapshots.stored_position():
            with self.current() as bandit:
                position, saved, self._unsaved_rows = self.learnt, to_bytes(bandit.state), 0
            self._snapshots.save(position, saved)

    def rest(self) -> None:
        for background in (self._learning, self._refreshing, self._snapshots.background):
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
        with self.current(self.patience):
            pass

    def _learn(self) -> None:
        if not (self._waiting or self._is_torn):
            return
        missed = []
        if self._is_torn:
            self._restore()
            missed = self.journal.entries_after(self.learnt)
            self.fetch()
        self._is_torn = True
        with self._fetching:
            entries, self._waiting = self._waiting, []
        self._apply(missed + entries)
        self._is_torn = False
        if self._standby is not None:
            self._standby.follow(self._bandit, self._rows)
        if self._unsaved_rows >= max(snapshots.FEWEST_ROWS, snapshots.GROWTH * self._rows):
            self._unsaved_rows = 0
            self._snapshots.save_soon(self.learnt, self._bandit)

    def _apply(self, entries: list[Entry]) -> None:
        new = {entry.position: entry for entry in entries if entry.position > self.learnt}
        columns = self.journal.settings["columns"]
        for kind, group in itertools.groupby(new.values(), lambda entry: entry.kind):
            if kind == OUTCOMES:
                rows = teaching.learn(self._bandit, [entry.content for entry in group], columns)
                self._rows, self._unsaved_rows = self._rows + rows, self._unsaved_rows + rows
                continue
            for entry in group:
                apply_change(self._bandit, *read_change(entry))
            self._enlist(self._bandit)  # its posterior may be a new one
        self.learnt = max(new, default=self.learnt)
        if self._standby is not None and any(entry.kind != OUTCOMES for entry in new.values()):
            self._stand_by()

    def _restore(self) -> None:
        self.learnt, self._bandit = self._snapshots.latest()
        self._rows, self._unsaved_rows = len(self._bandit.state.learner.history), 0
        self._bandit.reseed(self._rng)
        if self._enlist(self._bandit):
            self._stand_by()

    def _stand_by(self) -> None:
        self._enlist(copy := self._loaded(to_bytes(self._bandit.state)))
        self._standby = Standby(copy, self._rows)

    def _loaded(self, saved: bytes) -> Bandit:
        bandit = self._snapshots.load(saved)
        bandit.reseed(self._rng)
        return bandit

    def _enlist(self, bandit: Bandit) -> bool:
        """Have its particles refreshed in the background. False if it has none."""
        if refresh_in := getattr(bandit.posterior, "refresh_in", None):
            refresh_in(self._refreshing)
        return refresh_in is not None

    def _aged(self, bandit: Bandit) -> Bandit:
        if bandit.clock.follows_time:
            bandit.advance(self.journal.database.now())
        return bandit
