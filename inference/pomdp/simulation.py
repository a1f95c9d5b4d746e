"""What filters, rollouts and sampling solvers need of a POMDP of either type."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesbandit.models.arrays import Bools, Floats, Ints

Batch = NDArray[Any]
"""States or observations along the first axis: indices for a table, rows for programs."""


class SiteKey(NamedTuple):
    """A sample site, and how many of that name came before it in the run."""

    name: str
    occurrence: int
    shape: tuple[int, ...]
    discrete: bool


class Drawn(NamedTuple):
    """New states, and the values of the sites that made them; NaN where a site was not met."""

    states: Batch
    sites: dict[SiteKey, Floats]
    is_random: bool


class Step(NamedTuple):
    states: Batch
    observations: Batch
    rewards: Floats
    done: Bools


class Simulator(ABC):
    """A POMDP run on many states at once, with NumPy in and out. Actions are indices."""

    def __init__(self, model: Any) -> None:
        self.actions: Sequence[Any] = model.actions
        self.discount: float = model.discount

    def initial(self, count: int, rng: np.random.Generator) -> Batch:
        return np.ascontiguousarray(self.draw_initial(count, rng).states)

    @abstractmethod
    def draw_initial(self, count: int, rng: np.random.Generator) -> Drawn: ...

    @abstractmethod
    def draw_next(self, states: Batch, action: int, rng: np.random.Generator) -> Drawn:
        """The transition alone, from states that are not terminal."""

    @abstractmethod
    def list_next(self, states: Batch, action: int, limit: int) -> tuple[Ints, Batch, Floats]:
        """All successors of states that are not terminal: which state each is from, and its chance.

        Programs raise `NotFinite` if there are more than `limit`.
        """

    @abstractmethod
    def step(self, states: Batch, action: Any, rng: np.random.Generator) -> Step:
        """A whole step. Terminal states stay as they are and pay 0."""

    @abstractmethod
    def is_terminal(self, states: Batch) -> Bools: ...

    @abstractmethod
    def log_likelihood(
        self, observation: Any, states: Batch, action: int, previous: Batch, done: bool = False
    ) -> Floats:
        """Log P(observation | state, action, previous state) for one observation as users give it.

        `done` says that the states are terminal.
        """

    @abstractmethod
    def observation_value(self, observation: Any, action: int) -> Any:
        """One item of `Step.observations` as `Belief.update` takes it."""

    @abstractmethod
    def state_values(self, states: Batch) -> Any:
        """The states as users know them: names, or a tensor or dict of tensors."""

    @abstractmethod
    def mean(self, states: Batch, weights: Floats) -> Any: ...

    def shows(self, states: Batch, visible: Any) -> Bools:
        """Whether each state has this visible part."""
        raise ValueError("visible= is only for a TabularPOMDP with visible labels")
