"""All that a bandit continues from, and the steps that keep its parts in line with each other."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.contexts import copy_of
from bayesbandit.bandit.decision import Decision
from bayesbandit.bandit.features import Encoder
from bayesbandit.bandit.learner import Learner
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.models.design import Regression
from bayesbandit.policies.choosing import Choices, choose_batch
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation

NO_FEATURES = np.empty(0)


@dataclass(eq=False)
class State:
    """`arms` and `encoder` turn names and features into the `learner`'s indices and vectors.

    Features that bring a new category need a new encoder and a wider learner. Those take over only
    once the call has succeeded. One thread at a time: use it under `Bandit.lock`.
    """

    arms: Arms
    encoder: Encoder
    learner: Learner
    policy: Policy
    propensities: bool
    rng: np.random.Generator
    cache: dict[str, Any] = field(default_factory=dict)
    """The policy's own."""

    def __post_init__(self) -> None:
        if not isinstance(self.policy, Policy):
            raise ValueError(f"policy must be a Policy, such as Thompson(), not {self.policy!r}")
        self.policy.check(self.learner.posterior)
        self.contextual = self.learner.posterior.contextual
        self.plain_decisions = [Decision(name) for name in self.arms.names]
        self._prepare_usual()

    def _prepare_usual(self) -> None:
        """Where there is one, every decision among all arms is made in the `usual` situation."""
        varies = self.contextual or self.learner.clock.follows_time or self.propensities
        self.usual = None if varies else self._situation(self.learner, None, self.arms.active)

    # Deciding

    def choose(self, features: Any, among: Iterable[Any] | None) -> Decision:
        (vector, encoder), available = self.encode(features), self.arms.available(among)
        context = copy_of(features)
        if self.propensities or encoder is not self.encoder:
            return self.decide(choose_batch, [context], (vector, encoder), available)[0]
        arm = self.policy.choose(self._situation(self.learner, vector, available))
        return Decision(self.arms.names[arm], context)

    def decide(
        self,
        choose: Callable[[Policy, Situation, int, bool], Choices],
        contexts: list[Any],
        encoded: tuple[Floats | None, Encoder],
        available: Bools | None,
    ) -> list[Decision]:
        """A decision for each of `contexts`, from one call of `choose`."""
        if not contexts:
            return []
        vectors, encoder = encoded
        situation = self._situation(learner := self._learner_for(encoder), vectors, available)
        arms, odds = choose(self.policy, situation, len(contexts), self.propensities)
        self.learner, self.encoder = learner, encoder
        if odds is None and contexts[0] is None:
            return [self.plain_decisions[arm] for arm in arms.tolist()]
        names = [self.arms.names[arm] for arm in arms.tolist()]
        propensities = [None] * len(names) if odds is None else odds.tolist()
        return list(map(Decision, names, contexts, propensities))

    def view(self, features: Any, optional: bool = False) -> Situation:
        """The situation for a read, which has randomness of its own and changes nothing.

        If features are `optional`, a contextual model may go without.
        """
        vector, learner = None, self.learner
        if features is not None or not optional or self._may_lack_features():
            vector, encoder = self.encode(features)
            learner = self._learner_for(encoder)
        rng = np.random.default_rng(learner.seed + 1)
        return Situation(learner.posterior, learner.counts, rng, vector, reading=True)

    def reseed(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._prepare_usual()

    # Learning

    def add_row(self, arm: int, reward: float, features: Any, keywords: dict[str, Any]) -> None:
        vector, encoder = self.encode(features)
        (learner := self._learner_for(encoder)).add_one(arm, reward, vector, keywords)
        self.learner, self.encoder = learner, encoder

    def add_rows(
        self, arms: Ints, rewards: Floats, features: Any, keywords: dict[str, Any]
    ) -> None:
        if len(arms) != len(rewards):
            raise ValueError(f"arms and rewards differ in length: {len(arms)} and {len(rewards)}")
        if not len(arms):
            return
        columns = {"reward": rewards}
        vectors, encoder = self.encode(features, many=features is not None)
        if vectors is not None:
            columns["features"] = np.empty((len(arms), 0)) if features is None else vectors
            if len(columns["features"]) != len(arms):
                raise ValueError(f"features has {len(vectors)} rows for {len(arms)} rewards")
        (learner := self._learner_for(encoder)).add(arms, columns, keywords)
        self.learner, self.encoder = learner, encoder

    # Arms and features

    def add_arm(self, name: Any, features: Any) -> None:
        arms, learner = self.arms.adding(name, features), self.learner
        if len(arms.names) > len(self.arms.names):
            if arms.features is not None and arms.encoder is not self.arms.encoder:
                learner = learner.widened(self.encoder.width, arms.features[:-1])
            learner.add_arm(None if arms.features is None else arms.features[-1])
            self.plain_decisions.append(Decision(arms.names[-1]))
            self.cache.clear()
        self.arms, self.learner = arms, learner
        self._prepare_usual()

    def retire_arm(self, name: Any) -> None:
        self.arms = self.arms.retiring(name)
        self._prepare_usual()

    def use_encoder(self, encoder: Encoder) -> None:
        """Go on with `encoder`, which is the present one with further slots."""
        self.learner, self.encoder = self._learner_for(encoder), encoder

    def encode(self, features: Any, many: bool = False) -> tuple[Floats | None, Encoder]:
        """What the model gets for one context or `many`, and the encoder to go on with."""
        if not self.contextual:
            if features is not None:
                raise ValueError("the model takes no features: use Linear, Logistic or a program")
            return None, self.encoder
        if features is None:
            if not self._may_lack_features():
                raise ValueError("the model is contextual, so it needs features")
            features = NO_FEATURES
        return self.encoder.encode_many(features) if many else self.encoder.encode_one(features)

    def _may_lack_features(self) -> bool:
        return may_lack_features(self.learner.model, self.arms, self.encoder)

    def _learner_for(self, encoder: Encoder) -> Learner:
        if encoder is self.encoder:
            return self.learner
        return self.learner.widened(encoder.width, self.arms.features)

    def _situation(
        self, learner: Learner, vectors: Floats | None, available: Bools | None
    ) -> Situation:
        if learner.clock.live:
            learner.advance(None)
        return Situation(
            learner.posterior, learner.counts, self.rng, vectors, available, self.cache
        )


def may_lack_features(model: Any, arms: Arms, encoder: Encoder) -> bool:
    """A built-in regression can do with the arms' features alone."""
    return arms.features is not None and isinstance(model, Regression) and not encoder.width


def generator(seed: Any) -> np.random.Generator:
    """A stream apart from `default_rng(seed)`, with which the caller may well simulate rewards."""
    try:
        return np.random.default_rng(np.random.default_rng(seed).integers(2**63, size=2))
    except (TypeError, ValueError):
        raise ValueError(f"the seed must be a whole number, 0 or more, not {seed!r}") from None
