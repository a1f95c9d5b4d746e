"""Indices of Gamma-Poisson arms; `counting` has the method.

Large counts are visited in strides of a fraction of their sd, so the cost does not grow with the
rate. The Euler-Maclaurin formula corrects for the kink at the stopping boundary.
"""

import functools
import math

import numpy as np

from bayesbandit.gittins.accuracy import Indices, Tolerance, learnable_sd, tolerances
from bayesbandit.gittins.calibration import Gains, calibrate
from bayesbandit.gittins.conjugate.counting import Family, Pass, count_gains, never_stop
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

_FIRST_STRIDE, _LAST_STRIDE = 0.5, 1 / 64  # in sds of one reward
_ROUGH = 0.03
"""In units of `learnable_sd`: near enough for Newton's method, at a tenth of the cost a pass."""


def gamma_moments(shape: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """The mean and the sd."""
    return shape / rate, np.sqrt(shape) / rate


def poisson_indices(
    shape: Floats, rate: Floats, discount: float, tolerance: Tolerance, table: bool = False
) -> Indices:
    """A table visits every count. Other indices are found roughly, and then take Newton steps at
    half the stride each, until those no longer matter."""
    mean, sd = gamma_moments(shape, rate)
    scale = learnable_sd(sd, rate, discount)
    allowed = tolerances(tolerance, scale)

    def gains(stride: float, loss: Floats) -> Gains:
        family = Family(lambda mean: mean, functools.partial(_backward, stride))
        return count_gains(family, shape, rate, sd, discount, loss, table)

    if table:
        value, error = calibrate(gains(0.0, allowed / 4), mean, sd, discount, allowed / 2)
        return Indices(value, error + allowed / 4)
    stride, rough = _FIRST_STRIDE, np.maximum(_ROUGH * scale, allowed / 4)
    value, error = calibrate(gains(stride, rough), mean, sd, discount, rough / 4)
    unsettled = np.arange(len(value))
    while unsettled.size and stride >= _LAST_STRIDE:
        gain, time = gains(stride, allowed / 4)(unsettled, value[unsettled])
        value[unsettled] += gain / time
        error[unsettled] = np.maximum(np.abs(gain / time), allowed[unsettled] / 4)
        # A stride that skips counts is borne out only by the next.
        is_untried = stride == _FIRST_STRIDE and stride * np.sqrt(value[unsettled]) >= 2
        unsettled = unsettled[is_untried | (error[unsettled] > allowed[unsettled] * 3 / 4)]
        stride /= 2
    return Indices(value, error + allowed / 4)


@kernel
def _backward(stride: float, settings: Pass, counts: Ints, depths: Ints, results: Floats) -> None:
    """A pass over the totals `total + step * node`."""
    discount, total, pulls, retirement, rarity, levels = settings
    step = max(int(stride * math.sqrt(retirement)), 1)
    band, start, waiting = np.zeros((2, 0)), 0, len(counts)
    edge = int((retirement * (pulls + levels) - total) / step)  # the first node that goes on
    for depth in range(levels - 1, -1, -1):
        seen, asked = pulls + depth, waiting
        high = max(int(never_stop(settings, depth, depth - depths[-1], retirement) / step), 0)
        # In one pull the boundary moves by less than two sds of a reward.
        low = min(max(edge - int((retirement + 2 * math.sqrt(retirement)) / step) - 3, 0), high)
        if depth == 0:
            low = high = counts[0]
        while asked > 0 and depths[asked - 1] == depth:
            asked -= 1
            low, high = min(low, counts[asked]), max(high, counts[asked])
        least, most = total + step * low, total + step * high
        first, last = _likely_rewards(least, most, seen, rarity - math.log(1 - discount), step)
        ahead = _extend(band, start, low + first, high + last, settings, seen + 1, step)
        band, start = _expect(ahead, least, high - low + 1, seen, first, step), low
        for at in range(high - low + 1):
            band[0, at] = (least + step * at) / seen - retirement + discount * band[0, at]
            band[1, at] = 1 + discount * band[1, at]
        for state in range(asked, waiting):
            results[state, 0] = band[0, counts[state] - low]
            results[state, 1] = band[1, counts[state] - low]
        waiting, edge = asked, low + _stop(band, step)


@kernel
def _extend(
    band: Floats, start: int, low: int, high: int, settings: Pass, seen: float, step: int
) -> Floats:
    """Gains and times [2, nodes] from `low` to `high`: outside the band, nothing is learnt."""
    extended, forever = np.zeros((2, high - low + 1)), 1 / (1 - settings.discount)
    for node in range(low, high + 1):
        at, lead = node - low, (settings.total + step * node) / seen - settings.retirement
        if start <= node < start + band.shape[1]:
            extended[0, at], extended[1, at] = band[0, node - start], band[1, node - start]
        elif lead > 0:
            extended[0, at], extended[1, at] = lead * forever, forever
    return extended


@kernel
def _likely_rewards(
    least: float, most: float, seen: float, rarity: float, step: int
) -> tuple[int, int]:
    """The first and last likely reward, in steps, of posteriors with shapes in a range."""
    least, most = least / seen, most / seen
    spread = 2 * rarity * (1 + 1 / seen)
    first = least - math.sqrt(spread * least)
    last = most + math.sqrt(spread * most) + rarity / math.log1p(seen) + 2
    return max(int(first / step), 0), int(last / step) + 1


@kernel(fastmath=True)
def _expect(ahead: Floats, shape: float, nodes: int, rate: float, first: int, step: int) -> Floats:
    """Average `ahead` over the negative-binomial reward, from `first` steps upward, of each of
    `nodes` posteriors from `shape` upward."""
    terms, log_odds, reward = ahead.shape[1] - nodes + 1, -math.log1p(rate), first * step
    # Successive chances differ by a factor for the new total and a factor for the reward.
    scale = math.log(shape + reward + 1) * step
    by_total, chance = np.zeros(nodes + terms), np.zeros(nodes)
    for at in range(nodes + terms):
        total = shape + reward + step * at
        by_total[at] = (
            total / (shape + reward + 1)
            if step == 1
            else math.exp(_log_rising(total, step) - scale)
        )
    common = reward * log_odds - math.lgamma(reward + 1.0) + math.log(step)
    by_shape = math.log1p(1 / rate)
    per_node = math.exp(-step * by_shape)
    for at in range(nodes):
        own = shape + step * at
        if at and not reward:
            chance[at] = chance[at - 1] * per_node
        else:
            chance[at] = math.exp(_log_rising(own, reward) - own * by_shape + common)
    expected = np.zeros((2, nodes))
    gain, time = expected[0], expected[1]
    for term in range(terms):
        by_reward = math.exp(scale + step * log_odds - _log_rising(reward + 1.0, step))
        gains, times, factors = ahead[0, term:], ahead[1, term:], by_total[term:]
        for at in range(nodes):
            gain[at] += chance[at] * gains[at]
            time[at] += chance[at] * times[at]
            chance[at] *= factors[at] * by_reward
        reward += step
    return expected


@kernel
def _log_rising(x: float, count: int) -> float:
    """log Gamma(x + count) - log Gamma(x), by Stirling's series where the two would cancel."""
    if count <= 1:
        return math.log(x) if count else 0.0
    if x < 200:
        return math.lgamma(x + count) - math.lgamma(x)
    leading = (x - 0.5) * math.log1p(count / x) + count * (math.log(x + count) - 1)
    return leading - count / (12 * x * (x + count))


@kernel
def _stop(band: Floats, step: int) -> int:
    """Stop where the gain is negative, and make sums in strides equal sums over every count."""
    edge, below = 0, 0.0
    while edge < band.shape[1] and band[0, edge] <= 0:
        below, band[0, edge], band[1, edge] = band[0, edge], 0.0, 0.0
        edge += 1
    if step > 1 and 0 < edge < band.shape[1]:
        slope = band[0, edge] - below
        offset = band[0, edge] / slope
        missed = slope / 2 * (_bernoulli2(offset) - _bernoulli2(offset * step % 1) / step**2)
        band[0, edge - 1] += missed * offset
        band[0, edge] += missed * (1 - offset)
    return edge


@kernel
def _bernoulli2(x: float) -> float:
    return x * x - x + 1 / 6
