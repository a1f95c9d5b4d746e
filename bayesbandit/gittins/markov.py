"""Indices of an arm that is a finite Markov chain, by state elimination.

The state with the highest reward per unit of time has that ratio as its index, and no best rule
stops there. So it is folded into the others, whose rewards and times then include any stay in it,
and the next state is found in the same way. The cost is states^3 / 3, and nothing is subtracted,
so discounts near 1 lose no digits.

Varaiya, Walrand and Buyukkoc (1985); Sonin (2008).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesbandit.gittins.accuracy import check_discount
from bayesbandit.models.arrays import Floats

MAX_STATES = 5000
_BLOCK = 32  # rows updated at a time, which stay in the cache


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
        transitions = np.array(transitions, np.float64)
        if transitions.shape != (len(rewards),) * 2:
            raise ValueError(
                f"transitions must be {len(rewards)} x {len(rewards)}, to match the rewards, "
                f"not of shape {transitions.shape}"
            )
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
    # Each row: the reward, the time, and the discounted chance of moving to each remaining state.
    table = np.column_stack([rewards, np.ones(len(rewards)), moves])
    indices, states = np.empty(len(rewards)), np.arange(len(rewards))
    for last in reversed(range(len(rewards))):
        best = (table[:, 0] / table[:, 1]).argmax()
        indices[states[best]] = table[best, 0] / table[best, 1]
        row, column = table[best].copy(), table[:, 2 + best].copy()
        # The last state takes the place of the best.
        states[best], row[2 + best], column[best] = states[last], row[-1], column[last]
        table[best] = table[last]
        table[:, 2 + best] = table[:, -1]
        table, row = table[:-1, :-1], row[:-1]
        leaving = row[2:].sum() + fading * row[1]  # 1 less the chance of coming back
        for start in range(0, last, _BLOCK):
            if (entering := column[start : min(start + _BLOCK, last)]).any():
                table[start : start + _BLOCK] += np.outer(entering / leaving, row)
    return indices
