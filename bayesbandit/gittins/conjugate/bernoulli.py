"""Indices of Beta-Bernoulli arms; `counting` has the method."""

import numpy as np

from bayesbandit.gittins.accuracy import Indices, Tolerance, learnable_sd, tolerances
from bayesbandit.gittins.calibration import calibrate
from bayesbandit.gittins.conjugate.counting import Family, Pass, count_gains, never_stop
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints


def beta_moments(alpha: Floats, beta: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, the sd, and the pulls that the posterior is worth."""
    pulls = alpha + beta
    return alpha / pulls, np.sqrt(alpha * beta / (pulls + 1)) / pulls, pulls


def bernoulli_indices(
    alpha: Floats, beta: Floats, discount: float, tolerance: Tolerance, table: bool = False
) -> Indices:
    mean, sd, pulls = beta_moments(alpha, beta)
    allowed = tolerances(tolerance, learnable_sd(sd, pulls, discount))
    family = Family(lambda mean: mean * (1 - mean), _backward)
    gains = count_gains(family, alpha, pulls, sd, discount, allowed / 4, table)
    value, error = calibrate(gains, mean, sd, discount, allowed * 3 / 2)
    return Indices(value, error + allowed / 4)


@kernel(fastmath=True)
def _backward(settings: Pass, counts: Ints, depths: Ints, results: Floats) -> None:
    discount, total, pulls, retirement, _, levels = settings
    forever, spare = 1 / (1 - discount), counts.max()
    gain, time = np.zeros(levels + spare + 3), np.zeros(levels + spare + 3)
    low, known = 0, 0  # the level ahead stops below `low`, and is filled in below `known`
    wanted = len(counts) - 1
    for depth in range(levels - 1, -1, -1):
        seen = pulls + depth
        sure = never_stop(settings, depth, depth - depths[-1], retirement * (1 - retirement))
        high = max(min(int(sure) + 1, depth + spare), 0)
        for count in range(known, high + 2):
            lead = (total + count) / (seen + 1) - retirement
            gain[count], time[count] = max(lead, 0.0) * forever, (lead > 0) * forever
        while wanted >= 0 and depths[wanted] == depth:
            results[wanted, 0], results[wanted, 1] = _pull(
                gain, time, counts[wanted], (total + counts[wanted]) / seen, settings
            )
            wanted -= 1
        while low <= high and time[low] == 0:
            low += 1
        low, known, per_pull = max(low - 1, 0), high + 1, 1 / seen
        band_gain, band_time = gain[low:], time[low:]
        for at in range(known - low):
            earned, spent = _pull(band_gain, band_time, at, (total + low + at) * per_pull, settings)
            band_gain[at], band_time[at] = max(earned, 0.0), spent if earned > 0 else 0.0


@kernel(fastmath=True, inline="always")
def _pull(gain: Floats, time: Floats, at: int, mean: float, settings: Pass) -> tuple[float, float]:
    later_gain = gain[at] + mean * (gain[at + 1] - gain[at])
    later_time = time[at] + mean * (time[at + 1] - time[at])
    return (
        mean - settings.retirement + settings.discount * later_gain,
        1 + settings.discount * later_time,
    )
