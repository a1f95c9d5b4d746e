"""POMDPs and their belief MDPs as Gymnasium environments. Needs the `gym` extra."""

from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.beliefs.base import Belief
from bayesbandit.inference.pomdp.beliefs.initial import exact_filter, initial_belief
from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.simulators import Model, simulator
from bayesbandit.inference.pomdp.table_simulator import TableSimulator
from bayesbandit.inference.pomdp.tabulation import tabulate
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tabular import TabularPOMDP

try:
    import gymnasium
    from gymnasium import spaces
except ImportError as error:
    raise ImportError("environments need Gymnasium: pip install 'bayesbandit[gym]'") from error

_LARGE = float(np.finfo(np.float32).max)
_PARTICLES = 1000


class _Episodes(gymnasium.Env[Any, Any]):
    """The hidden state's course. An action is a position in `model.actions`."""

    def __init__(self, model: Model, max_steps: int | None) -> None:
        if max_steps is not None and max_steps < 1:
            raise ValueError(f"max_steps must be 1 or more, not {max_steps}")
        self.model, self.max_steps, self._world = model, max_steps, simulator(model)
        self.action_space = spaces.Discrete(model.n_actions)
        self._is_labelled = isinstance(model, TabularPOMDP) and len(model.visible_names) > 1
        self._states: Any = None
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._states, self._steps = self._world.initial(1, self.np_random), 0
        return self._start(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._states is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self.action_space.contains(action):
            raise ValueError(f"an action is 0 to {self.model.n_actions - 1}, not {action!r}")
        self._states, seen, rewards, done = self._world.step(
            self._states, int(action), self.np_random
        )
        self._steps += 1
        observation, reward = self._perceive(int(action), seen[0], float(rewards[0]), bool(done[0]))
        return observation, reward, bool(done[0]), self._steps == self.max_steps, {}

    @property
    def state(self) -> Any:
        """The hidden state, for inspection: its name, or the programs' value as plain Python."""
        world: Any = self._world
        if isinstance(world, TableSimulator):
            return world.table.states[self._states[0]]
        return world.layout.label(self._states[0])

    def _start(self) -> Any:
        raise NotImplementedError

    def _perceive(self, action: int, seen: Any, reward: float, done: bool) -> tuple[Any, float]:
        raise NotImplementedError


class POMDPEnv(_Episodes):
    """The agent gets the model's observations.

    If these can be listed, they are positions in `observations`, whose last entry, None, is for
    the start and for the end of programs. A table with visible labels gives a dict of "observation"
    and "visible". Other observations are flattened into a vector, with zeros where there are none.
    """

    def __init__(self, model: Model, max_steps: int | None = None) -> None:
        super().__init__(model, max_steps)
        self._table: Any = None
        try:
            self._table = tabulate(model)
        except NotFinite:
            self._width = self._observation_width()
            self.observation_space = spaces.Box(-_LARGE, _LARGE, (self._width,), np.float64)
            return
        self.observations = (*self._table.observations, None)
        self.observation_space = spaces.Discrete(len(self.observations))
        if self._is_labelled:
            visible = spaces.Discrete(len(self._table.visible_names))
            self.observation_space = spaces.Dict(
                observation=self.observation_space, visible=visible
            )

    def _observation_width(self) -> int:
        from bayesbandit.solvers.sampled.wandering import wander

        rng, programs = np.random.default_rng(0), simulator(self.model)
        states = wander(programs, 1000, rng)  # type: ignore[arg-type]
        steps = (programs.step(states, action, rng) for action in range(self.model.n_actions))
        return max(step.observations.shape[1] for step in steps)

    def _start(self) -> Any:
        if self._table is None:
            return np.zeros(self._width)
        return self._listed(self._table.n_observations)

    def _perceive(self, action: int, seen: Any, reward: float, done: bool) -> tuple[Any, float]:
        if self._table is None:
            vector = np.zeros(self._width)
            vector[: len(seen)] = 0.0 if done else seen
            return vector, reward
        if self._table is self.model:
            return self._listed(seen), reward
        if done:
            return self._start(), reward
        value = self._world.observation_value(seen, action)
        return self._listed(simulator(self._table).observation_index(value)), reward

    def _listed(self, observation: int) -> Any:
        if not self._is_labelled:
            return np.int64(observation)
        return {
            "observation": np.int64(observation),
            "visible": self._table.visible[self._states[0]],
        }


class BeliefEnv(_Episodes):
    """The agent gets its belief, which is also at hand as `belief`.

    With finite states it gets the probability of each, and the belief's expected reward. With
    `particles` (1,000 by default, if the states cannot be listed) it gets the mean and then the sd
    of each number in the state, and the hidden state's reward.
    """

    belief: Belief

    def __init__(
        self, model: Model, particles: int | None = None, max_steps: int | None = None
    ) -> None:
        super().__init__(model, max_steps)
        self.particles = particles
        self._table: Any = None
        if particles is None:
            try:
                self._table = exact_filter(model).table
            except NotFinite:
                self.particles = _PARTICLES
        if self._table is None:
            self.belief = initial_belief(model, self.particles, 0)
            self.observation_space = spaces.Box(-_LARGE, _LARGE, self._summary().shape, np.float64)
        else:
            self.observation_space = spaces.Box(0.0, 1.0, (self._table.n_states,), np.float64)
            if exact_filter(model).lists_observations:
                self._world = simulator(self._table)

    def _start(self) -> Any:
        seed = int(self.np_random.integers(2**63))
        self.belief = initial_belief(self.model, self.particles, seed, self._visible())
        return self._summary()

    def _perceive(self, action: int, seen: Any, reward: float, done: bool) -> tuple[Any, float]:
        if self._table is not None:
            states, probs = self.belief.sparse(self._table)
            reward = float(self._table.rewards[action, states] @ probs)
        value = self._world.observation_value(seen, action)
        self.belief = self.belief.update(self.model.actions[action], value, done, self._visible())
        return self._summary(), reward

    def _visible(self) -> Any:
        table: Any = self.model
        return table.visible_names[table.visible[self._states[0]]] if self._is_labelled else None

    def _summary(self) -> Floats:
        if self._table is not None:
            return np.minimum(self.belief.probs, 1.0)
        states, probs = self.belief.weighted()
        rows = states.reshape(len(states), -1)
        mean = probs @ rows
        return np.concatenate([mean, np.sqrt(probs @ (rows - mean) ** 2)])
