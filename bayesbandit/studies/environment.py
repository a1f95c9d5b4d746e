"""What policies play against."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesbandit.models.arrays import Floats, Ints

Model = Callable[..., Any]


class World(ABC):
    """Several runs of an environment, in step. A contextual environment has one run to a world."""

    means: Floats
    """The true value of every arm in the present context, [runs, arms]."""

    def next_features(self) -> Any:
        """Move on to the next step, and return its context if there is one."""
        return None

    @abstractmethod
    def pull(self, arms: Ints) -> dict[str, Floats]:
        """For an arm in each run, the "reward" [runs] and any other columns of the model."""


class Environment(ABC):
    n_arms: int
    contextual: bool = False
    arm_features: Any = None

    @abstractmethod
    def start(self, model: Model, runs: int, rng: np.random.Generator) -> World:
        """New runs, with all their randomness from `rng`."""

    def default_model(self) -> Model:
        """The model for policies to use if the study names none."""
        raise ValueError(f"{type(self).__name__} cannot tell which model suits it: pass model=")

    def lai_robbins(self) -> float | None:
        """The c of the bound c ln t on the long-run regret of any policy that always learns."""
        return None
