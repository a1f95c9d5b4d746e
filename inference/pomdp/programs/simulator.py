"""Simulation of a `POMDP`'s programs. States and observations are rows of numbers."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.programs.enumeration import Enumerate, Listing, listing
from bayesbandit.inference.pomdp.programs.layout import Layout
from bayesbandit.inference.pomdp.programs.likelihood import Likelihood, equal_rows
from bayesbandit.inference.pomdp.programs.program import Program
from bayesbandit.inference.pomdp.programs.replay import replay
from bayesbandit.inference.pomdp.programs.traced import Traced
from bayesbandit.inference.pomdp.simulation import Batch, Drawn, Simulator, SiteKey, Step
from bayesbandit.inference.tape.escapes import Untraceable
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.pomdp import POMDP

_TRIAL_ROWS = 16
"""On which a program's tapes are held against torch."""
_KEPT_LISTINGS, _SMALL_LISTING = 256, 4096
_MATRIX_ENTRIES = 100_000
"""Scored at a time, for `likelihood_matrix`."""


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
        self._traces: dict[Program, tuple[list[type], Traced | None]] = {}
        self._listings: dict[tuple[int, bytes], Listing] = {}
        with isolated():
            self.start.draw([], 1)  # sets the layout

    def _per_action(self, pomdp: POMDP, role: str, output: Callable[[], Layout]) -> list[Program]:
        return [
            Program(f"{role} (action {action!r})", bind(pomdp, role, action), self.layout, output())
            for action in self.actions
        ]

    def _traced(self, program: Program, inputs: Sequence[Floats], count: int) -> Traced | None:
        """Made at first use, so that a seed always gives the same draws; anew if dtypes change."""
        if not count:
            return None
        dtypes, traced = self._traces.get(program, (None, None))
        if dtypes != self.layout.dtypes:
            some, traced = [rows[:_TRIAL_ROWS] for rows in inputs], None
            dtypes = self.layout.dtypes
            # A fault of the program's own comes up again in the ordinary run.
            with isolated(), contextlib.suppress(Untraceable, Exception):
                drawn = program.draw(some, min(count, _TRIAL_ROWS))
                dtypes = self.layout.dtypes  # as recorded: another branch may widen them
                traced = None if program.known_draw(some, 1) else Traced(program, some, drawn)
            self._traces[program] = dtypes, traced
        return traced

    def _draw(
        self, program: Program, inputs: Sequence[Floats], count: int, rng: np.random.Generator
    ) -> Drawn:
        begun: dict[SiteKey, Floats] = {}
        traced = self._traced(program, inputs, count)
        if drawn := traced and traced.draw(inputs, count, rng, begun):
            return drawn
        if known := program.known_draw(inputs, count):
            return known
        with isolated(int(rng.bit_generator.random_raw())):
            return program.draw(inputs, count, begun)

    def draw_initial(self, count: int, rng: np.random.Generator) -> Drawn:
        return self._draw(self.start, [], count, rng)

    def draw_next(self, states: Batch, action: int, rng: np.random.Generator) -> Drawn:
        return self._draw(self.transitions[action], [states], len(states), rng)

    def list_next(self, states: Batch, action: int, limit: int) -> Listing:
        """Small listings are kept: a filter with few states asks for them again and again."""
        key = action, states.tobytes()
        if (found := self._listings.get(key)) and len(found.rows) <= limit:
            return found
        with isolated():
            found = listing(self.transitions[action].run([states], Enumerate(max_paths=limit)))
        if found.results.size <= _SMALL_LISTING and len(self._listings) < _KEPT_LISTINGS:
            self._listings[key] = found
        return found

    def redo(
        self, states: Batch, action: int | None, sites: dict[SiteKey, Floats]
    ) -> tuple[Batch, Floats]:
        """A transition, or for None the start, with given site values; and their log density."""
        program, inputs = (
            (self.start, []) if action is None else (self.transitions[action], [states])
        )
        traced = self._traced(program, inputs, len(states))
        if found := traced and traced.replay(inputs, sites, len(states)):
            return found
        with isolated():
            return replay(program, inputs, sites, len(states))

    def step(self, states: Batch, action: Any, rng: np.random.Generator) -> Step:
        going = ~self.is_terminal(states)
        if going.all():
            return self.step_live(states, action, rng)
        moved = self.step_live(states[going], action, rng)
        unseen = np.full((len(states), moved.observations.shape[1]), np.nan)
        whole = Step(states.copy(), unseen, np.zeros(len(states)), ~going)
        for everyone, some in zip(whole, moved, strict=True):
            everyone[going] = some
        return whole

    def step_live(self, states: Batch, action: int, rng: np.random.Generator) -> Step:
        """`step`, for states known not to be terminal."""
        after, rewards = self.move(states, action, rng)
        going = ~self.is_terminal(after)
        if going.all() and len(states):
            return Step(after, self.observe(after, action, states, rng), rewards, ~going)
        seen = self.observe(after[going], action, states[going], rng)
        observations = np.full((len(states), max(1, seen.shape[1])), np.nan)
        observations[going, : seen.shape[1]] = seen
        return Step(after, observations, rewards, ~going)

    def move(self, states: Batch, action: int, rng: np.random.Generator) -> tuple[Batch, Floats]:
        """The next states and the rewards alone."""
        after = self.draw_next(states, action, rng).states
        inputs = [states, after] if self.pays_on_next else [states]
        rewards = self._draw(self.rewards[action], inputs, len(states), rng).states[:, 0]
        return after.copy(), rewards

    def observe(
        self, states: Batch, action: int, previous: Batch, rng: np.random.Generator
    ) -> Batch:
        inputs = self._observation_inputs(states, previous)
        drawn = self._draw(self.observations[action], inputs, len(states), rng)
        return np.ascontiguousarray(drawn.states)

    def is_terminal(self, states: Batch, trace: bool = True) -> Bools:
        """Without `trace`, no tape is made: a few large batches would not repay it."""
        if not self.ending:
            return np.zeros(len(states), np.bool_)
        traced = self._traced(self.ending, [states], len(states)) if trace else None
        if traced and (answers := traced.evaluate([states])) is not None:
            return answers[:, 0] != 0
        with isolated():
            drawn = self.ending.draw([states], len(states))
        if drawn.is_random:
            raise ValueError("terminal may not sample: draw the end in transition, into the state")
        return drawn.states[:, 0] != 0

    def _observation_inputs(self, states: Batch, previous: Batch) -> list[Batch]:
        return [states, previous] if self.sees_previous else [states]

    def log_likelihood(
        self, observation: Any, states: Batch, action: int, previous: Batch, done: bool = False
    ) -> Floats:
        if done or not len(states):
            return np.zeros(len(states))
        program = self.observations[action]
        if not program.output.fields:
            with isolated():
                program.draw(self._observation_inputs(states[:1], previous[:1]), 1)
        row = program.output.row(observation)
        if not np.isfinite(row).all():
            return np.full(len(states), -np.inf)
        return self._log_likelihoods(row[None], states, action, previous)

    def _log_likelihoods(
        self, observations: Batch, states: Batch, action: int, previous: Batch
    ) -> Floats:
        """With an item of `Step.observations` for each state, or one for all."""
        inputs = self._observation_inputs(states, previous)
        traced = self._traced(self.observations[action], inputs, len(states))
        if traced and (found := traced.log_likelihoods(observations, inputs)) is not None:
            return found
        each = np.broadcast_to(observations, (len(states), observations.shape[1]))
        if (constant := self.observations[action].constant) is not None:
            return np.where(equal_rows(constant[None], each), 0.0, -np.inf)
        with isolated():
            return self.likelihoods[action](each, inputs)

    def likelihood_matrix(self, observations: Batch, states: Batch, action: int) -> Floats:
        """[observations, states] log likelihoods, where the previous state plays no part."""
        parts, size = [np.empty(0)], max(1, _MATRIX_ENTRIES // len(states))
        for first in range(0, len(observations), size):
            some = observations[first : first + size]
            each = np.tile(states, (len(some), 1))
            parts.append(self._log_likelihoods(some.repeat(len(states), 0), each, action, each))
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


def _single_number(what: str) -> Layout:
    layout = Layout(what)
    layout.pack({None: np.zeros(1)}, what)
    return layout
