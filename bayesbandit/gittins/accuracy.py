"""How far ahead to look, and to what tolerance."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesbandit.models.arrays import Floats, Ints

MAX_DISCOUNT = 0.9999
DEFAULT_TOLERANCE = 1e-4
"""In units of `learnable_sd`, so that it suits rewards of any size."""
FINEST_TOLERANCE = 1e-7

Tolerance = float | Floats | None
"""For all states, for each, or the default."""


class Indices(NamedTuple):
    """The true indices lie within `value` +- `error`."""

    value: Floats
    error: Floats


def check_discount(discount: float, largest: float = MAX_DISCOUNT) -> None:
    if not (isinstance(discount, Real) and 0 <= discount < 1):
        raise ValueError(f"discount must be at least 0 and below 1, not {discount!r}")
    if discount > largest:
        raise ValueError(f"discount {discount} looks too far ahead: the limit is {largest}")


def check_tolerance(tolerance: float | None) -> None:
    if not (tolerance is None or (isinstance(tolerance, Real) and 0 < tolerance < np.inf)):
        raise ValueError(f"tolerance must be a positive number, not {tolerance!r}")


def learnable_sd(sd: Floats, pulls: Floats, discount: float) -> Floats:
    """How far the mean of a posterior that is worth `pulls` rewards moves while it matters.

    The index exceeds the mean by about this much.
    """
    return sd / np.sqrt(1 + pulls * (1 - discount))


def tolerances(tolerance: Tolerance, scale: Floats) -> Floats:
    """Each state's tolerance, given its `learnable_sd`."""
    if tolerance is None:
        return DEFAULT_TOLERANCE * scale
    if (tolerance < FINEST_TOLERANCE * scale).any():
        raise ValueError(
            f"tolerance {tolerance:g} is too fine for this arm: "
            f"the limit is {FINEST_TOLERANCE * scale.max():.2g}"
        )
    return np.full_like(scale, tolerance)


def horizon(sd: Floats, pulls: Floats, discount: float, loss: Floats) -> Ints:
    """After how many steps learning may be ignored, if an index is not to fall by more than `loss`.

    Who must then stop or go on for ever loses at most half the remaining sd in every later step,
    and has spent the steps before: the index falls by at most sd / 2 * d^H / (1 - d^H).
    """
    steps = np.ones_like(sd)
    for _ in range(3 if discount > 0 else 0):  # too many, too few, and then a little too many
        remaining = sd * np.sqrt(pulls / (pulls + steps))
        steps = np.log1p(remaining / (2 * loss)) / -np.log(discount)
    return steps.astype(np.int64) + 1
