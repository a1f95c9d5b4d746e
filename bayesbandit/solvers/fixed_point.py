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

_SWEEPS_PER_MIX = 4
_MEMORY = 4
_MAX_MIXED = 300_000  # values; mixing keeps a dozen copies, and only one thread does it
_MAX_SWEEPS = 20_000


def never() -> bool:
    return False


def iterate(
    sweep: Sweep,
    values: Floats,
    discount: float,
    tolerance: float,
    give_up: GiveUp,
    plain: int = 24,
) -> tuple[float, float]:
    """Sweep until both margins are within `tolerance`, or `give_up()` says so.

    `sweep` updates `values` in place and returns the largest fall and the largest rise. The result
    is what to subtract from `values` for a lower bound, and what to add for an upper one.
    Mixing, which copies the values, starts after `plain` sweeps.
    """
    horizon, flat = discount / (1 - discount), values.reshape(-1)
    mixer, count = None, 0
    while True:
        fall, rise = sweep()
        count += 1
        change, margins = max(fall, rise), (fall * horizon, rise * horizon)
        if change * horizon <= tolerance or count == _MAX_SWEEPS or give_up():
            return margins
        if count >= plain and count % _SWEEPS_PER_MIX == 0:
            if change <= 1e-14 * max(flat.max(), -flat.min()):
                return margins
            if mixer:
                mixer.mix(flat)
            elif len(flat) <= _MAX_MIXED:
                mixer = _Mixer(flat)


class _Mixer:
    """Combines the last few results so that their combined step is shortest."""

    def __init__(self, values: Floats) -> None:
        self._guess, self._count = values.copy(), -1
        self._result, self._step = np.zeros((2, len(values)))
        self._result_changes, self._step_changes = np.empty((2, _MEMORY, len(values)))

    def mix(self, values: Floats) -> None:
        step, slot = values - self._guess, self._count % _MEMORY
        np.subtract(values, self._result, out=self._result_changes[slot])
        np.subtract(step, self._step, out=self._step_changes[slot])
        # A longer step means that the best actions have changed, and the past is no guide.
        self._count = 0 if step @ step > self._step @ self._step else self._count + 1
        self._result[:], self._step = values, step
        if self._count:
            changes = self._step_changes[: self._count]
            weights = np.linalg.lstsq(changes @ changes.T, changes @ step, rcond=1e-12)[0]
            values -= weights @ self._result_changes[: self._count]
        self._guess[:] = values
