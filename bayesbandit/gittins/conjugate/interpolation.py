"""Indices of Poisson and Normal arms at the speed of a decision.

In units of `learnable_sd`, the index minus the mean is a gentle function of two numbers. It is
computed where first needed on a grid of their logarithms, and interpolated in between. So it costs
nothing that priors with open units, or forgetting, move every arm a little with every reward.
"""

import functools
from collections.abc import Callable

import numpy as np

from bayesbandit.gittins.accuracy import DECISION_TOLERANCE, learnable_sd
from bayesbandit.gittins.conjugate.normal import normal_bonuses
from bayesbandit.gittins.conjugate.poisson import poisson_indices
from bayesbandit.models.arrays import Floats

_KNOTS_PER_DOUBLING = 4
_KNOWN_NOISE = 2.0**30  # degrees of freedom that stand for infinitely many

Bonus = Callable[[float, float, float], float]


def poisson_scores(parameters: Floats, discount: float) -> Floats:
    shape, rate = parameters
    scale = learnable_sd(np.sqrt(shape) / rate, rate, discount)
    return shape / rate + scale * _interpolate(_poisson_bonus, discount, shape, rate)


def normal_scores(parameters: Floats, discount: float) -> Floats:
    loc, strength, freedom, noise = parameters
    scale = learnable_sd(noise / np.sqrt(strength), strength, discount)
    excess = np.minimum(freedom - 1, _KNOWN_NOISE)
    return loc + scale * _interpolate(_normal_bonus, discount, strength, excess)


@functools.lru_cache(maxsize=2**16)
def _poisson_bonus(discount: float, shape: float, rate: float) -> float:
    shapes, rates = np.array([shape]), np.array([rate])
    scale = learnable_sd(np.sqrt(shapes) / rates, rates, discount)[0]
    index = poisson_indices(shapes, rates, discount, DECISION_TOLERANCE * scale).value[0]
    return (index - shape / rate) / scale


@functools.lru_cache(maxsize=2**16)
def _normal_bonus(discount: float, strength: float, excess: float) -> float:
    freedom = excess + 1 if excess < _KNOWN_NOISE else np.inf
    unit = 1 / learnable_sd(np.array([strength**-0.5]), np.array([strength]), discount)[0]
    return normal_bonuses(strength, freedom, 1, discount, DECISION_TOLERANCE, unit).value[0]


def _interpolate(bonus: Bonus, discount: float, first: Floats, second: Floats) -> Floats:
    cells, (x, y) = np.divmod(np.log2([first, second]) * _KNOTS_PER_DOUBLING, 1)
    distinct, which = np.unique(cells[0] + 1j * cells[1], return_inverse=True)
    corners = np.array([_corners(bonus, discount, cell) for cell in distinct.tolist()])[which].T
    low, high = corners[::2] + y * (corners[1::2] - corners[::2])
    return low + x * (high - low)


@functools.lru_cache(maxsize=2**16)
def _corners(bonus: Bonus, discount: float, cell: complex) -> tuple[float, ...]:
    return tuple(
        bonus(discount, 2 ** (x / _KNOTS_PER_DOUBLING), 2 ** (y / _KNOTS_PER_DOUBLING))
        for x in (cell.real, cell.real + 1)
        for y in (cell.imag, cell.imag + 1)
    )
