"""Indices by calibration: find the retirement reward at which an arm is just worth one more pull.

The gain from pulling once and then stopping optimally is convex and decreasing in the retirement
reward, and its slope is minus the discounted time spent. So a tangent bounds the root from below
and a chord from above, and both close quadratically. Trials are the roundest binary fractions
that remain, so that the states of a table ask for the same ones and share their passes.

Gittins (1979); the tangent step is Dinkelbach's (1967).
"""

import math
from collections.abc import Callable

import numpy as np

from bayesbandit.gittins.accuracy import Indices
from bayesbandit.models.arrays import Floats, Ints

Gains = Callable[[Ints, Floats], tuple[Floats, Floats]]
"""States and a retirement reward for each, to their gains and discounted times."""


def calibrate(gains: Gains, mean: Floats, sd: Floats, discount: float, width: Floats) -> Indices:
    """Narrow every state's index to an interval of `width`; `sd` is that of the arm's value."""
    lower = mean.copy()
    # Not even an arm whose first pull reveals everything has a higher index.
    upper = mean + sd * discount / (2 * math.sqrt(1 - discount))
    width = np.maximum(width, 8 * np.spacing(upper))
    rewards, known = np.full((2, 2, len(mean)), np.nan)  # the nearest trials below and above
    while (states := np.flatnonzero(upper - lower > width)).size:
        trial = _roundest(lower[states], upper[states])
        gain, time = gains(states, trial)
        side = (gain <= 0).astype(np.intp)
        rewards[side, states], known[side, states] = trial, gain
        (left, right), (over, under) = rewards[:, states], known[:, states]
        chord = left + (right - left) * over / (over - under)
        lower[states] = np.maximum(lower[states], trial + gain / time)
        upper[states] = np.fmin(np.minimum(upper[states], trial + np.maximum(gain, 0)), chord)
    return Indices((lower + upper) / 2, np.abs(upper - lower) / 2)


def _roundest(lower: Floats, upper: Floats) -> Floats:
    """A point strictly between the two, with as few binary digits as may be."""
    spacing = 2 ** np.ceil(np.log2(upper - lower))
    coarse = (np.floor(lower / spacing) + 1) * spacing
    return np.where(coarse < upper, coarse, (np.floor(2 * lower / spacing) + 1) * spacing / 2)
