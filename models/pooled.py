"""Priors whose open units are taken from the rewards of all arms together.

The functions take and return plain numbers, with NaN for a setting left open, so that models and
compiled closed forms share them.
"""

import math
from typing import Any

import numpy as np

from bayesbandit.models.arrays import Floats

NOISE_SHAPE = 1.5
"""Of the inverse-gamma prior on a noise variance: weak, yet values keep a finite variance."""
LARGEST = 1e100
"""Of a reward that sets a unit: its square must stay far from overflow."""


def nan_if_open(setting: float | None) -> float:
    return math.nan if setting is None else float(setting)


def check_settings(model: Any, positive: tuple[str, ...], finite: tuple[str, ...] = ()) -> None:
    """Refuse a prior that is no distribution. What is open by default may be left open."""
    for name in positive + finite:
        value = getattr(model, name)
        lowest, kind = (0.0, "positive") if name in positive else (-math.inf, "finite")
        try:
            is_open = value is None and getattr(type(model), name, None) is None
            valid = is_open or bool(lowest < value < math.inf)
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise ValueError(
                f"{type(model).__name__}: {name} must be a {kind} number, not {value!r}"
            )


def moments(rewards: Floats, weights: Floats | None = None) -> tuple[float, float, float]:
    """The count, the mean and the sum of squared deviations."""
    rewards = np.asarray(rewards, np.float64)
    if len(unfit := rewards[~(np.abs(rewards) <= LARGEST)]):
        raise ValueError(
            f"the reward {unfit[0]:g} sets no unit: its size must be below {LARGEST:g}"
        )
    weights = np.ones(len(rewards)) if weights is None else weights
    count = float(weights.sum())
    mean = float(weights @ rewards) / count if count else 0.0
    return count, mean, float(weights @ np.square(rewards - mean))


def noise_share(by_arm: Floats, average: float, squares: float) -> float:
    """The share of the pooled `squares` that may be noise, from each arm's `moments`, [arms, 3].

    A distance between arms is not noise, but a few rows cannot tell the two apart: a risky arm
    with one bad reward must not look as steady as a safe one. So an arm's distance from the
    `average` counts in full at its first row, and half as much with each further one.
    """
    unexplained = 0.0
    for arm in range(len(by_arm)):
        count, distance = by_arm[arm, 0], by_arm[arm, 1] - average
        unexplained += by_arm[arm, 2]
        if 0.0 < count < 100.0:
            unexplained += 2.0 ** min(1.0 - count, 0.0) * count * distance**2
    return min(max(unexplained / squares, 1e-24), 1.0) if squares > 0.0 else 1.0


def even_share(
    counts: Floats, sums: Floats, squares: Floats, average: float, variance: float
) -> float:
    """The arms' mean square about `average`, each arm counting once, over the pooled `variance`.

    Otherwise a quiet arm that is played a lot would narrow the priors of those that are not.
    """
    votes = total = 0.0
    for arm in range(len(counts)):
        own = squares[arm] - average * (2.0 * sums[arm] - average * counts[arm])
        votes += min(counts[arm], 1.0)
        total += own / max(counts[arm], 1.0)
    return max(total / (votes * variance), 1.0) if votes * variance > 0.0 else 1.0


def poisson_rate(shape: float, rate: float, count: float, total: float) -> float:
    """The rate of a gamma prior whose mean is the pooled mean, kept away from zero."""
    return shape * (count + 1.0) / (total + 1.0) if math.isnan(rate) else rate


def normal_prior(
    mean: float,
    sd: float,
    noise: float,
    count: float,
    average: float,
    squares: float,
    share: float = 1.0,
) -> tuple[float, float, float]:
    """`mean`, `sd` and `noise`, the open ones from the pooled moments.

    An open noise has this `share` of the pooled variance.
    """
    if count <= 0.0:
        count, average, squares = 1.0, 0.0 if math.isnan(mean) else mean, 0.0
    if math.isnan(mean):
        mean = average
    unit = math.sqrt(squares / count)
    if unit <= 1e-12 * abs(average):
        # Rewards that are all equal show no scale but their size. Zeros look alike in any unit.
        unit = noise if noise > 0.0 else sd if sd > 0.0 else abs(average) if average else 1.0
        share = 1.0
    unit = max(unit, 1e-100)  # its square must not underflow
    if math.isnan(noise):
        noise = unit * math.sqrt(share)
    if math.isnan(sd):
        sd = 2.0 * math.hypot(max(unit, noise), average - mean)
    return mean, sd, noise
