"""The bandit as users call it. Each method takes the lock, and leaves the work to its `State`."""

import io
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from numbers import Number
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesbandit.bandit import saving
from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.contexts import as_contexts, copy_of
from bayesbandit.bandit.decision import Decision, arms_and_features
from bayesbandit.bandit.features import Encoder
from bayesbandit.bandit.learner import Learner
from bayesbandit.bandit.state import State, generator
from bayesbandit.inference.archive import PathLike
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.values import number, numbers, whole
from bayesbandit.models.arrays import Floats
from bayesbandit.models.conjugate import BetaBernoulli
from bayesbandit.policies.choosing import choose_batch, choose_top
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.thompson import Thompson

if TYPE_CHECKING:
    import pandas as pd

    from bayesbandit.diagnostics.diagnosis import BanditDiagnosis
    from bayesbandit.stopping import Verdict

MAX_DECISIONS = 50_000_000
MOST_DRAWS = 2**28
"""Over all arms together: 2 GB for each site."""


class Bandit:
    """Chooses among `arms`, a list of names or a count, and learns from their rewards.

    `model` is a Pyro program or a built-in model. `arm_features` has a row for each arm.
    `categories` gives levels for features that are categories without being text. With
    `half_life`, in steps or as a timedelta, old rows fade. With `propensities`, each decision
    carries the chance that it had.

    Threads may share a bandit. A call that raises leaves it as it was, and reading it
    (`summary`, `draws`, `probabilities`, ...) does not alter a seeded run.
    """

    state: State
    """Its parts, for the modules that build on a bandit. Use them under `lock`."""

    def __init__(
        self,
        arms: int | Iterable[Any],
        model: Callable[..., Any] | None = None,
        policy: Policy | None = None,
        *,
        seed: Any = None,
        arm_features: Any = None,
        categories: Mapping[Any, Iterable[Any]] | None = None,
        half_life: Any = None,
        propensities: bool = False,
    ) -> None:
        table, rng = Arms.of(arms, arm_features), generator(seed)
        model = BetaBernoulli() if model is None else model
        clock, engine_seed = Clock.of(half_life), int(rng.integers(2**63))
        learner = Learner(model, len(table.names), table.features, clock, engine_seed)
        encoder, policy = Encoder.declaring(categories), Thompson() if policy is None else policy
        self.state = State(table, encoder, learner, policy, bool(propensities), rng)
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        model = getattr(self.model, "__name__", self.model)
        return f"Bandit({len(self.state.arms.names)} arms, model={model}, policy={self.policy})"

    # Deciding

    def choose(self, features: Any = None, *, among: Iterable[Any] | None = None) -> Decision:
        """One decision, for this context if the model has one, `among` these arms if given."""
        state = self.state
        self._lock.acquire()  # `with` would add a twentieth to a whole step
        try:
            if features is None and among is None and state.usual is not None:
                return state.plain_decisions[state.policy.choose(state.usual)]
            return state.choose(features, among)
        finally:
            self._lock.release()

    def choose_many(
        self, count: Any = None, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> list[Decision]:
        """`count` decisions, for one context if any; or, given a table, one for each of its rows.

        A random policy's decisions are independent. A deterministic one spreads them.
        """
        if count is not None and not isinstance(count, Number):
            count, features = None, count
        if many := count is None and features is not None:
            if not (contexts := as_contexts(features)):
                return []
        else:
            contexts = [copy_of(features)] * whole(
                count, "the number of decisions", 0, MAX_DECISIONS
            )
        with self._lock:
            encoded, available = self.state.encode(features, many), self.state.arms.available(among)
            return self.state.decide(choose_batch, contexts, encoded, available)

    def choose_top(
        self, k: int, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> list[Decision]:
        """`k` different arms, best first. A propensity is the chance of being among them."""
        with self._lock:
            available = self.state.arms.available(among, k := whole(k, "k", 1))
            contexts, encoded = [copy_of(features)] * k, self.state.encode(features)
            return self.state.decide(choose_top, contexts, encoded, available)

    def reseed(self, seed: Any = None) -> None:
        """Give a copy, in another process say, random choices of its own."""
        with self._lock:
            self.state.reseed(generator(seed))

    # Learning

    def update(self, decision: Any, reward: float, **columns: Any) -> None:
        """Learn the reward of a decision, or of an arm given by name, at any time after it.

        The model's own columns go by keyword, as may `features`, `weight` and `time`.
        """
        if isinstance(decision, Decision):
            name, features = decision.arm, decision.features
        else:
            name, features = decision, None
        if columns:
            features = columns.pop("features", features)
        state, reward = self.state, number(reward, "the reward")
        self._lock.acquire()
        try:
            try:
                arm = state.arms.indices[name]
            except (KeyError, TypeError):
                arm = state.arms.index(name)
            if features is None and not state.contextual:
                state.learner.add_one(arm, reward, None, columns)
            else:
                state.add_row(arm, reward, features, columns)
        finally:
            self._lock.release()

    def observe(self, arms: Any, rewards: Any, features: Any = None, **columns: Any) -> None:
        """Learn from the rows of a log: all of them, or none if one is at fault.

        Columns, `weight` and `time` go by keyword. They, and `arms`, may be one value for all.
        A list of decisions will do for the arms and their features.
        """
        rewards = numbers(rewards, "the reward")
        arms, features = arms_and_features(arms, features)
        with self._lock:
            table = self.state.arms
            if isinstance(arms, (str, Number)) or (type(arms) is tuple and arms in table.names):
                indices = np.full(len(rewards), table.index(arms))
            else:
                indices = table.index_all(arms)
            self.state.add_rows(indices, rewards, features, columns)

    def advance(self, time: Any = None) -> None:
        """Let rows age until `time` without a new one: by default one step, or until now."""
        with self._lock:
            self.state.learner.advance(time)

    def add_arm(self, name: Any = None, features: Any = None) -> Any:
        """Add an arm, or bring a retired one back. Returns its name: the next number by default."""
        with self._lock:
            name = len(self.state.arms.names) if name is None else name
            self.state.add_arm(name, features)
            return name

    def retire_arm(self, name: Any) -> None:
        """Stop choosing an arm. Its rewards, late ones too, still count."""
        with self._lock:
            self.state.retire_arm(name)

    # Reading

    @property
    def model(self) -> Callable[..., Any]:
        return self.state.learner.model

    @property
    def policy(self) -> Policy:
        return self.state.policy

    @property
    def propensities(self) -> bool:
        return self.state.propensities

    @property
    def arms(self) -> list[Any]:
        """The names, in the order of every table and array; retired arms included."""
        return list(self.state.arms.names)

    @property
    def active_arms(self) -> list[Any]:
        arms = self.state.arms
        return [name for index, name in enumerate(arms.names) if index not in arms.retired]

    @property
    def arm_features(self) -> Floats | None:
        """As the model gets them."""
        return None if self.state.arms.features is None else self.state.arms.features.copy()

    @property
    def feature_names(self) -> list[str]:
        """What each entry of the vector that the model gets stands for."""
        return self.state.encoder.labels()

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Within `with bandit.lock:` no other thread changes it, so several reads agree."""
        return self._lock

    @property
    def posterior(self) -> Posterior:
        """The engine itself, for reading under `lock`."""
        return self.state.learner.posterior

    @property
    def clock(self) -> Clock:
        """The half-life, and the time from which ages count."""
        return self.state.learner.clock

    @property
    def tries(self) -> Floats:
        """Each arm's weighted rows, or `trials`, whatever their age."""
        with self._lock:
            return self.state.learner.tries()

    def context(self, features: Any) -> Floats | None:
        """The vector that the model gets for these features."""
        with self._lock:
            view = self.state.view(features, optional=True)
            if view.posterior is not self.posterior and self.tries.any():
                raise ValueError("the features have a category that no row has had")
            return view.features

    def rows(self) -> Rows:
        """The rows learnt from, with arms as indices, features encoded and weights as of now."""
        with self._lock:
            return self.state.learner.rows()

    def log(self) -> "pd.DataFrame":
        """The rows as they were given: arm, reward, the model's columns, weight, time, features."""
        from bayesbandit.bandit.tables import log_of

        with self._lock:
            return log_of(self.state)

    def summary(self, features: Any = None, *, level: float = 0.95) -> "pd.DataFrame":
        """By arm: its tries n; its value's mean, sd and interval; p_best and expected_loss."""
        from bayesbandit.bandit.tables import summary_of

        with self._lock:
            return summary_of(self.state, features, level)

    def draws(
        self, count: int = 4000, features: Any = None, *, seed: Any = None
    ) -> dict[str, NDArray[Any]]:
        """Posterior draws by site; per-arm copies and "value" are [draws, arms, ...].

        The same state gives the same draws, unless `seed` differs.
        """
        with self._lock:
            view = self.state.view(features, optional=True)
            rng = view.rng if seed is None else np.random.default_rng(seed)
            count = whole(count, "the number of draws", 1, MOST_DRAWS // len(self.state.arms.names))
            return view.posterior.sample(count, view.features, rng)

    def probabilities(
        self, features: Any = None, *, among: Iterable[Any] | None = None, k: int = 1
    ) -> "pd.Series":
        """By arm, the chance of being chosen now, or of being among the top `k`."""
        from bayesbandit.bandit.tables import probabilities_of

        with self._lock:
            return probabilities_of(self.state, features, among, k)

    def to_arviz(self, *arguments: Any, **options: Any) -> Any:
        """The posterior for ArviZ: see `bayesbandit.diagnostics.arviz_export.to_arviz`."""
        from bayesbandit.diagnostics.arviz_export import to_arviz

        with self._lock:
            return to_arviz(self, *arguments, **options)

    def diagnose(
        self, features: Any = None, *, audit: bool = False, seed: int = 0
    ) -> "BanditDiagnosis":
        """Can the posterior be trusted? See `bayesbandit.diagnostics.diagnosis.diagnose`."""
        from bayesbandit.diagnostics.diagnosis import diagnose

        with self._lock:
            return diagnose(self, features, audit=audit, seed=seed)

    def should_stop(
        self, tolerance: float = 0.0, features: Any = None, *, error_rate: float = 0.05
    ) -> "Verdict":
        """A verdict that holds however often one asks. See `bayesbandit.stopping.should_stop`."""
        from bayesbandit.stopping import should_stop

        with self._lock:
            return should_stop(self, tolerance, features, error_rate=error_rate)

    # Keeping

    def save(self, path: PathLike | IO[bytes]) -> None:
        """Write the bandit, atomically if to a path. The file holds no code."""
        with self._lock:
            saving.save(self.state, path)

    @classmethod
    def load(
        cls,
        path: PathLike | IO[bytes],
        model: Callable[..., Any] | None = None,
        policy: Policy | None = None,
    ) -> Self:
        """Continue a saved bandit. A model or policy of your own has to be passed again."""
        bandit = cls.__new__(cls)
        bandit.state, bandit._lock = saving.load(path, model, policy), threading.RLock()
        return bandit

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            saved = saving.to_bytes(self.state)
        return type(self).load, (io.BytesIO(saved), self.model, self.policy)
