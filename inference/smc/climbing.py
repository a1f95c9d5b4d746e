"""Climb a density from many starts at once, by limited-memory BFGS (Nocedal 1980)."""

from collections.abc import Callable

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.smc.target import Density
from bayesbandit.models.arrays import Bools, Floats

_HISTORY = 6


def climb(
    density: Density, starts: Floats, steps: int, arrived: Callable[[Floats], Bools]
) -> tuple[Floats, Floats]:
    """Where the climbs end, and the log density there. Coordinates should be of order 1.

    It stops early once every climb has stalled or `arrived`.
    """
    dim, count = starts.shape
    position = starts.copy()
    height, slope = (part.copy() for part in density(position, True))
    moves, turns = np.zeros((2, count, _HISTORY, dim))
    reach = 1 + 0.5 * np.linalg.norm(position, axis=0)
    trial, found = position.copy(), (height, slope)
    for _ in range(steps):
        promise = _step(position, height, slope, trial, *found, moves, turns, reach)
        if not ((promise > 1e-3) & ~arrived(position)).any():
            break
        found = density(trial, True)
    return position, height


@kernel
def _step(
    position: Floats,
    height: Floats,
    slope: Floats,
    trial: Floats,
    trial_height: Floats,
    trial_slope: Floats,
    moves: Floats,
    turns: Floats,
    reach: Floats,
) -> Floats:
    """Take each `trial` that is higher, and put the next in its place; the gain that it promises.

    A trust radius, `reach`, stands in for a line search, so that all climbs keep in step.
    """
    dim, count = position.shape
    promise, direction = np.zeros(count), np.empty(dim)
    for i in range(count):
        length = curvature = 0.0
        for j in range(dim):
            length += (trial[j, i] - position[j, i]) ** 2
            curvature += (trial[j, i] - position[j, i]) * (slope[j, i] - trial_slope[j, i])
        if trial_height[i] > height[i]:
            for j in range(dim):
                for age in range(_HISTORY - 1, 0, -1):
                    # Where the density is convex the history misleads, and is wiped.
                    moves[i, age, j] = moves[i, age - 1, j] * (curvature > 0)
                    turns[i, age, j] = turns[i, age - 1, j]
                moves[i, 0, j] = (trial[j, i] - position[j, i]) * (curvature > 0)
                turns[i, 0, j] = slope[j, i] - trial_slope[j, i]
                position[j, i], slope[j, i] = trial[j, i], trial_slope[j, i]
            height[i], reach[i] = trial_height[i], max(reach[i], 2 * np.sqrt(length))
        elif length > 0:
            reach[i] = np.sqrt(length) / 4
        for j in range(dim):
            direction[j] = slope[j, i]
        informed = _apply_inverse_hessian(direction, moves[i], turns[i])
        length = np.sqrt(_dot(direction, direction))
        factor = reach[i] / length if length > reach[i] or not informed else 1.0
        if height[i] > -np.inf and 0 < length < np.inf:
            for j in range(dim):
                trial[j, i] = position[j, i] + factor * direction[j]
                promise[i] += factor * direction[j] * slope[j, i]
    return promise


@kernel
def _apply_inverse_hessian(vector: Floats, moves: Floats, turns: Floats) -> bool:
    """The two-loop recursion, in place; False if there is no history to go by."""
    known, shares = 0, np.empty(_HISTORY)
    while known < _HISTORY and _dot(moves[known], turns[known]) > 0:
        shares[known] = _dot(moves[known], vector) / _dot(moves[known], turns[known])
        for j in range(len(vector)):
            vector[j] -= shares[known] * turns[known, j]
        known += 1
    if known:
        scale = _dot(moves[0], turns[0]) / _dot(turns[0], turns[0])
        for j in range(len(vector)):
            vector[j] *= scale
    for age in range(known - 1, -1, -1):
        share = shares[age] - _dot(turns[age], vector) / _dot(moves[age], turns[age])
        for j in range(len(vector)):
            vector[j] += share * moves[age, j]
    return known > 0


@kernel(fastmath={"contract", "reassoc"})
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total
