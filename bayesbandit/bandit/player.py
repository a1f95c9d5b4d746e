"""The part of a bandit that changes it: choices, rewards, and arms that come and go."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.decision import Decision
from bayesbandit.bandit.features import Encoder, as_context, as_contexts
from bayesbandit.bandit.learner import Learner
from bayesbandit.inference.values import number, numbers, whole
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.conjugate import BetaBernoulli
from bayesbandit.models.design import Regression
from bayesbandit.policies.choosing import Choices, choose_batch, choose_top
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation
from bayesbandit.policies.thompson import Thompson

MAX_DECISIONS = 50_000_000
_NO_FEATURES = np.empty(0)


class Player:
    """The base of `Bandit`. It turns users' names and features into indices and vectors."""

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
        table = Arms.of(arms, arm_features)
        rng = _generator(seed)
        model = BetaBernoulli() if model is None else model
        clock, engine_seed = Clock.of(half_life), int(rng.integers(2**63))
        learner = Learner(model, len(table.names), table.features, clock, engine_seed)
        policy = Thompson() if policy is None else policy
        self._assemble(table, learner, Encoder.declaring(categories), policy, propensities, rng)

    def _assemble(
        self,
        arms: Arms,
        learner: Learner,
        encoder: Encoder,
        policy: Policy,
        propensities: bool,
        rng: np.random.Generator,
    ) -> None:
        if not isinstance(policy, Policy):
            raise ValueError(f"policy must be a Policy, such as Thompson(), not {policy!r}")
        policy.check(learner.posterior)
        self.model, self.policy, self.propensities = learner.model, policy, bool(propensities)
        self._contextual = learner.posterior.contextual
        self._lock = threading.RLock()
        self._rng, self._encoder = rng, encoder
        self._cache: dict[str, Any] = {}
        self._plain_decisions = [Decision(name) for name in arms.names]
        follows_time = learner.clock.half_life is not None and not learner.clock.in_steps
        self._is_plain = not (self._contextual or follows_time or propensities)
        self._adopt(arms, learner)

    def _adopt(self, arms: Arms, learner: Learner) -> None:
        self._arms, self._indices, self._learner = arms, arms.indices, learner
        # Without a context or a subset, every decision is made in this one situation.
        self._usual = Situation(
            learner.posterior, learner.counts, self._rng, None, arms.active, self._cache
        )

    # Deciding

    def choose(self, features: Any = None, *, among: Iterable[Any] | None = None) -> Decision:
        """One decision, for this context if the model has one, `among` these arms if given."""
        self._lock.acquire()  # `with` would add a twentieth to a whole step
        try:
            if self._is_plain and features is None and among is None:
                situation = self._usual
            else:
                (vector, encoder), available = self._encode(features), self._arms.available(among)
                features = features.copy() if type(features) is np.ndarray else _copy(features)
                if self.propensities or encoder is not self._encoder:
                    return self._decide(choose_batch, [features], vector, encoder, available)[0]
                situation = self._situation(self._learner, vector, available)
            decision = self._plain_decisions[self.policy.choose(situation)]
            return decision if features is None else Decision(decision.arm, features)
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
        with self._lock:
            if count is None and features is not None:
                if not (contexts := as_contexts(features)):
                    return []
                vectors, encoder = self._encode(features, many=True)
            else:
                count = whole(count, "the number of decisions", 0, MAX_DECISIONS)
                contexts = [_copy(features)] * count
                vectors, encoder = self._encode(features)
            return self._decide(
                choose_batch, contexts, vectors, encoder, self._arms.available(among)
            )

    def choose_top(
        self, k: int, features: Any = None, *, among: Iterable[Any] | None = None
    ) -> list[Decision]:
        """`k` different arms, best first. A propensity is the chance of being among them."""
        with self._lock:
            available = self._arms.available(among, k := whole(k, "k", 1))
            contexts = [_copy(features)] * k
            return self._decide(choose_top, contexts, *self._encode(features), available)

    def reseed(self, seed: Any = None) -> None:
        """Give a copy, in another process say, random choices of its own."""
        with self._lock:
            self._rng = self._usual.rng = _generator(seed)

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
        reward = number(reward, "the reward")
        self._lock.acquire()
        try:
            try:
                arm = self._indices[name]
            except (KeyError, TypeError):
                arm = self._arms.index(name)
            if features is None and not self._contextual:
                self._learner.add_one(arm, reward, None, columns)
                return
            vector, encoder = self._encode(features)
            learner = self._learner_for(encoder)
            learner.add_one(arm, reward, vector, columns)
            self._learner, self._encoder = learner, encoder
        finally:
            self._lock.release()

    def observe(self, arms: Any, rewards: Any, features: Any = None, **columns: Any) -> None:
        """Learn from the rows of a log: all of them, or none if one is at fault.

        Columns, `weight` and `time` go by keyword. They, and `arms`, may be one value for all.
        A list of decisions will do for the arms and their features.
        """
        given = {"reward": numbers(rewards, "the reward")}
        with self._lock:
            if isinstance(arms, (str, Number)) or (
                type(arms) is tuple and arms in self._arms.names
            ):
                arms = [arms] * len(given["reward"])
            elif isinstance(arms, (list, tuple)) and _are_decisions(arms):
                if features is None and arms[0].features is not None:
                    features = [decision.features for decision in arms]
                arms = [decision.arm for decision in arms]
            indices, encoder = self._arms.index_all(arms), self._encoder
            if len(indices) != len(given["reward"]):
                raise ValueError(
                    f"arms and rewards differ in length: {len(indices)} and {len(given['reward'])}"
                )
            if not len(indices):
                return
            if features is not None or self._contextual:
                vectors, encoder = self._encode(features, many=features is not None)
                given["features"] = np.empty((len(indices), 0)) if features is None else vectors
                if len(given["features"]) != len(indices):
                    raise ValueError(f"features has {len(vectors)} rows for {len(indices)} rewards")
            learner = self._learner_for(encoder)
            learner.add(indices, given, columns)
            self._learner, self._encoder = learner, encoder

    def advance(self, time: Any = None) -> None:
        """Let rows age until `time` without a new one: by default one step, or until now."""
        with self._lock:
            self._learner.advance(time)

    def add_arm(self, name: Any = None, features: Any = None) -> Any:
        """Add an arm, or bring a retired one back. Returns its name: the next number by default."""
        with self._lock:
            name = len(self._arms.names) if name is None else name
            arms, learner = self._arms.adding(name, features), self._learner
            if len(arms.names) > len(self._arms.names):
                if arms.features is not None and arms.encoder is not self._arms.encoder:
                    learner = learner.widened(self._encoder.width, arms.features[:-1])
                learner.add_arm(None if arms.features is None else arms.features[-1])
                self._plain_decisions.append(Decision(arms.names[-1]))
                self._cache.clear()
            self._adopt(arms, learner)
            return name

    def retire_arm(self, name: Any) -> None:
        """Stop choosing an arm. Its rewards, late ones too, still count."""
        with self._lock:
            self._adopt(self._arms.retiring(name), self._learner)

    def _encode(self, features: Any, many: bool = False) -> tuple[Any, Encoder]:
        if not self._contextual:
            if features is not None:
                raise ValueError("the model takes no features: use Linear, Logistic or a program")
            return None, self._encoder
        if features is None:
            if not self._may_lack_features():
                raise ValueError("the model is contextual, so it needs features")
            features = _NO_FEATURES
        return self._encoder.encode_many(features) if many else self._encoder.encode_one(features)

    def _may_lack_features(self) -> bool:
        """A built-in regression can do with the arms' features alone."""
        shared = self._arms.features is not None and isinstance(self.model, Regression)
        return shared and not self._encoder.width

    def _learner_for(self, encoder: Encoder) -> Learner:
        if encoder is self._encoder:
            return self._learner
        return self._learner.widened(encoder.width, self._arms.features)

    def _situation(
        self, learner: Learner, vectors: Floats | None, available: Bools | None
    ) -> Situation:
        if learner.clock.live:
            learner.advance(None)
        return Situation(
            learner.posterior, learner.counts, self._rng, vectors, available, self._cache
        )

    def _decide(
        self,
        choose: Callable[[Policy, Situation, int, bool], Choices],
        contexts: list[Any],
        vectors: Floats | None,
        encoder: Encoder,
        available: Bools | None,
    ) -> list[Decision]:
        if not contexts:
            return []
        situation = self._situation(learner := self._learner_for(encoder), vectors, available)
        arms, odds = choose(self.policy, situation, len(contexts), self.propensities)
        self._learner, self._encoder = learner, encoder
        if odds is None and contexts[0] is None:
            return [self._plain_decisions[arm] for arm in arms.tolist()]
        names = [self._arms.names[arm] for arm in arms.tolist()]
        return list(
            map(Decision, names, contexts, [None] * len(names) if odds is None else odds.tolist())
        )


def _generator(seed: Any) -> np.random.Generator:
    """A stream apart from `default_rng(seed)`, with which the caller may well simulate rewards."""
    try:
        return np.random.default_rng(np.random.default_rng(seed).integers(2**63, size=2))
    except (TypeError, ValueError):
        raise ValueError(f"the seed must be a whole number, 0 or more, not {seed!r}") from None


def _are_decisions(arms: Sequence[Any]) -> bool:
    return bool(arms) and all(isinstance(arm, Decision) for arm in arms)


def _copy(features: Any) -> Any:
    return None if features is None else as_context(features)
