"""Bounds that need no search, each as one vector per action (Hauskrecht 2000).

blind     Repeat one action for ever: a lower bound.
QMDP      See the state after every step: an upper bound.
informed  See the state one step late (the fast informed bound): a tighter one.

A sweep of the first two visits each transition once; one of the third visits each pair of a
transition and an observation once per action. They are true bounds however early they stop.
"""

import itertools

import numpy as np

from bayesbandit.inference.native.kernels import entry, inner
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.dynamics import Dynamics
from bayesbandit.solvers.fixed_point import GiveUp, iterate, never

_CHUNK = 512  # states


def blind_bound(model: TabularPOMDP, tolerance: float = 1e-6) -> Floats:
    """[A, S]: the value of repeating each action. `(blind @ belief).max()` is a lower bound."""
    dynamics = Dynamics.of(model)
    return np.array([blind(dynamics, a, tolerance, never) for a in range(model.n_actions)])


def qmdp_bound(model: TabularPOMDP, tolerance: float = 1e-6) -> Floats:
    """[A, S]: Q-values if states were seen. `(qmdp @ belief).max()` is an upper bound."""
    return qmdp(Dynamics.of(model), tolerance, never).T


def fast_informed_bound(model: TabularPOMDP, tolerance: float = 1e-6) -> Floats:
    """[A, S]: Q-values if states were seen one step late; at most the QMDP bound."""
    return informed(Dynamics.of(model), tolerance, never).T


def blind(dynamics: Dynamics, action: int, tolerance: float, give_up: GiveUp) -> Floats:
    """[S]"""
    values, margin, _ = _state_values(dynamics, action, action + 1, tolerance, give_up)
    return np.fmax(values - margin, dynamics.floor)


def qmdp(dynamics: Dynamics, tolerance: float, give_up: GiveUp) -> Floats:
    """[S, A]"""
    values, _, margin = _state_values(dynamics, 0, dynamics.n_actions, tolerance, give_up)
    q = np.empty((dynamics.n_states, dynamics.n_actions))
    _look_ahead(dynamics, np.fmin(values + margin, dynamics.ceiling), q)
    return q


def informed(dynamics: Dynamics, tolerance: float, give_up: GiveUp, work: float = np.inf) -> Floats:
    """[S, A], in about so many multiplications beyond QMDP's."""
    q = qmdp(dynamics, tolerance, give_up)
    if all(len(moves.probs) == dynamics.n_states for moves in dynamics.moves):
        return q  # with certain moves, the last state gives away this one
    pairs = zip(dynamics.moves, dynamics.sensors, strict=True)
    sweeps = work * dynamics.n_states / sum(len(m.probs) * len(s.probs) for m, s in pairs)
    sweeps /= dynamics.n_actions + 4
    if sweeps < 2 or give_up():
        return q
    tighter, count = q.copy(), itertools.count(1)
    sums = np.zeros((dynamics.n_signals, dynamics.n_actions))
    marks = np.zeros((2, dynamics.n_signals), np.int64)
    _, margin = iterate(
        lambda: _informed_sweep(dynamics, tighter, sums, marks),
        tighter,
        dynamics.discount,
        tolerance,
        lambda: next(count) >= sweeps or give_up(),
    )
    return np.fmin(q, tighter + margin)


def _state_values(
    dynamics: Dynamics, first: int, last: int, tolerance: float, give_up: GiveUp
) -> tuple[Floats, float, float]:
    """The optimal values, given the state and the actions first:last, and their two margins."""
    values = np.zeros(dynamics.n_states)
    best = np.empty(min(1 + dynamics.n_states // _CHUNK, _CHUNK))
    backwards = itertools.cycle([True, False])
    margins = iterate(
        lambda: _state_sweep(dynamics, values, first, last, next(backwards), best),
        values,
        dynamics.discount,
        tolerance,
        give_up,
    )
    return values, *margins


@entry
def _state_sweep(
    dynamics: Dynamics, values: Floats, first: int, last: int, backwards: bool, best: Floats
) -> tuple[float, float]:
    """Updates `len(best)` states at a time, an action at a time, to read each table in order."""
    fall = rise = 0.0
    size, discount = len(best), dynamics.discount
    for done in range(0, dynamics.n_states, size):
        count = min(size, dynamics.n_states - done)
        start = dynamics.n_states - done - count if backwards else done
        for action in range(first, last):
            moves, rewards = dynamics.moves[action], dynamics.rewards[action]
            for i in range(count):
                state, onward, stay = np.uint32(start + i), 0.0, 0.0
                for k in range(moves.starts[state], moves.starts[state + 1]):
                    if moves.columns[k] == state:
                        stay = moves.probs[k]
                    else:
                        onward += moves.probs[k] * values[moves.columns[k]]
                # Solving for the loop onto the state itself saves the sweeps that it would take.
                value = (rewards[state] + discount * onward) / (1 - discount * stay)
                best[i] = value if action == first else max(best[i], value)
        for i in range(count):
            change, values[start + i] = best[i] - values[start + i], best[i]
            fall, rise = max(fall, -change), max(rise, change)
    return fall, rise


@entry
def _look_ahead(dynamics: Dynamics, values: Floats, q: Floats) -> None:
    for start in range(0, dynamics.n_states, _CHUNK):
        for action in range(dynamics.n_actions):
            moves = dynamics.moves[action]
            for state in range(start, min(start + _CHUNK, dynamics.n_states)):
                onward = 0.0
                for k in range(moves.starts[state], moves.starts[state + 1]):
                    onward += moves.probs[k] * values[moves.columns[k]]
                q[state, action] = dynamics.rewards[action, state] + dynamics.discount * onward


@entry
def _informed_sweep(
    dynamics: Dynamics, q: Floats, sums: Floats, marks: Ints
) -> tuple[float, float]:
    fall = rise = 0.0
    for state in range(dynamics.n_states - 1, -1, -1):
        for action in range(dynamics.n_actions):
            onward = _informed_onward(dynamics, q, sums, marks, state, action)
            value = dynamics.rewards[action, state] + dynamics.discount * onward
            fall, rise = max(fall, q[state, action] - value), max(rise, value - q[state, action])
            q[state, action] = value
    return fall, rise


@inner
def _informed_onward(
    dynamics: Dynamics, q: Floats, sums: Floats, marks: Ints, state: int, action: int
) -> float:
    """The sum over signals of the best next action's value. Leaves `sums` and `marks[0]` zero."""
    moves, sensors = dynamics.moves[action], dynamics.sensors[action]
    starts, sensed = moves.starts, sensors.starts
    is_listed, listed, count = marks[0], marks[1], 0
    for k in range(starts[state], starts[state + 1]):
        reached = moves.columns[k]
        for j in range(sensed[reached], sensed[reached + 1]):
            signal, prob = sensors.columns[j], moves.probs[k] * sensors.probs[j]
            if not is_listed[signal]:
                is_listed[signal], listed[count] = 1, signal
                count += 1
            for after in range(dynamics.n_actions):
                sums[signal, after] += prob * q[reached, after]
    total = 0.0
    for i in range(count):
        best = -np.inf
        for after in range(dynamics.n_actions):
            best = max(best, sums[listed[i], after])
            sums[listed[i], after] = 0.0
        total += best
        is_listed[listed[i]] = 0
    return total
