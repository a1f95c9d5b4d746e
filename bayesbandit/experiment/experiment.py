"""The experiment: what a worker calls."""

import functools
from collections.abc import Callable, Iterable, Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any, Self

from bayesbandit.bandit.arms import as_name
from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.descriptions import storable
from bayesbandit.experiment import settings
from bayesbandit.experiment.database import Database
from bayesbandit.experiment.deciding import Decider, RecordedDecision
from bayesbandit.experiment.replica import Replica
from bayesbandit.experiment.reporting import Reporter
from bayesbandit.experiment.standby import Chooser
from bayesbandit.experiment.threads import gate
from bayesbandit.inference.archive import PathLike
from bayesbandit.inference.values import number, shown
from bayesbandit.policies.policy import Policy

if TYPE_CHECKING:
    import pandas as pd

_OPENING = 1.0
"""Seconds that opening waits for particles to take in the rows since the snapshot."""


class Experiment:
    """A bandit that many processes share, kept in a database under a `name`.

    `url` is a SQLite file's path or URL, or a PostgreSQL URL. If there is no such experiment, it
    starts from a copy of `bandit`; otherwise this joins it, and `bandit` is only checked against
    it. To join without one, pass any `model` or `policy` of your own.

    With a `timeout`, in seconds or as a timedelta, every decision counts once it is that old: with
    its reward, or else with `default_reward` (0) and `default_columns`.

    A decision waits up to `patience` seconds for particles to take in new rewards, and is then
    made without them. Without `flush_decisions`, SQLite waits for the disk only after a reward:
    that is quicker, but a power cut may lose the decisions since. Threads may share an experiment,
    and it survives forks and pickling.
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
        flush_decisions: bool = True,
    ) -> None:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ValueError(f"an experiment's name must be printable text, not {shown(name)}")
        if bandit is not None:
            if not isinstance(bandit, Bandit) or model is not None or policy is not None:
                raise ValueError("give either a Bandit or, only to join, its model= and policy=")
            model, policy = bandit.model, bandit.policy
        if not 0 <= number(patience, "patience") <= 1e6:
            raise ValueError(f"patience must be from 0 to a million seconds, not {patience}")
        self.name, patience = name, float(patience)
        terms = settings.Terms(timeout, default_reward, default_columns)
        with gate:
            database = Database(url, may_create=bandit is not None)
            try:
                self._journal = journal = settings.open_journal(database, name, bandit, terms)
                settings.check_agreement(journal, policy, terms)
                self._replica = Replica(journal, model, policy, patience)
                layout = self._replica.fetch()[1]
                if bandit is not None:
                    settings.check_bandit(journal, bandit, layout)
                self._replica.learn_within(max(_OPENING, patience))
            except BaseException:
                database.disconnect()
                raise
        self._decider = Decider(self._replica, bool(flush_decisions))
        self._reporter = Reporter(self._replica)

    def __repr__(self) -> str:
        return f"Experiment({self._journal.database.name!r}, {self.name!r})"

    # Deciding

    def choose(
        self, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> RecordedDecision:
        """One decision, which is in the database before it is returned."""
        if features is None and among is None:
            return self._decide(self._decider.choose_plainly, None, None)[0]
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
        with gate:
            return bool(self._reporter.report([decision], reward, columns, skip_late=False))

    def report_many(
        self, decisions: Iterable[Any], rewards: Any, *, skip_late: bool = False, **columns: Any
    ) -> int:
        """Record all of the rewards, or none if one is at fault. Returns how many were new.

        With `skip_late`, rewards that come after the timeout are passed over and are no fault.
        """
        if isinstance(decisions, (str, bytes)) or not isinstance(decisions, Iterable):
            raise ValueError(f"expected a list of decisions or ids, not {shown(decisions)}")
        decisions = list(decisions)
        with gate:
            return self._reporter.report(decisions, rewards, columns, skip_late)

    def add_arm(self, name: Any, features: Any = None) -> None:
        """Add an arm for every worker, or bring a retired one back. A repeat is ignored."""
        storable(name := as_name(name))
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
            self._reporter.settle(fully=True)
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
            patience=self._replica.patience,
            flush_decisions=self._decider.flush,
        )
        return join, (self._journal.database.url, self.name)

    def _decide(
        self, choose: Chooser, features: Any, among: Any, many: bool = False
    ) -> list[RecordedDecision]:
        with gate:
            self._reporter.settle(fully=False)
            return self._decider.decide(choose, features, among, many)

    def _read(self, read: Callable[[Bandit], Any]) -> Any:
        with gate:
            self._reporter.settle(fully=True)
            self._replica.fetch()
            with self._replica.current() as bandit:
                return read(bandit)
