"""The way of a decision: catch up, agree on the features, choose, record."""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.decision import Decision
from bayesbandit.bandit.state import NO_FEATURES, may_lack_features
from bayesbandit.experiment.journal import to_json
from bayesbandit.experiment.layout import Layout, values_of
from bayesbandit.experiment.replica import Replica
from bayesbandit.experiment.standby import Chooser

_MOST_DRAWN_AHEAD = 64


@dataclass(frozen=True, slots=True)
class RecordedDecision(Decision):
    id: str = ""
    """What its reward is reported with, from any process."""


class Decider:
    def __init__(self, replica: Replica, flush: bool) -> None:
        self._replica, self._journal, self.flush = replica, replica.journal, flush
        self._starting, self._process = threading.Lock(), 0
        self._drawn: list[Decision] = []
        self._drawn_at, self._batch_size = -1, 1
        # A user's own policy may remember its last decision.
        is_ours = self._journal.settings["policy"]["settings"] is not None
        self._may_draw_ahead = is_ours and not replica.policy.deterministic

    def choose_plainly(self, bandit: Bandit, among: Any) -> list[Decision]:
        """A `Chooser` of one decision without a context. Its propensity costs as much as those of
        a whole batch, so a random policy draws ever larger batches until the next entry."""
        # The standby always gets `among`, so the rest is for one thread at a time.
        if among is not None or not self._may_draw_ahead or bandit.clock.follows_time:
            return [bandit.choose(among=among)]
        if self._drawn_at != self._replica.learnt:
            self._drawn, self._drawn_at, self._batch_size = [], self._replica.learnt, 1
        if not self._drawn:
            self._drawn = bandit.choose_many(self._batch_size)
            self._batch_size = min(4 * self._batch_size, _MOST_DRAWN_AHEAD)
        return [self._drawn.pop()]

    def decide(
        self, choose: Chooser, features: Any, among: Any, many: bool
    ) -> list[RecordedDecision]:
        """`features` are the context that `choose` uses or, if `many`, its table of them."""
        replica = self._replica
        among = list(among) if isinstance(among, Iterable) and type(among) is not str else among
        if self._process != os.getpid():
            self._start_stream()
        layout = replica.fetch()[1]
        if replica.contextual:
            layout = self._agree_on(layout, features, many)
        decisions = replica.decide(
            choose, among, lambda old: features is None or not old.seeing(features, many)
        )
        if not decisions:
            return []
        indices = replica.layout.arms.indices
        ids = self._journal.record(
            [indices[decision.arm] for decision in decisions],
            [decision.propensity for decision in decisions],
            _stored_features(decisions, layout, replica.contextual),
            self.flush,
        )
        return [
            RecordedDecision(decision.arm, decision.features, decision.propensity, id_)
            for decision, id_ in zip(decisions, ids, strict=True)
        ]

    def _start_stream(self) -> None:
        """Workers that start from one snapshot, pickle or fork must not make the same draws."""
        with self._starting:
            if self._process != os.getpid():
                journal = self._journal
                self._replica.reseed([journal.settings["seed"], journal.next_stream()])
                self._drawn_at, self._process = -1, os.getpid()

    def _agree_on(self, layout: Layout, features: Any, many: bool) -> Layout:
        """The layout once the journal has any names and levels that `features` brings."""
        if features is None:
            if not may_lack_features(self._replica.model, layout.arms, layout.encoder):
                return layout  # the bandit will ask for them
            features = NO_FEATURES
        if layout.seeing(features, many) is None:
            return layout
        return self._replica.change(lambda layout: layout.seeing(features, many))


def _stored_features(decisions: list[Decision], layout: Layout, contextual: bool) -> list[Any]:
    if decisions[0].features is None:
        return ["[]" if contextual else None] * len(decisions)
    names = layout.encoder.names
    return [to_json(values_of(decision.features, names)) for decision in decisions]
