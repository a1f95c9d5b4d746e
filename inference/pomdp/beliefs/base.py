"""What is known of the hidden state after some actions and observations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.pomdp.errors import ImpossibleObservation
from bayesbandit.inference.pomdp.labels import label
from bayesbandit.inference.pomdp.simulation import Batch
from bayesbandit.inference.pomdp.simulators import derived
from bayesbandit.inference.pomdp.states import States, sums_by
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tabular import TabularPOMDP

Sparse = tuple[NDArray[np.int32], Floats]


class Sighting(NamedTuple):
    """All that is seen after an action: the further arguments of `Belief.update`."""

    observation: Any
    done: bool = False
    visible: Any = None


class Belief(ABC):
    """A distribution over states. It never changes: `update` returns a new one."""

    log_evidence: float
    """The log probability, or density, of everything seen so far, given the actions."""
    steps: int
    """The number of updates so far."""
    done: bool
    """Whether the last update said that the episode had ended."""

    @abstractmethod
    def update(
        self, action: Any, observation: Any = None, done: bool = False, visible: Any = None
    ) -> "Belief":
        """The belief after `action` was taken and `observation` seen.

        It is conditioned on the episode going on, or with `done` on its having ended, when the
        observation may be left out. `visible` is the fully observed part of the new state, for a
        table that has one. Raises `ImpossibleObservation` if all this has probability 0.
        """

    def update_each(self, action: Any, sightings: Sequence[Sighting]) -> "Sequence[Belief]":
        """`update` for each of several things that the same action may lead to."""
        return [self.update(action, *sighting) for sighting in sightings]

    @property
    @abstractmethod
    def states(self) -> Any:
        """The states that `probs` is over: a table's names, or a tensor or dict of tensors."""

    @property
    @abstractmethod
    def probs(self) -> Floats: ...

    @abstractmethod
    def mean(self) -> Any:
        """The expected state, with the structure of a state."""

    @abstractmethod
    def weighted(self) -> tuple[Batch, Floats]:
        """The possible states with their probabilities: rows where the model came from programs,
        and indices where it did not."""

    def sparse(self, table: TabularPOMDP) -> Sparse:
        """The distinct, sorted indices in `table` of the possible states, and their chances."""
        states, probs = self.weighted()
        if states.ndim > 1:
            if not isinstance(table.states, States):
                raise ValueError("the belief is of programs that did not make this table")
            states = table.states.locate(states)
        indices, which = np.unique(states, return_inverse=True)
        return indices.astype(np.int32), sums_by(which, probs)


def check_same_states(own: TabularPOMDP, table: TabularPOMDP) -> None:
    """Refuse to read a belief over `own` by position in `table`, if their states clearly differ."""
    if own.states is table.states or table in (alike := derived(own, "alike", WeakSet[Any])):
        return
    if table.n_states != own.n_states:
        raise ValueError(
            f"the belief is over {own.n_states} states, and the model has {table.n_states}"
        )
    if not any(isinstance(each.states, range | States) for each in (own, table)):
        for ours, theirs in zip(own.states, table.states, strict=True):
            if ours != theirs:
                raise ValueError(
                    f"the belief has the state {ours!r} where the model has {theirs!r}"
                )
    alike.add(table)


def impossible(action: Any, sighting: Sighting, why: str) -> ImpossibleObservation:
    observation, done, visible = sighting
    seen = f"observation {label(observation)!r}"
    if done:
        seen = "the end of the episode" + f" with {seen}" * (observation is not None)
    seen += f" and visible part {visible!r}" * (visible is not None)
    return ImpossibleObservation(f"{seen} after action {action!r} is impossible {why}")
