"""Each arm's chance of being the best, for independent arms, by quadrature.

Arm a wins with chance ∫ f_a(t) G(t) / F_a(t) dt, where f and F are an arm's density and
distribution function, and G is the product of all F. Only densities are evaluated: Gauss-Legendre
panels go down from above all arms, and carry each F along, until G has vanished. A panel is too
narrow to step over a peak, and is halved unless the wins in it add up to the fall of G.

That takes about a hundred densities of each arm, and the chances are within 1e-5.
"""

import math

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.tape.functions import exp, log
from bayesbandit.models.arrays import Floats

# With these for t, the densities are smooth on the whole line:
LOGIT_OF_BETA = 0  # exp(CONSTANT + A t - B log(1 + e^t))
LOG_OF_GAMMA = 1  # exp(CONSTANT + A t - B e^t)
STUDENT = 2  # exp(CONSTANT - A log(1 + (B (t - PEAK))^2))

# An arm's density is a sum of such terms, each a column of a table with these rows. A term has its
# sharpest bend near PEAK, over about WIDTH, and a mass below 1e-9 above TOP.
ARM, CONSTANT, A, B, PEAK, WIDTH, TOP = range(7)

_ORDER = 8
_PANEL_ERROR = 1e-6
_MOST_PANELS = 2000
_VANISHED = 1e-100


def _rule() -> tuple[Floats, Floats]:
    """The nodes in (0, 1), and the weights for the integral up to each node and then up to 1."""
    nodes = (np.polynomial.legendre.leggauss(_ORDER)[0] + 1) / 2
    powers = np.arange(1, _ORDER + 1)
    integrals = np.append(nodes, 1.0)[:, None] ** powers / powers
    return nodes, integrals @ np.linalg.inv(np.vander(nodes, increasing=True))


_NODES, _WEIGHTS = _rule()


@kernel
def integrate(family: int, terms: Floats, wins: Floats) -> float:
    """Add the chances to `wins` [arms], and return the mean of the best value.

    NaN if floating point cannot resolve the densities. An arm without terms takes no part.
    """
    densities, cdfs = np.empty((_ORDER, len(wins))), np.empty((_ORDER + 1, len(wins)))
    at_top, gained, work = np.ones(len(wins)), np.empty(len(wins)), np.empty(terms.shape[1])
    top, width, left, mean = terms[TOP].max(), np.inf, 1.0, 0.0
    for _ in range(_MOST_PANELS):
        width = min(width, _widest(terms, top))
        for node in range(_ORDER):
            _evaluate(family, terms, top - width * _NODES[node], work, densities[node])
        _carry_down(at_top, densities, width, cdfs)
        gained.fill(0.0)
        total = moment = 0.0
        for node in range(_ORDER):
            weight = width * _WEIGHTS[-1, node] * _product(cdfs[node])
            won = _add_ratios(weight, densities[node], cdfs[node], gained)
            total, moment = total + won, moment + won * _value(family, top - width * _NODES[node])
        below = _product(cdfs[-1])
        if not abs(left - below - total) < _PANEL_ERROR:
            width /= 2
            continue
        for arm in range(len(wins)):
            wins[arm] += gained[arm]
            at_top[arm] = cdfs[-1, arm]
        top, width, left, mean = top - width, 2 * width, below, mean + moment
        # Rounding may keep G a little above 0.
        if left < _PANEL_ERROR / 10 or (left < 10 * _PANEL_ERROR and total < _PANEL_ERROR / 10):
            return (mean + left * _value(family, top)) / (wins.sum() + left)
    return np.nan


@kernel(fastmath=True)
def _widest(terms: Floats, top: float) -> float:
    """Of a panel that starts at `top`: it goes at most part of the way to a distant peak."""
    widest = 1e300
    for term in range(terms.shape[1]):
        widest = min(widest, max(2.5 * terms[WIDTH, term], 0.6 * abs(top - terms[PEAK, term])))
    return widest


@kernel(fastmath={"contract"})
def _evaluate(family: int, terms: Floats, t: float, work: Floats, densities: Floats) -> None:
    constant, a, b, peak = terms[CONSTANT], terms[A], terms[B], terms[PEAK]
    if family == STUDENT:
        for term in range(len(work)):
            z = b[term] * (t - peak[term])
            work[term] = constant[term] - a[term] * log(1.0 + z * z)
    else:
        shared = math.exp(t) if family == LOG_OF_GAMMA else np.logaddexp(0.0, t)
        for term in range(len(work)):
            work[term] = constant[term] + a[term] * t - b[term] * shared
    for term in range(len(work)):
        work[term] = exp(work[term])
    densities.fill(0.0)
    for term in range(len(work)):
        densities[np.uint64(terms[ARM, term])] += work[term]


@kernel(fastmath=True)
def _carry_down(at_top: Floats, densities: Floats, width: float, cdfs: Floats) -> None:
    """Each F at the nodes and then at the panel's bottom."""
    for end in range(_ORDER + 1):
        for arm in range(len(at_top)):
            mass = 0.0
            for node in range(_ORDER):
                mass += _WEIGHTS[end, node] * densities[node, arm]
            cdfs[end, arm] = max(at_top[arm] - width * mass, _VANISHED)


@kernel(fastmath=True)
def _product(factors: Floats) -> float:
    product = 1.0
    for at in range(len(factors)):
        product *= factors[at]
    return product


@kernel(fastmath=True)
def _add_ratios(weight: float, densities: Floats, cdfs: Floats, gained: Floats) -> float:
    total = 0.0
    for arm in range(len(gained)):
        won = weight / cdfs[arm] * densities[arm]
        gained[arm] += won
        total += won
    return total


@kernel
def _value(family: int, t: float) -> float:
    if family == STUDENT:
        return t
    return math.exp(t) if family == LOG_OF_GAMMA else 1.0 / (1.0 + math.exp(-t))
