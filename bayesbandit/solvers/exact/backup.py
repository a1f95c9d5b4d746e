"""One exact step of value iteration, by incremental pruning (Cassandra, Littman and Zhang, 1997).

An action's new vectors are the sums of one projected old vector for each observation. There are
vectors ** observations of them, so the observations are added one at a time, pruning after each.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tables import map_shared
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.exact.pruning import Pruner


@dataclass(frozen=True)
class Plans:
    """Plan i takes `actions[i]`, then goes on with plan `successors[i, z]` after the signal z.

    `values[:, i]` is its value in each state.
    """

    values: Floats
    actions: Ints
    successors: Ints

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, chosen: Ints) -> "Plans":
        values = np.take(self.values, chosen, axis=1)
        return Plans(values, self.actions[chosen], self.successors[chosen])

    def alpha_vectors(self) -> AlphaVectors:
        return AlphaVectors.from_dense(self.values.T, self.actions)


def joined(*parts: Plans) -> Plans:
    return Plans(
        np.concatenate([part.values for part in parts], axis=1),
        np.concatenate([part.actions for part in parts]),
        np.concatenate([part.successors for part in parts]),
    )


class Backup:
    def __init__(self, model: TabularPOMDP) -> None:
        self.model = model
        self._by_signal = map_shared(lambda matrix: matrix.tocsc(), model.signals.matrices)

    def __call__(self, values: Floats, pruner: Pruner) -> Plans:
        """The useful plans that go on with the columns of `values`."""
        plans = joined(*(self._plans(a, values, pruner) for a in range(self.model.n_actions)))
        return plans.take(pruner.minimal(plans.values))

    def _plans(self, action: int, values: Floats, pruner: Pruner) -> Plans:
        sums = self.model.rewards[action][:, None]
        successors = np.zeros((1, len(self.model.signals)), np.int64)
        for signal, projected in self._projections(action, values):
            pruner.check(4.0 * values.nbytes + sums.nbytes)
            useful = pruner.useful(projected)
            left, right = pruner.useful_sums(sums, projected[:, useful])
            sums, successors = sums[:, left] + projected[:, useful[right]], successors[left]
            successors[:, signal] = useful[right]
        return Plans(sums, np.full(len(successors), action), successors)

    def _projections(self, action: int, values: Floats) -> Iterator[tuple[int, Floats]]:
        """For each possible signal: the discounted value of getting it and going on."""
        chances = self._by_signal[action]
        for signal in np.flatnonzero(np.diff(chances.indptr)).tolist():
            part = slice(chances.indptr[signal], chances.indptr[signal + 1])
            states, weighted = chances.indices[part], np.zeros(values.shape)
            weighted[states] = self.model.discount * chances.data[part, None] * values[states]
            yield signal, self.model.transitions[action] @ weighted
