"""Many episodes of a policy at once.

The agent filters with the tables that it was solved for, whatever world it acts in. Its beliefs
are the rows of one sparse matrix, and episodes with the same belief share a row, so a step costs
one update for each distinct belief and observation.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.pomdp.errors import ImpossibleObservation
from bayesbandit.inference.pomdp.filter_kernels import Matrix, column, predict
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.solution import Solution

_IGNORED_BITS = 12  # of a probability's 52: beliefs that differ only in these are the same
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-spread bits


class Turn(NamedTuple):
    """One step of those `episodes` that take the same `action`, numbered as the world has it."""

    step: int
    episodes: Ints
    action: int
    observations: Any
    rewards: Floats
    done: Bools


class Rollout:
    def __init__(self, solution: Solution, world: Any = None) -> None:
        self.solution, self.table = solution, solution.model
        self.world = self.table if world is None else world
        self.simulator = simulator(self.world)
        self._world_actions = [_world_action(self.world, name) for name in self.table.actions]
        self._moves = sparse.vstack(self.table.transitions, "csr")
        self._sensors = sparse.vstack(self.table.emissions, "csr")
        self.numbers_per_episode = self.table.n_states
        self._seen = self.table.seen
        rng = np.random.default_rng(0)
        self._salts = rng.integers(2**64, size=self.table.n_states, dtype=np.uint64)
        self._labels = _labels_for(self.table, self.world)

    def turns(
        self, count: int, steps: int, rng: np.random.Generator, idle: Bools | None = None
    ) -> Iterator[Turn]:
        """Episodes end at a terminal state, and at the `idle` states of a world that is a table."""
        states = self.simulator.initial(count, rng)
        episodes = np.flatnonzero(~self.simulator.is_terminal(states))
        states = states[episodes]
        beliefs, held = self._first_beliefs(states)
        for step in range(steps):
            if not len(episodes):
                return
            vectors = self.solution.vectors(step)
            choices = vectors.actions[vectors.best_rows(beliefs)[0]]
            heard, going = np.zeros(len(episodes), np.int64), np.empty(len(episodes), np.bool_)
            for choice in np.flatnonzero(np.bincount(choices[held])):
                which = np.flatnonzero(choices[held] == choice)
                action = self._world_actions[choice]
                result = self.simulator.step(states[which], action, rng)
                yield Turn(
                    step, episodes[which], action, result.observations, result.rewards, result.done
                )
                states[which] = result.states
                going[which] = goes = ~result.done if idle is None else ~idle[result.states]
                heard[which[goes]] = self._as_heard(result.observations[goes], action)
            episodes, states = episodes[going], states[going]
            if len(episodes) and step + 1 < steps:
                beliefs, held = self._update(beliefs, choices, held[going], heard[going], states)

    def _first_beliefs(self, states: Any) -> tuple[sparse.csr_array, Ints]:
        beliefs = self.table.starts[1]
        starts = self._seen[beliefs.indices[beliefs.indptr[:-1]]]
        seen = self._seen_of(states)
        if not np.isin(seen, starts).all():
            raise ValueError("an episode began in a way that the policy's model rules out")
        return beliefs, np.searchsorted(starts, seen)

    def _seen_of(self, states: Any) -> Ints:
        """`TabularPOMDP.seen`, in the agent's terms, of states that are not terminal."""
        return np.zeros(len(states), np.int64) if self._labels is None else 2 * self._labels[states]

    def _as_heard(self, observations: Any, action: int) -> Any:
        """The world's observations as columns of the agent's tables."""
        if self.world is self.table or not len(observations):
            return observations.reshape(-1)
        distinct, which = np.unique(observations, axis=0, return_inverse=True)
        names = (self.simulator.observation_value(item, action) for item in distinct)
        return np.array(list(map(simulator(self.table).observation_index, names)))[which.ravel()]

    def _update(
        self, beliefs: sparse.csr_array, choices: Ints, held: Ints, heard: Ints, states: Any
    ) -> tuple[sparse.csr_array, Ints]:
        """The distinct new beliefs, and the row of them that each episode has, as `held` was."""
        table, seen = self.table, self._seen_of(states)
        keys = (held * table.n_observations + heard) * (seen.max() + 1) + seen
        _, first, continuation = np.unique(keys, return_index=True, return_inverse=True)
        parents = held[first]
        *rows, evidence = _updated(
            (self._moves.indptr, self._moves.indices, self._moves.data),
            (self._sensors.indptr, self._sensors.indices, self._sensors.data),
            self._seen,
            (beliefs.indptr.astype(np.int64), beliefs.indices.astype(np.int64), beliefs.data),
            np.column_stack([parents, choices[parents], heard[first], seen[first]]),
        )
        if len(wrong := first[evidence == 0]):
            name, action = table.observations[heard[wrong[0]]], choices[held[wrong[0]]]
            raise ImpossibleObservation(
                f"the world went on with observation {name!r} after action "
                f"{table.actions[action]!r}, which the policy's own model rules out"
            )
        beliefs, same = self._distinct(sparse.csr_array(tuple(rows), (len(first), table.n_states)))
        return beliefs, same[continuation]

    def _distinct(self, beliefs: sparse.csr_array) -> tuple[sparse.csr_array, Ints]:
        """The distinct rows, by a 64-bit hash, and which of them each row is."""
        if beliefs.shape[0] == 1:
            return beliefs, np.zeros(1, np.int64)
        rounded = (beliefs.data.view(np.uint64) + 2 ** (_IGNORED_BITS - 1)) >> _IGNORED_BITS
        terms = rounded + self._salts[beliefs.indices]
        for _ in range(2):  # round numbers such as 1 differ only in their highest bits
            terms ^= terms >> 32
            terms *= _MIXER
        codes = np.add.reduceat(terms, beliefs.indptr[:-1])
        _, kept, same = np.unique(codes, return_index=True, return_inverse=True)
        if len(kept) > 0.9 * len(codes):  # too few repeats to pay for the copy
            return beliefs, np.arange(len(codes))
        return beliefs[kept], same


@kernel
def _updated(
    moves: Matrix, sensors: Matrix, seen: Ints, beliefs: Matrix, events: Ints
) -> tuple[Floats, Ints, Ints, Floats]:
    """The parts of a CSR matrix with the belief after each event, and each event's chance.

    An event is a row of `beliefs`, an action, an observation and what is seen of the new state.
    `moves` and `sensors` stack the matrices of all actions.
    """
    starts, states, probs = beliefs
    ends, evidence = np.zeros(len(events) + 1, np.int64), np.empty(len(events))
    parts = []
    for i in range(len(events)):
        parent, action, observation, sight = events[i]
        first, last, offset = starts[parent], starts[parent + 1], action * len(seen)
        reached, joint = predict(moves, states[first:last] + offset, probs[first:last])
        likelihoods, kept, total = column(sensors, reached + offset, observation), 0, 0.0
        for j in range(len(reached)):
            chance = joint[j] * likelihoods[j]
            if chance > 0 and seen[reached[j]] == sight:
                reached[kept], joint[kept] = reached[j], chance
                kept, total = kept + 1, total + chance
        ends[i + 1], evidence[i] = ends[i] + kept, total
        parts.append((reached, joint))
    data, indices = np.empty(ends[-1]), np.empty(ends[-1], np.int64)
    for i, (reached, joint) in enumerate(parts):
        for j in range(ends[i + 1] - ends[i]):
            data[ends[i] + j], indices[ends[i] + j] = joint[j] / evidence[i], reached[j]
    return data, indices, ends, evidence


def _world_action(world: Any, name: Any) -> int:
    if name not in world.actions:
        raise ValueError(f"the policy has the action {name!r}, and this model does not")
    return world.actions.index(name)


def _labels_for(table: TabularPOMDP, world: Any) -> Ints | None:
    """The agent's visible label for each of the world's states, if the agent goes by any."""
    if not table.visible.any():
        return None
    if not isinstance(world, TabularPOMDP) or not world.visible.any():
        raise ValueError("the policy needs the visible part of the state, and this model has none")
    return np.array([table.visible_index(name) for name in world.visible_names])[world.visible]
