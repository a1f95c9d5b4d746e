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


def nan_if_open(setting: float | None) -> float:
    return math.nan if setting is None else float(setting)


def check_settings(model: Any, positive: tuple[str, ...], finite: tuple[str, ...] = ()) -> None:
    """Refuse a prior that is no distribution. Open settings pass."""
    for name in positive + finite:
        value = getattr(model, name)
        lowest, kind = (0.0, "positive") if name in positive else (-math.inf, "finite")
        try:
            valid = value is None or lowest < value < math.inf
        except TypeError:
            valid = False
        if not valid:
            raise ValueError(
                f"{type(model).__name__}: {name} must be a {kind} number, not {value!r}"
            )


def moments(rewards: Floats) -> tuple[float, float, float]:
    """The count, the mean and the sum of squared deviations."""
    rewards = np.asarray(rewards, np.float64)
    mean = float(rewards.mean()) if len(rewards) else 0.0
    return float(len(rewards)), mean, float(np.square(rewards - mean).sum())


def poisson_rate(shape: float, rate: float, count: float, total: float) -> float:
    """The rate of a gamma prior whose mean is the pooled mean, kept away from zero."""
    return shape * (count + 1.0) / (total + 1.0) if math.isnan(rate) else rate


def normal_prior(
    mean: float, sd: float, noise: float, count: float, average: float, squares: float
) -> tuple[float, float, float]:
    """`mean`, `sd` and `noise`, the open ones filled in from the pooled moments."""
    if count <= 0.0:
        count, average, squares = 1.0, 0.0 if math.isnan(mean) else mean, 0.0
    if math.isnan(mean):
        mean = average
    unit = math.sqrt(squares / count)
    if unit <= 1e-12 * abs(average):
        # Rewards that are all equal show no scale but their size. Zeros look alike in any unit.
        unit = noise if noise > 0.0 else sd if sd > 0.0 else abs(average) if average else 1.0
    if math.isnan(noise):
        noise = unit
    if math.isnan(sd):
        sd = 2.0 * math.hypot(max(unit, noise), average - mean)
    return mean, sd, noise
