"""Find what the agent always knows about the state, from flat matrices alone.

States fall into the same class if one history can leave both possible. The finest such partition
is a congruence closure: join the states that one class, action and signal can lead to, and repeat.
It recovers the observed variables of a mixed-observability model (Ong, Png, Hsu and Lee 2010),
declared or not, in about one pass over the tables.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesbandit.inference.native.kernels import entry, inner
from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Ints
from bayesbandit.solvers.dynamics import Dynamics

_MAX_PASSES = 8


@dataclass
class _Classes(Struct):
    """Disjoint sets. Each is named after a member, and its members form a ring by `following`."""

    name: Ints
    size: Ints
    following: Ints
    reached: Ints
    waiting: Ints  # whether a class is in the queue
    queue: Ints
    ends: Ints  # of the queue, which wraps around
    members: Ints
    example: Ints  # by signal: a state that it can come with
    stamp: Ints  # by signal: when `example` was set; last comes the clock


def known_classes(dynamics: Dynamics, starts: sparse.csr_array) -> Ints | None:
    """Each state's class, or -1 if no step reaches it. None if the search takes too long."""
    n = dynamics.n_states
    classes = _Classes(
        np.arange(n, dtype=np.int64),
        np.ones(n, np.int64),
        np.arange(n, dtype=np.int64),
        *(np.zeros(size, np.int64) for size in (n, n, n + 1, 2, n)),
        *np.zeros((2, dynamics.n_signals + 1), np.int64),
    )
    rows, states = starts.indptr.astype(np.int64), starts.indices.astype(np.int64)
    if not _close(dynamics, classes, rows, states):
        return None
    return np.where(classes.reached, classes.name, -1)


@entry
def _close(dynamics: Dynamics, classes: _Classes, rows: Ints, states: Ints) -> bool:
    for k in range(len(rows) - 1):
        _join_successors(dynamics, classes, states[rows[k] : rows[k + 1]])
    budget = _MAX_PASSES * dynamics.n_states + 4096
    while classes.ends[0] < classes.ends[1]:
        name = classes.queue[classes.ends[0] % len(classes.queue)]
        classes.ends[0] += 1
        classes.waiting[name] = 0
        if classes.name[name] != name:
            continue
        state, size = name, classes.size[name]
        for i in range(size):
            classes.members[i] = state
            state = classes.following[state]
        _join_successors(dynamics, classes, classes.members[:size])
        budget -= size
        if budget < 0:
            return False
    return True


@inner
def _join_successors(dynamics: Dynamics, classes: _Classes, states: Ints) -> None:
    for action in range(dynamics.n_actions):
        moves, sensors = dynamics.moves[action], dynamics.sensors[action]
        starts, sensed = moves.starts, sensors.starts
        classes.stamp[-1] += 1
        now = classes.stamp[-1]
        for state in states:
            for k in range(starts[state], starts[state + 1]):
                reached = moves.columns[k]
                if not classes.reached[reached]:
                    classes.reached[reached] = 1
                    _enqueue(classes, classes.name[reached])
                for j in range(sensed[reached], sensed[reached + 1]):
                    signal = sensors.columns[j]
                    if classes.stamp[signal] != now:
                        classes.stamp[signal], classes.example[signal] = now, reached
                    elif classes.name[reached] != classes.name[classes.example[signal]]:
                        _join(classes, classes.name[reached], classes.name[classes.example[signal]])


@inner
def _join(classes: _Classes, small: int, large: int) -> None:
    if classes.size[small] > classes.size[large]:
        small, large = large, small
    following, state = classes.following, small
    for _ in range(classes.size[small]):
        classes.name[state] = large
        state = following[state]
    following[small], following[large] = following[large], following[small]
    classes.size[large] += classes.size[small]
    _enqueue(classes, large)


@inner
def _enqueue(classes: _Classes, name: int) -> None:
    if not classes.waiting[name]:
        classes.waiting[name] = 1
        classes.queue[classes.ends[1] % len(classes.queue)] = name
        classes.ends[1] += 1
