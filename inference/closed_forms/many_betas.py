"""Beta variates by the thousand, for studies and for policies that take many draws.

Cheng's (1978) algorithm BA proposes from a log-logistic and accepts at least two times in three
for parameters of 1 and more. A round has no branches, so it is vectorised, and the next round
serves those that were refused. The random bits are SplitMix64's, taken by their position.
"""

import math

import numpy as np

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.tape.functions import exp, log
from bayesbandit.models.arrays import Floats

FEWEST = 128
"""For fewer, `variates.beta` is as fast."""
_CHUNK = 512
_LANES = 16
"""Proposals are made in multiples of this, so that none is left to scalar code."""


@kernel
def draw_betas(alpha: Floats, beta: Floats, seed: float, values: Floats) -> bool:
    """Fill `values` [draws * arms], unless some parameter [arms] is not from 1 to 1e9."""
    suits = True
    for at in range(len(alpha)):
        suits &= (alpha[at] >= 1) & (beta[at] >= 1) & (alpha[at] + beta[at] <= 1e9)
    if not suits:
        return False
    state, arm = variates.stream(seed), 0
    a, b, proposed = np.ones(_CHUNK), np.ones(_CHUNK), np.empty(_CHUNK)
    places, waiting, started = np.empty(_CHUNK, np.uint64), 0, 0
    while waiting or started < len(values):
        while waiting < _CHUNK and started < len(values):
            a[waiting], b[waiting], places[waiting] = alpha[arm], beta[arm], started
            waiting, started, arm = waiting + 1, started + 1, arm + 1 if arm + 1 < len(alpha) else 0
        _propose(a, b, state, proposed[: (waiting + _LANES - 1) // _LANES * _LANES])
        state += variates.STEP * np.uint64(2 * _CHUNK)
        refused = np.uint64(0)
        for at in range(waiting):
            values[places[at]] = proposed[at]
            a[refused], b[refused], places[refused] = a[at], b[at], places[at]
            refused += np.uint64(proposed[at] < 0)
        waiting = int(np.int64(refused))
    return True


@kernel(fastmath={"contract"})
def _propose(alpha: Floats, beta: Floats, state: variates.State, proposed: Floats) -> None:
    """-1 where the proposal is refused."""
    for at in range(len(proposed)):
        a, b = alpha[at], beta[at]
        after, first = variates.uniform(state + variates.STEP * np.uint64(2 * at))
        second = variates.uniform(after)[1]
        width = math.sqrt((a + b - 2 + 1e-9) / (2 * a * b - a - b + 1e-9))
        logit = log(first / (1 - first))
        odds = a * exp(width * logit)
        inverse = 1 / (b + odds)
        fit = (a + b) * log((a + b) * inverse) + (a * width + 1) * logit
        proposed[at] = odds * inverse if fit >= log(4 * first * first * second) else -1.0
