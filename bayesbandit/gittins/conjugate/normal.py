"""Indices of Normal arms, with known or unknown noise, by backward induction on a grid.

Shifting and scaling the rewards shifts and scales the index, so one number is state enough: the
lead of the mean over the retirement reward. The right to retire is then an American put on that
lead, and one backward pass finds its exercise boundary, which is minus the index, after every
number of pulls. The put is interpolated cubically on a grid that starts at the boundary and ends
at infinity; expectations are trapezoid sums with the Euler-Maclaurin correction for the kink. Both
are refined until the result settles. A pass costs horizon * grid * nodes.

Gittins, Glazebrook and Weber (2011), chapter 8.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesbandit.gittins.accuracy import Indices, horizon, learnable_sd, tolerances
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats

_GRID, _SPACING = 32, 0.5  # at resolution 1; the spacing is in sds of one step
_FINEST_RESOLUTION = 32
_RARITY = 18.0  # rewards less likely than exp(-this) are ignored


class _Put(NamedTuple):
    """The put's value if not exercised now, at leads `boundary + reach * x / (1 - x)`."""

    boundary: float
    reach: float
    slope: float
    """Of the gain from going on, at the boundary."""
    cubics: Floats
    """[grid, 4]: a polynomial for each equal part of x in [0, 1)."""


class _Step(NamedTuple):
    """Quadrature for one reward: the lead becomes `lead * shrink + shift`."""

    weight: Floats
    shrink: Floats
    shift: Floats


def normal_bonuses(
    pulls: float, freedom: float, count: int, discount: float, tolerance: float | None, unit: float
) -> Indices:
    """Index minus mean, now and after each of `count - 1` further rewards.

    The mean's posterior is Student's t with scale `unit / sqrt(pulls)` and `freedom` degrees of
    freedom, which are infinite if the noise is known.
    """
    later = pulls + np.arange(count, dtype=np.float64)
    sd = unit / np.sqrt(later)
    allowed = tolerances(tolerance, learnable_sd(sd, later, discount))
    # With few degrees of freedom, the arms that are still pulled later on are the noisy ones.
    heavy = 1 + 4 / (freedom - 1)
    steps = int(horizon(heavy * sd, later, discount, allowed / 4).max())
    units = unit * (np.sqrt(freedom + np.arange(count)) if freedom < math.inf else 1.0)
    resolution, change = 1.0, np.inf * allowed
    bonus = units * _bonuses(pulls, freedom, count, steps, float(discount), resolution)
    if tolerance is None:  # a heavy tail can make the bonus far larger than the posterior's scale
        allowed = np.maximum(allowed, tolerances(None, bonus / 2))
    while (change > allowed * 3 / 4).any() and resolution < _FINEST_RESOLUTION:
        resolution *= 2
        finer = units * _bonuses(pulls, freedom, count, steps, float(discount), resolution)
        bonus, change = finer, np.abs(finer - bonus)
    return Indices(bonus, change + allowed / 4)


@kernel
def _bonuses(
    pulls: float, freedom: float, count: int, steps: int, discount: float, resolution: float
) -> Floats:
    """In units of the noise sd or, where that is unknown, of the root of its sum of squares."""
    put = _Put(0.0, 1.0, 1.0, np.zeros((1, 4)))
    bonuses = np.empty(count)
    for depth in range(count + steps - 2, -1, -1):
        seen = pulls + depth
        fineness = max(resolution * discount ** (max(depth - count, 0) / 8), min(resolution, 1.5))
        # A step far longer than the next must still resolve the put that it lands on.
        spacing = _SPACING / fineness * max(math.sqrt(seen / (seen + 2)), 1e-3)
        step, step_sd = _step(seen, freedom + depth, spacing)
        boundary, slope = _boundary(put, step, step_sd, discount)
        if depth < count:
            bonuses[depth] = -boundary
        if depth > 0:
            grid = int(_GRID * fineness)
            reach = 1.5 * step_sd / math.sqrt(1 / (seen + 1) + 1 - discount)
            held = np.zeros(grid + 1)
            for node in range(grid):
                held[node] = discount * _expect(put, step, boundary + reach * node / (grid - node))
            put = _Put(boundary, reach, slope, _cubics(held))
    return bonuses


@kernel
def _step(pulls: float, freedom: float, spacing: float) -> tuple[_Step, float]:
    """The quadrature, and the typical change of the lead."""
    size = 1 / math.sqrt(pulls * (pulls + 1))
    if freedom == math.inf:
        half = int(math.sqrt(2 * _RARITY) / spacing) + 1
        nodes = spacing * np.arange(-half, half + 1)
        weight = np.exp(-(nodes**2) / 2)
        return _Step(weight / weight.sum(), np.ones_like(nodes), size * nodes), size
    # The reward is sqrt(freedom) * sinh(node) scales from the mean, and the unit grows by cosh.
    spacing /= math.sqrt(freedom + 1)
    half = int(math.acosh(math.exp(min(_RARITY / (freedom - 1), _RARITY))) / spacing) + 1
    nodes = spacing * np.arange(-half, half + 1)
    growth = np.cosh(nodes)
    weight = growth ** (1 - freedom)
    weight /= (weight / growth).sum()
    if freedom < 2:  # the rest of a tail this heavy is a geometric series
        weight[0] = weight[-1] = weight[0] / -math.expm1((1 - freedom) * spacing)
    return _Step(weight, 1 / growth, size * np.tanh(nodes)), size / math.sqrt(freedom)


@kernel
def _boundary(put: _Put, step: _Step, step_sd: float, discount: float) -> tuple[float, float]:
    """The lead at which going on gains nothing, and the slope there, by Newton's method."""
    lead, slope, nudge = put.boundary, 1.0, 1e-3 * step_sd
    for _ in range(100):
        gain = lead + discount * _expect(put, step, lead)
        slope = (lead + nudge + discount * _expect(put, step, lead + nudge) - gain) / nudge
        change = gain / max(slope, 1 - discount)
        lead -= change
        if abs(change) < 1e-9 * step_sd:
            break
    return lead, slope


@kernel(fastmath=True)
def _expect(put: _Put, step: _Step, lead: float) -> float:
    """The put's expected value after one more reward."""
    grid = len(put.cubics)
    total, before = 0.0, lead * step.shrink[0] + step.shift[0] - put.boundary
    for node in range(len(step.weight)):
        above = lead * step.shrink[node] + step.shift[node] - put.boundary
        if above > 0:
            x = grid * above / (above + put.reach)
            part = min(int(x), grid - 1)
            x -= part
            value = put.cubics[part, 2] + x * put.cubics[part, 3]
            value = put.cubics[part, 0] + x * (put.cubics[part, 1] + x * value)
        else:
            value = -above - put.boundary
        total += step.weight[node] * value
        if (above > 0) != (before > 0):
            x = above / (above - before)
            weight = step.weight[node] + x * (step.weight[node - 1] - step.weight[node])
            total += weight * put.slope * abs(above - before) * (x * x - x + 1 / 6) / 2
        before = above
    return total


@kernel
def _cubics(values: Floats) -> Floats:
    """For each interval, the cubic through the four nearest values."""
    cubics = np.empty((len(values) - 1, 4))
    for part in range(len(cubics)):
        first = min(max(part - 1, 0), len(values) - 4)
        a, b, c, d = values[first], values[first + 1], values[first + 2], values[first + 3]
        third = (d - 3 * c + 3 * b - a) / 6
        second = (c - 2 * b + a) / 2 + 3 * third * (part - first - 1)
        linear = values[part + 1] - values[part] - second - third
        cubics[part, 0], cubics[part, 1] = values[part], linear
        cubics[part, 2], cubics[part, 3] = second, third
    return cubics
