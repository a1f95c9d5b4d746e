"""Simulation of a `POMDP`'s programs. States and observations are rows of numbers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.programs.enumeration import Enumerate, listing
from bayesbandit.inference.pomdp.programs.layout import Layout
from bayesbandit.inference.pomdp.programs.likelihood import Likelihood
from bayesbandit.inference.pomdp.programs.program import Handler, Program
from bayesbandit.inference.pomdp.programs.replay import replay
from bayesbandit.inference.pomdp.simulation import Batch, Drawn, Simulator, SiteKey, Step
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.models.pomdp import POMDP


class ProgramSimulator(Simulator):
    """Nothing is observed in a terminal state: its observation is a row of NaN."""

    def __init__(self, pomdp: POMDP) -> None:
        super().__init__(pomdp)
        self.layout = Layout("the state")
        self.sees_previous = pomdp.further_argument("observation") is not None
        self.pays_on_next = pomdp.further_argument("reward") is not None
        self.start = Program("initial", pomdp.initial, self.layout, self.layout)
        self.ending = pomdp.terminal and Program(
            "terminal", pomdp.terminal, self.layout, _single_number("terminal's answer")
        )
        self.transitions = self._per_action(pomdp, "transition", lambda: self.layout)
        self.observations = self._per_action(
            pomdp, "observation", lambda: Layout("this action's observation")
        )
        self.rewards = self._per_action(pomdp, "reward", lambda: _single_number("a reward"))
        self.likelihoods = [Likelihood(program) for program in self.observations]
        self.initial(1, np.random.default_rng(0))  # sets the layout

    def _per_action(self, pomdp: POMDP, role: str, output: Callable[[], Layout]) -> list[Program]:
        return [
            Program(f"{role} (action {action!r})", bind(pomdp, role, action), self.layout, output())
            for action in self.actions
        ]

    def draw_initial(self, count: int, rng: np.random.Generator) -> Drawn:
        with _seeded(rng):
            return _draw(self.start, [], count)

    def draw_next(self, states: Batch, action: int, rng: np.random.Generator) -> Drawn:
        with _seeded(rng):
            return _draw(self.transitions[action], [states], len(states))

    def list_next(self, states: Batch, action: int, limit: int) -> tuple[Ints, Batch, Floats]:
        with isolated():
            return listing(self.transitions[action].run([states], Enumerate(max_paths=limit)))

    def redo(
        self, states: Batch, action: int | None, sites: dict[SiteKey, Floats]
    ) -> tuple[Batch, Floats]:
        """A transition, or for None the start, with given site values; and their log density."""
        program, inputs = (
            (self.start, []) if action is None else (self.transitions[action], [states])
        )
        with isolated():
            return replay(program, inputs, sites, len(states))

    def step(self, states: Batch, action: Any, rng: np.random.Generator) -> Step:
        going = ~self.is_terminal(states)
        moved = self.step_live(states[going], action, rng)
        if going.all():
            return moved
        unseen = np.full((len(states), moved.observations.shape[1]), np.nan)
        whole = Step(states.copy(), unseen, np.zeros(len(states)), ~going)
        for everyone, some in zip(whole, moved, strict=True):
            everyone[going] = some
        return whole

    def step_live(self, states: Batch, action: int, rng: np.random.Generator) -> Step:
        """`step`, for states known not to be terminal."""
        with _seeded(rng):
            after, rewards = self._moved(states, action)
            going = ~self._ended(after)
        seen = self.observe(after[going], action, states[going], rng)
        observations = np.full((len(states), max(1, seen.shape[1])), np.nan)
        observations[going, : seen.shape[1]] = seen
        return Step(after, observations, rewards, ~going)

    def move(self, states: Batch, action: int, rng: np.random.Generator) -> tuple[Batch, Floats]:
        """The next states and the rewards alone."""
        with _seeded(rng):
            return self._moved(states, action)

    def _moved(self, states: Batch, action: int) -> tuple[Batch, Floats]:
        after = _draw(self.transitions[action], [states], len(states)).states
        inputs = [states, after] if self.pays_on_next else [states]
        return after, _draw(self.rewards[action], inputs, len(states)).states[:, 0]

    def observe(
        self, states: Batch, action: int, previous: Batch, rng: np.random.Generator
    ) -> Batch:
        inputs = self.observation_inputs(states, previous)
        with _seeded(rng):
            return _draw(self.observations[action], inputs, len(states)).states

    def is_terminal(self, states: Batch) -> Bools:
        with isolated():
            return self._ended(states)

    def _ended(self, states: Batch) -> Bools:
        if not self.ending:
            return np.zeros(len(states), np.bool_)
        drawn = _draw(self.ending, [states], len(states))
        if drawn.is_random:
            raise ValueError("terminal may not sample: draw the end in transition, into the state")
        return drawn.states[:, 0] != 0

    def observation_inputs(self, states: Batch, previous: Batch) -> list[Batch]:
        return [states, previous] if self.sees_previous else [states]

    def log_likelihood(
        self, observation: Any, states: Batch, action: int, previous: Batch, done: bool = False
    ) -> Floats:
        if done or not len(states):
            return np.zeros(len(states))
        program = self.observations[action]
        if not program.output.fields:
            with isolated():
                _draw(program, self.observation_inputs(states[:1], previous[:1]), 1)
        row = program.output.row(observation)
        if not np.isfinite(row).all():
            return np.full(len(states), -np.inf)
        rows = row[None].repeat(len(states), axis=0)
        return self.log_likelihoods(rows, states, action, previous)

    def log_likelihoods(
        self, observations: Batch, states: Batch, action: int, previous: Batch
    ) -> Floats:
        """`log_likelihood`, with an item of `Step.observations` for each state."""
        with isolated():
            return self.likelihoods[action](observations, self.observation_inputs(states, previous))

    def likelihood_matrix(self, observations: Batch, states: Batch, action: int) -> Floats:
        """[observations, states] log likelihoods, where the previous state plays no part."""
        parts, size = [np.empty(0)], max(1, 100_000 // len(states))
        for first in range(0, len(observations), size):
            some = observations[first : first + size]
            each = np.tile(states, (len(some), 1))
            parts.append(self.log_likelihoods(some.repeat(len(states), 0), each, action, each))
        return np.concatenate(parts).reshape(-1, len(states))

    def observation_value(self, observation: Any, action: int) -> Any:
        unseen = np.isnan(observation).any()
        return None if unseen else self.observations[action].output.label(observation)

    def state_values(self, states: Batch) -> Any:
        return self.layout.unpack(states)

    def mean(self, states: Batch, weights: Floats) -> Any:
        return self.layout.real(weights @ states)


def bind(pomdp: POMDP, role: str, action: Any) -> Callable[..., Any]:
    """One of the programs as a function of the state, and of the other state if it declares it."""
    function, further = getattr(pomdp, role), pomdp.further_argument(role)
    if further:
        return lambda state, other: function(state, action, **{further: other})
    return lambda state: function(state, action)


def _seeded(rng: np.random.Generator) -> AbstractContextManager[None]:
    return isolated(int(rng.bit_generator.random_raw()))


def _single_number(what: str) -> Layout:
    layout = Layout(what)
    layout.pack({None: np.zeros(1)}, what)
    return layout


def _draw(program: Program, inputs: Sequence[Floats], count: int) -> Drawn:
    if program.keeps_state:
        return Drawn(inputs[0], {}, False)
    if program.constant is not None:
        return Drawn(program.constant[None].repeat(count, axis=0), {}, False)
    finished = list(program.run(inputs, Handler(), count))
    if len(finished) == 1:
        return Drawn(finished[0].result, finished[0].sites, bool(finished[0].sites))
    results = np.empty((count, program.output.width))
    sites: dict[SiteKey, Floats] = {}
    for paths in finished:
        results[paths.rows] = paths.result
        for key, values in paths.sites.items():
            if key not in sites:
                sites[key] = np.full((count, *key.shape), np.nan)
            sites[key][paths.rows] = values
    return Drawn(results, sites, bool(sites))
