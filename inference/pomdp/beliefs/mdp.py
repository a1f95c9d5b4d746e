"""A POMDP as the fully observed decision problem over its beliefs (Astrom 1965)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp import filter_kernels
from bayesbandit.inference.pomdp.beliefs.base import Belief, Sighting
from bayesbandit.inference.pomdp.beliefs.exact import ExactBelief
from bayesbandit.inference.pomdp.beliefs.initial import exact_filter, initial_belief
from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.simulation import Step
from bayesbandit.inference.pomdp.simulators import Model, simulator
from bayesbandit.inference.pomdp.states import States
from bayesbandit.inference.weights import resample
from bayesbandit.models import tables


@dataclass(frozen=True)
class Successor:
    """With this probability the agent sees this, and then holds this belief."""

    probability: float
    observation: Any
    belief: Belief
    done: bool = False
    visible: Any = None


class BeliefMDP:
    """Rewards, transitions and one-step values of beliefs.

    A belief comes from either filter or, with finite states, is a probability vector. Everything
    is exact if the model can be tabulated. If its observations cannot be listed, `samples` of them
    are drawn, each with an equal probability; if its states cannot, rewards are sampled too.
    """

    def __init__(self, model: Model, samples: int = 200, seed: int | None = 0) -> None:
        if samples < 1:
            raise ValueError(f"samples must be 1 or more, not {samples}")
        self.model, self.samples, self.seed = model, samples, seed
        try:
            self._rule: Any = exact_filter(model)
        except NotFinite:
            self._rule = None
        self.actions, self.discount = model.actions, model.discount
        self.is_exact: bool = self._rule is not None and self._rule.lists_observations

    def initial(self, particles: int | None = None) -> Belief:
        return initial_belief(self.model, particles, self.seed)

    def reward(self, belief: Any, action: Any) -> float:
        """The expected reward of the action."""
        belief, index = self._belief(belief), self.model.action_index(action)
        if self._rule is None:
            count = max(self.samples, len(belief.probs))
            return float(self._simulate(belief, index, count).rewards.mean())
        states, probs = belief.sparse(self._rule.table)
        return float(self._rule.table.rewards[index, states] @ probs)

    def observation_probs(self, belief: Any, action: Any) -> dict[Any, float]:
        """The chance of each possible observation. Where programs end, the observation is None."""
        chances: dict[Any, float] = {}
        for chance, (observation, _, _) in self._outcomes(self._belief(belief), action):
            chances[observation] = chances.get(observation, 0.0) + chance
        return chances

    def successors(self, belief: Any, action: Any) -> list[Successor]:
        """The beliefs that can follow. Their probabilities sum to 1."""
        belief = self._belief(belief)
        chances, sightings = zip(*self._outcomes(belief, action), strict=True)
        each = zip(chances, sightings, belief.update_each(action, sightings), strict=True)
        return [
            Successor(p, seen, after, done, visible) for p, (seen, done, visible), after in each
        ]

    def q_values(self, belief: Any, value: Any = None) -> dict[Any, float]:
        """By action: its reward, plus the discounted mean `value` of the successors that go on.

        `value` is a function of a belief, or a solution. Left out, it is 0.
        """
        worth: Callable[[Belief], float] | None = getattr(value, "value", value)
        belief, q = self._belief(belief), {}
        for action in self.actions:
            q[action] = self.reward(belief, action)
            if worth is not None:
                going_on = (s for s in self.successors(belief, action) if not s.done)
                q[action] += self.discount * sum(s.probability * worth(s.belief) for s in going_on)
        return q

    def _belief(self, belief: Any) -> Belief:
        """An exact belief wherever the states are finite."""
        if self._rule is None:
            if not isinstance(belief, Belief):
                raise ValueError("the states are not finite, so pass a particle belief")
            return belief
        table = self._rule.table
        if isinstance(belief, Belief):
            support = belief.sparse(table)
            return ExactBelief(self._rule, support, belief.log_evidence, belief.steps, belief.done)
        probs = tables.distribution(belief, table.n_states, "the belief")
        return ExactBelief(self._rule, (np.flatnonzero(probs).astype(np.int32), probs[probs > 0]))

    def _outcomes(self, belief: Belief, action: Any) -> list[tuple[float, Sighting]]:
        """All that can be seen after the action, each with its chance."""
        index = self.model.action_index(action)
        if not self.is_exact:
            step, programs = self._simulate(belief, index, self.samples), simulator(self.model)
            seen = Counter(programs.observation_value(row, index) for row in step.observations)
            return [(n / self.samples, Sighting(value, value is None)) for value, n in seen.items()]
        table = self._rule.table
        states, probs = filter_kernels.predict(
            self._rule.simulator.moves[index], *belief.sparse(table)
        )
        signals, outcomes = table.signals, []
        chances = probs @ signals.matrices[index][states]
        for z in np.flatnonzero(chances):
            done, is_labelled = bool(signals.done[z]), len(table.visible_names) > 1
            unseen = done and isinstance(table.states, States)
            observation = None if unseen else table.observations[signals.observation[z]]
            visible = table.visible_names[signals.visible[z]] if is_labelled else None
            outcomes.append((float(chances[z]), Sighting(observation, done, visible)))
        return outcomes

    def _simulate(self, belief: Belief, action: int, count: int) -> Step:
        rng = np.random.default_rng(self.seed)
        states, probs = belief.weighted()
        return simulator(self.model).step(states[resample(probs, count, rng)], action, rng)
