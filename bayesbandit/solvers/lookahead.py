"""One step of lookahead, for a belief that spreads over several blocks of states.

No stored vector spans such a belief, but what the agent sees next usually tells the blocks apart.
A backup of values that a policy earns is earned too, so the guarantee holds. It costs a belief
update and a search of the vectors for each action and signal.
"""

from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.alpha_vectors import AlphaVectors


def look_ahead(
    model: TabularPOMDP, vectors: AlphaVectors, states: Any, probs: Floats
) -> tuple[int, float]:
    """The best action's position and value, if `vectors` decide from the next step on."""
    values = model.rewards[:, states] @ probs
    for action in range(model.n_actions):
        _, chances, beliefs = successors(model, states, probs, action)
        values[action] += model.discount * (chances @ vectors.best_rows(beliefs)[1])
    return int(values.argmax()), float(values.max())


def successors(
    model: TabularPOMDP, states: Any, probs: Floats, action: int
) -> tuple[Ints, Floats, sparse.csr_array]:
    """The signals that can follow a belief and an action, their chances, and each one's belief."""
    predicted = probs @ model.transitions[action][states]
    reached = np.flatnonzero(predicted)
    joint = model.signals.matrices[action][reached].tocsc()
    joint.data *= predicted[reached[joint.indices]]
    joint.eliminate_zeros()
    signals = np.flatnonzero(np.diff(joint.indptr))
    starts = np.append(joint.indptr[signals], joint.nnz)
    chances = np.add.reduceat(joint.data, starts[:-1])
    rows = joint.data / np.repeat(chances, np.diff(starts)), reached[joint.indices], starts
    return signals, chances, sparse.csr_array(rows, (len(signals), model.n_states))
