"""Indices of an arm that is a finite Markov chain, by state elimination.

The state with the highest reward per unit of time has that ratio as its index, and no best rule
stops there. So it is folded into the others, whose rewards and times then include any stay in it,
and the next state is found in the same way. The cost is states^3 / 3, nearly all in matrix
products, and nothing is subtracted, so discounts near 1 lose no digits.

Varaiya, Walrand and Buyukkoc (1985); Sonin (2008).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesbandit.gittins.accuracy import check_discount
from bayesbandit.models.arrays import Floats

MAX_STATES = 5000
_BLOCK = 96  # states whose folds are applied to the rest in one product


@dataclass(frozen=True, init=False, eq=False)
class MarkovArm:
    """A pull in state i pays `rewards[i]` and moves to j with the chance `transitions[i, j]`."""

    transitions: Floats
    rewards: Floats

    def __init__(self, transitions: ArrayLike, rewards: ArrayLike) -> None:
        rewards = np.array(rewards, np.float64)
        if rewards.ndim != 1 or not 0 < len(rewards) <= MAX_STATES:
            raise ValueError(
                f"rewards must be one number for each of 1 to {MAX_STATES} states, "
                f"not of shape {rewards.shape}"
            )
        if not np.isfinite(rewards).all():
            raise ValueError(f"the reward of state {np.isfinite(rewards).argmin()} is not finite")
        if (shape := np.shape(transitions)) != (len(rewards),) * 2:
            raise ValueError(
                f"transitions must be {len(rewards)} x {len(rewards)}, to match the rewards, "
                f"not of shape {shape}"
            )
        if hasattr(transitions, "toarray"):  # one of SciPy's sparse matrices
            transitions = transitions.toarray()
        transitions = np.asarray(transitions, np.float64)
        sums = transitions.sum(axis=1)
        if not (valid := (transitions >= 0).all(axis=1) & (np.abs(sums - 1) < 1e-5)).all():
            row = valid.argmin()
            raise ValueError(
                f"row {row} of transitions is no distribution: it sums to {sums[row]:g} "
                f"and its least entry is {transitions[row].min():g}"
            )
        object.__setattr__(self, "transitions", transitions / sums[:, None])
        object.__setattr__(self, "rewards", rewards)

    def indices(self, discount: float) -> Floats:
        """The per-step index of every state."""
        check_discount(discount, largest=1.0)
        return _eliminate(discount * self.transitions, self.rewards, 1.0 - discount)


def _eliminate(moves: Floats, rewards: Floats, fading: float) -> Floats:
    """`moves` are the discounted chances, and `fading` is 1 less the discount."""
    indices, states = np.empty(len(rewards)), np.arange(len(rewards))
    earnings = np.array([rewards, np.ones(len(rewards))])  # the reward and the time
    while len(states):
        count, left = min(_BLOCK, len(states)), np.ones(len(states), np.bool_)
        # With the block's folds so far, the moves are `moves + entering.T @ leaving`.
        entering, leaving = np.empty((2, count, len(states)))
        for fold in range(count):
            best = np.where(left, earnings[0] / earnings[1], -np.inf).argmax()
            reward, time = earnings[:, best]
            indices[states[best]], left[best] = reward / time, False
            leaving[fold] = (moves[best] + entering[:fold, best] @ leaving[:fold]) * left
            escape = leaving[fold].sum() + fading * time  # 1 less the chance of coming back
            entering[fold] = (moves[:, best] + leaving[:fold, best] @ entering[:fold]) / escape
            earnings += np.outer(earnings[:, best], entering[fold] * left)
        moves = moves[left].compress(left, axis=1)
        moves += entering.compress(left, axis=1).T @ leaving.compress(left, axis=1)
        states, earnings = states[left], earnings[:, left]
    return indices
