"""Arms that a user's function simulates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesbandit.inference.values import number, numbers, whole
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.studies.environment import Environment, Model, World


class FunctionArms(Environment):
    """`reward(arm, rng)` returns a reward, or a dict that also has the model's other columns.

    `means` are the arms' true values, by which regret is counted. For a contextual problem,
    `features(rng)` draws a context, `reward(arm, features, rng)` takes it, and `means` may be a
    function of it, in which case `n_arms` is needed.
    """

    def __init__(
        self,
        reward: Callable[..., Any],
        means: Any,
        *,
        features: Callable[[np.random.Generator], Any] | None = None,
        n_arms: int | None = None,
        arm_features: Any = None,
    ) -> None:
        if not callable(reward):
            raise ValueError(f"reward must be a function of (arm, rng), not {reward!r}")
        if callable(means) and features is None:
            raise ValueError("means is a function of the context, so features is needed too")
        self.reward, self.features, self.arm_features = reward, features, arm_features
        self.contextual = features is not None
        self.means = means if callable(means) else numbers(means, "the mean", n_arms)
        self.n_arms = whole(n_arms if callable(means) else len(self.means), "n_arms", 1)

    def start(self, model: Model, runs: int, rng: np.random.Generator) -> World:
        means = np.zeros(self.n_arms) if callable(self.means) else self.means
        return _FunctionWorld(self, np.tile(means, (runs, 1)), rng, rng.spawn(1)[0])


@dataclass
class _FunctionWorld(World):
    arms: FunctionArms
    means: Floats
    rng: np.random.Generator
    context_rng: np.random.Generator
    """Apart from the rewards', so that every policy meets the same contexts."""
    context: list[Any] = field(default_factory=list)

    def next_features(self) -> Any:
        if self.arms.features is None:
            return None
        self.context = [features := self.arms.features(self.context_rng)]
        if callable(self.arms.means):
            self.means[0] = numbers(self.arms.means(features), "means(features)", self.arms.n_arms)
        return features

    def pull(self, arms: Ints) -> dict[str, Floats]:
        outcomes = [self.arms.reward(arm, *self.context, self.rng) for arm in arms.tolist()]
        rows = [row if isinstance(row, Mapping) else {"reward": row} for row in outcomes]
        if any("reward" not in row or row.keys() != rows[0].keys() for row in rows):
            raise ValueError('the reward function\'s dicts must have "reward" and the same keys')
        return {
            name: np.array([number(row[name], f"the function's {name}") for row in rows])
            for name in rows[0]
        }
