"""Gauss-Seidel iteration of a discounted backup, with extrapolation and a certificate.

If a sweep moves no entry down by more than d, then the result less d * discount / (1 - discount)
lies below its own backup, hence below the fixed point; likewise upwards. That holds wherever the
sweep began, so it may begin at any guess. Anderson (1965) mixing supplies good ones when the
discount is near 1.
"""

from collections.abc import Callable

import numpy as np

from bayesbandit.models.arrays import Floats

GiveUp = Callable[[], bool]
Sweep = Callable[[], tuple[float, float]]

_PLAIN_SWEEPS = 24  # most problems need no more, and mixing copies the values
_SWEEPS_PER_MIX = 4
_MEMORY = 5
_MAX_MIXED = 2_000_000  # values; mixing keeps a dozen copies
_MAX_SWEEPS = 20_000


def iterate(
    sweep: Sweep, values: Floats, discount: float, tolerance: float, give_up: GiveUp
) -> tuple[float, float]:
    """Sweep until both margins are within `tolerance`, or `give_up()` says so.

    `sweep` updates `values` in place and returns the largest fall and the largest rise. The result
    is what to subtract from `values` for a lower bound, and what to add for an upper one.
    """
    horizon, flat = discount / (1 - discount), values.reshape(-1)
    results: list[Floats] = []
    steps: list[Floats] = []
    before, count = flat, 0
    while True:
        fall, rise = sweep()
        count += 1
        change = max(fall, rise)
        if change * horizon <= tolerance or count == _MAX_SWEEPS or give_up():
            return fall * horizon, rise * horizon
        if count < _PLAIN_SWEEPS or count % _SWEEPS_PER_MIX:
            continue
        if change <= 1e-14 * np.abs(flat).max():
            return fall * horizon, rise * horizon
        if len(flat) > _MAX_MIXED:
            continue
        if count > _PLAIN_SWEEPS:
            step = flat - before
            if steps and step @ step > steps[-1] @ steps[-1]:
                results, steps = [], []
            results, steps = [*results[1 - _MEMORY :], flat.copy()], [*steps[1 - _MEMORY :], step]
            flat[:] = _mix(np.array(results), np.array(steps))
        before = flat.copy()


def _mix(results: Floats, steps: Floats) -> Floats:
    """The affine combination of `results` whose combined step is shortest."""
    differences = steps[-1] - steps[:-1]
    weights = np.linalg.lstsq(differences @ differences.T, differences @ steps[-1], rcond=1e-12)[0]
    return results[-1] - weights @ (results[-1] - results[:-1])
