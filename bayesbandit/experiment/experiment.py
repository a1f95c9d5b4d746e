"""The experiment: what a worker calls."""

import functools
import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesbandit.archive import PathLike
from bayesbandit.arms import _name
from bayesbandit.bandit import Bandit
from bayesbandit.decision import Decision
from bayesbandit.experiment import outcomes, settings
from bayesbandit.experiment.database import Database, Session
from bayesbandit.experiment.errors import UnknownDecision
from bayesbandit.experiment.journal import Record, to_json
from bayesbandit.experiment.layout import Layout, names_in, values_of
from bayesbandit.experiment.replica import Chooser, Replica
from bayesbandit.experiment.screening import Screen
from bayesbandit.experiment.threads import gate
from bayesbandit.policies.policy import Policy
from bayesbandit.saving import _storable
from bayesbandit.values import number, shown

if TYPE_CHECKING:
    import pandas as pd

_ID = re.compile("[0-9a-f-]{1,64}")


@dataclass(frozen=True, slots=True)
class RecordedDecision(Decision):
    id: str = field(default="")
    """What its reward is reported with, from any process."""


class Experiment:
    """A bandit that many processes share, kept in a database under a `name`.

    `url` is a SQLite file's path or URL, or a PostgreSQL URL. If there is no such experiment, it
    starts from a copy of `bandit`; otherwise this joins it, and `bandit` is only checked against
    it. To join without one, pass any `model` or `policy` of your own.

    With a `timeout`, in seconds or as a timedelta, every decision counts once it is that old: with
    its reward, or else with `default_reward` (0) and `default_columns`.

    A decision waits up to `patience` seconds for particles to take in new rewards, and is then
    made without them. With `flush_decisions`, SQLite waits for the disk after each decision, as it
    always does after a reward. Threads may share an experiment, and it survives forks and pickling.
    """

    def __init__(
        self,
        url: PathLike,
        name: str,
        bandit: Bandit | None = None,
        *,
        timeout: Any = None,
        default_reward: float | None = None,
        default_columns: Mapping[str, float] | None = None,
        model: Callable[..., Any] | None = None,
        policy: Policy | None = None,
        patience: float = 0.1,
        flush_decisions: bool = False,
    ) -> None:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ValueError(f"an experiment's name must be printable text, not {shown(name)}")
        if bandit is not None:
            if not isinstance(bandit, Bandit) or model is not None or policy is not None:
                raise ValueError("give either a Bandit or, only to join, its model= and policy=")
            model, policy = bandit.model, bandit.policy
        if not 0 <= number(patience, "patience") <= 1e6:
            raise ValueError(f"patience must be from 0 to a million seconds, not {patience}")
        self.name, self._patience, self._flush = name, float(patience), bool(flush_decisions)
        terms = timeout, default_reward, default_columns
        with gate:
            database = Database(url, may_create=bandit is not None)
            try:
                self._journal = journal = settings.open_journal(database, name, bandit, *terms)
                settings.check_agreement(journal, policy, *terms)
                self._replica = Replica(journal, model, policy, self._patience)
                if bandit is not None:
                    settings.check_bandit(journal, bandit, self._replica.fetch()[1])
                self._replica.catch_up()
            except BaseException:
                database.disconnect()
                raise
        self._screen, self._starting = Screen(self._replica), threading.Lock()
        self._process, self._settle_at = 0, 0.0

    def __repr__(self) -> str:
        return f"Experiment({self._journal.database.name!r}, {self.name!r})"

    # Deciding

    def choose(
        self, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> RecordedDecision:
        """One decision, which is in the database before it is returned."""
        if features is None and among is None:
            return self._decide(self._replica.choose_plainly, None, None)[0]
        return self._decide(lambda b, among: [b.choose(features, among=among)], features, among)[0]

    def choose_many(
        self, count: Any = None, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> list[RecordedDecision]:
        """As `Bandit.choose_many`, recorded in one transaction."""
        if count is not None and not isinstance(count, Number):
            count, features = None, count
        if count is None and hasattr(features, "__len__") and not len(features):
            return []
        many = count is None and features is not None
        return self._decide(
            lambda bandit, among: bandit.choose_many(count, features, among=among),
            *(features, among, many),
        )

    def choose_top(
        self, k: int, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> list[RecordedDecision]:
        """`k` different arms, best first, each with an id of its own."""
        return self._decide(
            lambda b, among: b.choose_top(k, features, among=among), features, among
        )

    # Learning

    def report(self, decision: str | RecordedDecision, reward: float, **columns: Any) -> bool:
        """Record the reward of a decision or of its id. Returns False for a repeat.

        The model's own columns go by keyword.
        """
        reward = number(reward, "the reward")
        return bool(self._report([decision], reward, columns, skip_late=False))

    def report_many(
        self, decisions: Iterable[Any], rewards: Any, *, skip_late: bool = False, **columns: Any
    ) -> int:
        """Record all of the rewards, or none if one is at fault. Returns how many were new.

        With `skip_late`, rewards that come after the timeout are passed over and are no fault.
        """
        if isinstance(decisions, (str, bytes)) or not isinstance(decisions, Iterable):
            raise ValueError(f"expected a list of decisions or ids, not {shown(decisions)}")
        return self._report(list(decisions), rewards, columns, skip_late)

    def add_arm(self, name: Any, features: Any = None) -> None:
        """Add an arm for every worker, or bring a retired one back. A repeat is ignored."""
        _storable(name := _name(name))
        with gate:
            self._replica.change(lambda layout: layout.adding(name, features))

    def retire_arm(self, name: Any) -> None:
        """No worker chooses this arm from now on. Its rewards, late ones too, still count."""
        with gate:
            self._replica.change(lambda layout: layout.retiring(name))

    # Reading

    @property
    def arms(self) -> list[Any]:
        """The names, retired arms included."""
        return self._read(lambda bandit: bandit.arms)

    @property
    def active_arms(self) -> list[Any]:
        return self._read(lambda bandit: bandit.active_arms)

    def summary(self, features: Any = None, **options: Any) -> "pd.DataFrame":
        """As `Bandit.summary`, given all that any worker has reported."""
        return self._read(lambda bandit: bandit.summary(features, **options))

    def probabilities(self, features: Any = None, **options: Any) -> "pd.Series":
        return self._read(lambda bandit: bandit.probabilities(features, **options))

    def draws(self, count: int = 4000, features: Any = None, **options: Any) -> dict[str, Any]:
        return self._read(lambda bandit: bandit.draws(count, features, **options))

    def to_bandit(self) -> Bandit:
        """A copy of the bandit as it is now, for plots, diagnostics or saving."""
        with gate:
            self._settle(fully=True)
            return self._replica.copy()

    def log(self) -> "pd.DataFrame":
        """Every decision, oldest first: id, time, arm, propensity, reward, reward_status, reported,
        the model's columns and the features."""
        from bayesbandit.experiment.log import log_of

        with gate:
            return log_of(self._journal)

    # Keeping

    def snapshot(self) -> None:
        """Save the posterior now, to open from. Workers also do so as rewards come in."""
        with gate:
            self._replica.snapshot()

    def close(self) -> None:
        """Let go of threads and connections. Nothing is lost without it."""
        with gate:
            self._replica.rest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        join = functools.partial(
            type(self),
            model=self._replica.model,
            policy=self._replica.policy,
            patience=self._patience,
            flush_decisions=self._flush,
        )
        return join, (self._journal.database.url, self.name)

    def _decide(
        self,
        choose: Chooser,
        features: Any,
        among: Any,
        many: bool = False,
    ) -> list[RecordedDecision]:
        replica = self._replica
        among = list(among) if isinstance(among, Iterable) and type(among) is not str else among
        with gate:
            if self._process != os.getpid():
                self._start_stream()
            self._settle(fully=False)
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
                self._flush,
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
                self._process = os.getpid()

    def _agree_on(self, layout: Layout, features: Any, many: bool) -> Layout:
        """The layout once the journal has any names and levels that `features` brings."""
        if features is None:
            if not layout.may_lack_features(self._replica.model):
                raise ValueError("the model is contextual, so it needs features")
            features = np.empty(0)
        if layout.seeing(features, many) is None:
            return layout
        return self._replica.change(lambda layout: layout.seeing(features, many))

    def _report(
        self, decisions: list[Any], rewards: Any, columns: Mapping[str, Any], skip_late: bool
    ) -> int:
        journal, ids = self._journal, list(map(_id_of, decisions))
        given = outcomes.outcomes_of(rewards, columns, journal.settings["columns"], len(ids))

        def news(session: Session) -> list[Record]:
            records = outcomes.look_up(journal, session, ids)
            return outcomes.news_in(journal, records, given, skip_late)

        def store(session: Session) -> int:
            outcomes.store(journal, session, records := news(session))
            return len(records)

        with gate:
            # The model has its say before the lock is taken, since it can be slow.
            if not (records := journal.database.run(news)):
                return 0
            self._screen.check(records)
            count = journal.locked(store)
            self._replica.catch_up()
            return count

    def _read(self, read: Callable[[Bandit], Any]) -> Any:
        with gate:
            self._settle(fully=True)
            self._replica.fetch()
            with self._replica.current() as bandit:
                return read(bandit)

    def _settle(self, fully: bool) -> None:
        """Count the decisions whose time is up: all of them, or a batch every so often."""
        journal, timeout = self._journal, self._journal.settings["timeout"]
        if timeout is None or ((now := journal.database.now()) < self._settle_at and not fully):
            return
        self._settle_at = now + min(timeout / 100, 1.0)
        if (journal.next_due() or math.inf) <= now:
            while outcomes.settle(journal) and fully:
                pass


def _id_of(decision: Any) -> str:
    id_ = getattr(decision, "id", decision)
    if not isinstance(id_, str) or not _ID.fullmatch(id_):
        raise UnknownDecision(f"unknown id: {shown(id_)} is not that of an experiment's decision")
    return str(id_)


def _stored_features(decisions: list[Decision], layout: Layout, contextual: bool) -> list[Any]:
    if decisions[0].features is None:
        return ["[]" if contextual else None] * len(decisions)
    names = names_in(layout.encoder)
    return [to_json(values_of(decision.features, names)) for decision in decisions]
