"""Plans that go on with each other make a finite-state controller, whose value is cheap to find.

Evaluating the controller that a backup suggests skips hundreds of backups, and gives the optimal
value function exactly where that is finite (Hansen, 1998). A step costs the plans times the
nonzero entries of one action's matrices.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.exact.backup import Plans
from bayesbandit.solvers.exact.pruning import nearest

# Entries visited in one evaluation: about a tenth of a second.
_WORK = 100_000_000


class _Rows(NamedTuple):
    """The matrices of all actions, one under the other, as CSR."""

    starts: Any
    columns: Any
    chances: Floats


def closed(plans: Plans, earlier: Floats) -> Plans:
    """The plans going on with the nearest of themselves, instead of with columns of `earlier`."""
    stand_in = nearest(np.ascontiguousarray(earlier.T), np.ascontiguousarray(plans.values))
    return Plans(plans.values, plans.actions, stand_in[plans.successors])


class Evaluator:
    def __init__(self, model: TabularPOMDP) -> None:
        stacks = (
            sparse.vstack(part, "csr") for part in (model.transitions, model.signals.matrices)
        )
        moves, signals = (_Rows(stack.indptr, stack.indices, stack.data) for stack in stacks)
        self._tables = moves, signals, model.rewards, model.discount
        self._model = model
        self.step_cost = (len(moves.chances) + len(signals.chances)) // model.n_actions

    def blind(self, values: Floats) -> Plans:
        """For each action, the plan that repeats it, given its values so far [states, actions]."""
        actions = np.arange(self._model.n_actions)
        successors = np.repeat(actions[:, None], len(self._model.signals), axis=1)
        return Plans(values, actions, successors)

    def step(self, plans: Plans) -> Plans:
        """The controller's values with one more step to go."""
        return self._iterate(plans, 1, 0.0)[0]

    def for_ever(self, plans: Plans, tolerance: float) -> Plans:
        """Values that the controller earns at least, however far the iteration got."""
        steps = max(_WORK // (self.step_cost * len(plans)), 1)
        plans, least_change = self._iterate(plans, steps, tolerance)
        discount = self._model.discount
        values = plans.values + least_change * discount / (1 - discount)
        return Plans(values, plans.actions, plans.successors)

    def _iterate(self, plans: Plans, steps: int, tolerance: float) -> tuple[Plans, float]:
        values = plans.values.T.copy()
        arguments = plans.actions, plans.successors, steps, tolerance
        values, least_change = _iterate(values, *arguments, *self._tables)
        return Plans(np.ascontiguousarray(values.T), plans.actions, plans.successors), least_change


@kernel
def _iterate(
    values: Floats,
    actions: Ints,
    successors: Ints,
    steps: int,
    tolerance: float,
    moves: _Rows,
    signals: _Rows,
    rewards: Floats,
    discount: float,
) -> tuple[Floats, float]:
    """Update `values` [plans, states] until they all change alike; also the last least change."""
    n_states, least = values.shape[1], 0.0
    new, onward = np.empty_like(values), np.empty(n_states)
    for _ in range(steps):
        least, most = np.inf, -np.inf
        for plan in range(len(actions)):
            first = actions[plan] * n_states
            for s in range(n_states):
                total = 0.0
                for k in range(signals.starts[first + s], signals.starts[first + s + 1]):
                    total += signals.chances[k] * values[successors[plan, signals.columns[k]], s]
                onward[s] = total
            for s in range(n_states):
                total = 0.0
                for k in range(moves.starts[first + s], moves.starts[first + s + 1]):
                    total += moves.chances[k] * onward[moves.columns[k]]
                new[plan, s] = rewards[actions[plan], s] + discount * total
                change = new[plan, s] - values[plan, s]
                least, most = min(least, change), max(most, change)
        values, new = new, values
        if most - least <= tolerance:
            break
    return values, least
