"""A policy playing a block of runs: side by side under a closed form, or else as a live bandit."""

from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.inference.engines import CLOSED_FORMS
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.values import listed
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.selection import as_scores, best
from bayesbandit.policies.situation import Situation
from bayesbandit.studies.environment import Environment, Model


def plays_side_by_side(model: Model, environment: Environment) -> bool:
    plain = not environment.contextual and environment.arm_features is None
    return plain and type(model) in CLOSED_FORMS


class SideBySide:
    """All runs in one posterior, so that a step of them all is a few array operations."""

    def __init__(
        self, model: Any, policy: Policy, n_arms: int, runs: int, rng: np.random.Generator
    ) -> None:
        self.posterior = CLOSED_FORMS[type(model)](model, runs * n_arms, runs=runs)
        policy.check(self.posterior)
        self._policy, self._ones = policy, np.ones(runs)
        self._situation = Situation(self.posterior, np.zeros((runs, n_arms)), rng)
        self._counts = self._situation.counts.reshape(-1)
        self._first_arms = np.arange(0, runs * n_arms, n_arms)

    def choose(self, features: Any) -> Ints:
        situation = self._situation
        scores = as_scores(self._policy.scores(situation), situation.counts.shape)
        return best(scores, situation.rng)

    def learn(self, arms: Ints, columns: dict[str, Floats]) -> None:
        if len(columns) > 1 and (
            unknown := columns.keys() - {"reward", *self.posterior.optional_columns}
        ):
            raise ValueError(f"the model has no column {listed(unknown)}")
        played = self._first_arms + arms
        self.posterior.update(Rows(played, columns, self._ones, self._ones))
        self._counts[played] += columns.get("trials", 1.0)


class Live:
    """One run, played by a `Bandit`. A model that takes no features is not shown any."""

    def __init__(
        self, model: Model, policy: Policy, environment: Environment, rng: np.random.Generator
    ) -> None:
        self._bandit = Bandit(
            environment.n_arms, model, policy, seed=rng, arm_features=environment.arm_features
        )

    @property
    def posterior(self) -> Any:
        return self._bandit.posterior

    def choose(self, features: Any) -> Ints:
        self._decision = self._bandit.choose(features if self.posterior.contextual else None)
        return np.array([self._decision.arm])

    def learn(self, arms: Ints, columns: dict[str, Floats]) -> None:
        self._bandit.update(self._decision, **{name: at.item() for name, at in columns.items()})
