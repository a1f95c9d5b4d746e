"""The index of an arm with few outcomes, by exact recursion over how often each has come.

The particles are needed only at the horizon: the chance of a vector of counts, and the value that
it carries, are sums over its successors. Working with these masses, never with their ratio, keeps
the recursion free of divisions. A pass costs horizon * states * outcomes, and the states are
about horizon^(outcomes - 1), fewer where an outcome is rare.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesbandit.gittins.calibration import calibrate
from bayesbandit.gittins.particles.finite_arm import FiniteArm
from bayesbandit.gittins.particles.stopping import Earnings
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

MASS, VALUE, GAIN, TIME = range(4)
_WIDTH = 1e-3  # of the interval that the index is narrowed to, in sds


class _States(NamedTuple):
    """A box of vectors of counts. The last, and most frequent, outcome is implied by the others."""

    counts: Ints
    """[states, outcomes - 1]."""
    inside: Ints
    """Those that can be reached, by ascending total."""
    strides: Ints
    """How many states further on one more of each outcome leads."""
    horizon: int

    @classmethod
    def of(cls, limits: Ints, horizon: int) -> "_States":
        sizes = limits + 2  # one more than is needed, for successors
        counts = np.indices(sizes.tolist()).reshape(len(sizes), -1).T.copy()
        strides = np.cumprod(np.r_[sizes[1:], 1][::-1])[::-1].copy()
        inside = np.flatnonzero((counts <= limits).all(axis=1) & (counts.sum(axis=1) <= horizon))
        inside = inside[np.argsort(counts[inside].sum(axis=1), kind="stable")]
        return cls(counts, inside, strides, horizon)


def recursion_cost(arm: FiniteArm, horizon: int) -> float:
    """Roughly, in nanoseconds."""
    limits = _count_limits(arm.chances, horizon)
    states = math.prod(sorted(limits + 2.0)[:-1])
    return states * len(limits) * (5 * horizon + len(arm.weights) / 4)


def recursive_index(arm: FiniteArm, discount: float, horizon: int) -> Earnings:
    """Of the best rule."""
    if arm.chances.shape[1] == 1:  # there is nothing to learn from
        return Earnings(0.0, 1.0)
    limits = _count_limits(arm.chances, horizon)
    order = np.argsort(limits)
    states = _States.of(limits[order[:-1]], horizon)

    # Independent Poisson counts, given their sum, are multinomial.
    rates, seen = horizon * arm.chances.T[order, None].clip(1e-300), np.arange(horizon + 1)[:, None]
    poisson = np.exp(seen * np.log(rates) - rates - gammaln(seen + 1))
    final = _final_masses(poisson, arm.weights, arm.values, states)
    final /= final[:, MASS].sum()

    def gains(_: object, retirement: Floats) -> tuple[Floats, Floats]:
        root = _backward(final, states, discount, retirement[0])
        return root[GAIN, None], root[TIME, None]

    index = calibrate(gains, np.zeros(1), np.ones(1), discount, np.array([_WIDTH])).value
    return Earnings(float(index[0]), float(gains(None, index)[1][0]))


def _count_limits(chances: Floats, horizon: int) -> Ints:
    """How often each outcome may come within the horizon."""
    expected = horizon * chances.max(axis=0)
    return np.minimum(expected + 5 * np.sqrt(expected) + 3, horizon).astype(np.int64)


@kernel(fastmath=True)
def _final_masses(poisson: Floats, weights: Floats, values: Floats, states: _States) -> Floats:
    """`poisson` is [outcomes, count, particles]. The masses are right up to a common factor."""
    counts, inside = states.counts, states.inside
    final, joint = np.zeros((len(counts), 4)), np.empty(len(weights))
    for state in inside:
        implied = poisson[-1, poisson.shape[1] - 1 - counts[state].sum()]
        for particle in range(len(joint)):
            joint[particle] = weights[particle] * implied[particle]
        for outcome in range(counts.shape[1]):
            factor = poisson[outcome, counts[state, outcome]]
            for particle in range(len(joint)):
                joint[particle] *= factor[particle]
        mass, value = 0.0, 0.0
        for particle in range(len(joint)):
            mass += joint[particle]
            value += joint[particle] * values[particle]
        final[state, MASS], final[state, VALUE] = mass, value
    return final


@kernel(fastmath=True)
def _backward(final: Floats, states: _States, discount: float, retirement: float) -> Floats:
    """The root's masses. States come by ascending total, so successors are not yet overwritten."""
    counts, inside, strides, horizon = states
    table, totals = final.copy(), counts.sum(axis=1)
    for state in inside:
        lead = table[state, VALUE] - retirement * table[state, MASS]
        if lead > 0:
            table[state, GAIN] = lead / (1 - discount)
            table[state, TIME] = table[state, MASS] / (1 - discount)
    for pulls in range(horizon, 0, -1):
        per_pull = 1 / pulls
        for state in inside:
            if totals[state] >= pulls:
                break
            # A successor owes to this state the share of its orderings that end in that outcome.
            share = (pulls - totals[state]) * per_pull
            mass, value = share * table[state, MASS], share * table[state, VALUE]
            gain, time = share * table[state, GAIN], share * table[state, TIME]
            for outcome in range(len(strides)):
                share, after = (counts[state, outcome] + 1) * per_pull, state + strides[outcome]
                mass += share * table[after, MASS]
                value += share * table[after, VALUE]
                gain += share * table[after, GAIN]
                time += share * table[after, TIME]
            gain, time = value - retirement * mass + discount * gain, mass + discount * time
            if gain <= 0 and pulls > 1:
                gain, time = 0.0, 0.0
            table[state, MASS], table[state, VALUE] = mass, value
            table[state, GAIN], table[state, TIME] = gain, time
    return table[0]
