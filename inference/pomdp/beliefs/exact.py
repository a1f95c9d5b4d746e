"""The exact filter over finite states.

b'(s') is proportional to P(o | s', a) * sum over s of P(s' | s, a) b(s), and the constant is the
evidence (Astrom 1965). Only the possible states are held, so a step costs their transitions.
"""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.inference.pomdp import filter_kernels
from bayesbandit.inference.pomdp.beliefs.base import (
    Belief,
    Sighting,
    Sparse,
    check_same_states,
    impossible,
)
from bayesbandit.inference.pomdp.simulation import Batch
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.pomdp.states import States, sums_by
from bayesbandit.inference.weights import normalise
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tables import entry_rows
from bayesbandit.models.tabular import TabularPOMDP

if TYPE_CHECKING:
    from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator

Posterior = tuple[Any, Floats, float]
"""State indices, their probabilities, and the log evidence of the step."""


class TableFilter:
    """The step of the filter, where a table holds the observations' chances."""

    lists_observations = True

    def __init__(self, table: TabularPOMDP) -> None:
        self.table, self.simulator = table, simulator(table)

    def step(self, belief: Sparse, action: int, observation: Any, done: bool) -> Posterior:
        tables = self.simulator
        column = tables.observation_index(observation, done)
        states, probs, evidence = filter_kernels.update(
            tables.moves[action], tables.sensors[action], belief, column, self.table.terminal, done
        )
        return states, probs, math.log(evidence) if evidence else -math.inf


class LikelihoodFilter(TableFilter):
    """The step where the table has only the states, and a program scores each observation."""

    lists_observations = False

    def __init__(self, table: TabularPOMDP, programs: "ProgramSimulator") -> None:
        super().__init__(table)
        self.programs = programs

    def step(self, belief: Sparse, action: int, observation: Any, done: bool) -> Posterior:
        if self.programs.sees_previous:
            moves = self.table.transitions[action][belief[0]]
            sources = entry_rows(moves)
            previous, states, probs = belief[0][sources], moves.indices, belief[1][sources]
            probs = probs * moves.data
        else:
            states, probs = filter_kernels.predict(self.simulator.moves[action], *belief)
            previous = states
        fits = (self.table.terminal[states] == done) & (probs > 0)
        if not fits.any():
            return states, probs, -math.inf
        states, rows = states[fits], self.table.states.rows  # type: ignore[attr-defined]
        scores = self.programs.log_likelihood(
            observation, rows[states], action, rows[previous[fits]], done
        )
        weights, log_evidence = normalise(np.log(probs[fits]) + scores)
        states, which = np.unique(states[weights > 0], return_inverse=True)
        return states, sums_by(which, weights[weights > 0]), log_evidence


class ExactBelief(Belief):
    """`states` and `probs` list all of the table's states, in its order."""

    def __init__(
        self,
        rule: TableFilter,
        support: Sparse,
        log_evidence: float = 0.0,
        steps: int = 0,
        done: bool = False,
    ) -> None:
        self.rule, self.table, self._support = rule, rule.table, support
        self.log_evidence, self.steps, self.done = log_evidence, steps, done

    def __repr__(self) -> str:
        return (
            f"ExactBelief({len(self._support[0])} of {self.table.n_states} states possible, "
            f"{self.steps} steps, log evidence {self.log_evidence:.4g})"
        )

    def update(
        self, action: Any, observation: Any = None, done: bool = False, visible: Any = None
    ) -> "ExactBelief":
        index, done = self.table.action_index(action), bool(done)
        states, probs, log_evidence = self.rule.step(self._support, index, observation, done)
        if visible is not None and log_evidence > -math.inf:
            states, probs, log_share = showing(self.table, (states, probs), visible)
            log_evidence += log_share
        if log_evidence == -math.inf:
            raise impossible(
                action, Sighting(observation, done, visible), self._why_not(index, done)
            )
        total = self.log_evidence + log_evidence
        return ExactBelief(self.rule, (states, probs), total, self.steps + 1, done)

    def _why_not(self, action: int, done: bool) -> str:
        reached, _ = filter_kernels.predict(self.rule.simulator.moves[action], *self._support)
        if not done and self.table.terminal[reached].all():
            return "as the episode is certain to have ended: pass done=True"
        return "under this belief"

    @functools.cached_property
    def states(self) -> Any:
        return self.rule.simulator.state_values(np.arange(self.table.n_states))

    @property
    def probs(self) -> Floats:
        probs = np.zeros(self.table.n_states)
        probs[self._support[0]] = self._support[1]
        return probs

    def mean(self) -> Any:
        return self.rule.simulator.mean(*self._support)

    def weighted(self) -> tuple[Batch, Floats]:
        (indices, probs), states = self._support, self.table.states
        return states.rows[indices] if isinstance(states, States) else indices, probs

    def sparse(self, table: TabularPOMDP) -> Sparse:
        if table.states is self.table.states:
            return self._support
        if isinstance(table.states, States) and isinstance(self.table.states, States):
            return super().sparse(table)
        check_same_states(self.table, table)
        return self._support


def showing(table: TabularPOMDP, belief: Sparse, visible: Any) -> Posterior:
    """The belief, given the visible part of the state."""
    fits = simulator(table).shows(belief[0], visible)
    share = belief[1][fits].sum()
    return belief[0][fits], belief[1][fits] / share, math.log(share) if share else -math.inf
