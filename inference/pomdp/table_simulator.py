"""Simulation of a `TabularPOMDP`. States and observations are indices."""

import functools
from numbers import Real
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp import filter_kernels
from bayesbandit.inference.pomdp.errors import ImpossibleObservation
from bayesbandit.inference.pomdp.labels import label, rounded
from bayesbandit.inference.pomdp.simulation import Batch, Drawn, Simulator, Step
from bayesbandit.inference.pomdp.states import States
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.models.tables import entry_rows
from bayesbandit.models.tabular import TabularPOMDP


class TableSimulator(Simulator):
    """Rewards are their expectations given state and action. `step` also takes an action each."""

    def __init__(self, table: TabularPOMDP) -> None:
        super().__init__(table)
        self.table = table
        self.moves = [(m.indptr, m.indices, m.data) for m in table.transitions]
        self.sensors = [(m.indptr, m.indices, m.data) for m in table.emissions]
        self._observation_indices: dict[Any, int] = {}

    def draw_initial(self, count: int, rng: np.random.Generator) -> Drawn:
        states, cumulative = self._start
        picks = np.searchsorted(cumulative, rng.random(count) * cumulative[-1])
        return Drawn(states[picks], {}, True)

    def draw_next(self, states: Batch, action: int, rng: np.random.Generator) -> Drawn:
        after, is_random = filter_kernels.draw(self.moves[action], states, rng.random(len(states)))
        return Drawn(after, {}, is_random)

    def list_next(self, states: Batch, action: int, limit: int) -> tuple[Ints, Batch, Floats]:
        moves = self.table.transitions[action][states]
        return entry_rows(moves), moves.indices.astype(np.int64), moves.data

    def step(self, states: Batch, action: Any, rng: np.random.Generator) -> Step:
        states = np.asarray(states, np.int64)
        rewards = self.table.rewards[action, states]  # also checks the indices for the kernels
        if states.min(initial=0) < 0:
            raise IndexError("states are indices, 0 and up")
        after, observations = np.empty_like(states), np.empty_like(states)
        for each in np.flatnonzero(np.bincount(action)).tolist() if np.ndim(action) else [action]:
            which = np.flatnonzero(action == each) if np.ndim(action) else slice(None)
            after[which] = reached = self.draw_next(states[which], each, rng).states
            uniforms = rng.random(len(reached))
            observations[which] = filter_kernels.draw(self.sensors[each], reached, uniforms)[0]
        return Step(after, observations, rewards, self.table.terminal[after])

    def is_terminal(self, states: Batch) -> Bools:
        return self.table.terminal[states]

    def log_likelihood(
        self, observation: Any, states: Batch, action: int, previous: Batch, done: bool = False
    ) -> Floats:
        column = self.observation_index(observation, done)
        with np.errstate(divide="ignore"):
            return np.log(filter_kernels.column(self.sensors[action], states, column))

    def observation_index(self, observation: Any, done: bool = False) -> int:
        """The observation's column, or -1 where the end of the episode is all that is seen."""
        if done and (observation is None or isinstance(self.table.states, States)):
            return -1
        key = observation if type(observation) in (int, str) else label(observation)
        if (index := self._observation_indices.get(key)) is None:
            index = self._observation_indices[key] = self._find_observation(key)
        return index

    def _find_observation(self, key: Any) -> int:
        if (index := self._rounded_observations.get(rounded(key))) is not None:
            return index
        try:
            return self.table.observation_index(key)
        except ValueError as error:
            raise ImpossibleObservation(str(error)) from None

    @functools.cached_property
    def _rounded_observations(self) -> dict[Any, int]:
        """Empty unless programs made the table, and rounding tells their observations apart."""
        if not isinstance(self.table.states, States):
            return {}
        indices = {rounded(name): index for index, name in enumerate(self.table.observations)}
        return indices if len(indices) == self.table.n_observations else {}

    def observation_value(self, observation: Any, action: int) -> Any:
        return self.table.observations[int(observation)]

    def state_values(self, states: Batch) -> Any:
        names = self.table.states
        if isinstance(names, States):
            return names.layout.unpack(names.rows[states])
        values = [names[state] for state in states.tolist()]
        if all(isinstance(value, Real) for value in values):
            return np.array(values)
        return np.fromiter(values, object, len(values))

    def mean(self, states: Batch, weights: Floats) -> Any:
        """States named by numbers are averaged; those named otherwise count as their positions."""
        names = self.table.states
        if isinstance(names, States):
            return names.layout.real(weights @ names.rows[states])
        values = self.state_values(states)
        return weights @ (states if values.dtype == object else values)

    def shows(self, states: Batch, visible: Any) -> Bools:
        return self.table.visible[states] == self.table.visible_index(visible)

    @functools.cached_property
    def _start(self) -> tuple[Batch, Floats]:
        states = np.flatnonzero(self.table.initial)
        return states, np.cumsum(self.table.initial[states])
