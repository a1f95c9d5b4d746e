"""Beta posteriors of success rates: O(1) a row and a draw."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.closed_forms.base import LARGEST, ClosedForm
from bayesbandit.inference.closed_forms.many_betas import FEWEST, draw_betas
from bayesbandit.inference.closed_forms.marginals import Betas
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.conjugate import BetaBernoulli

SUCCESSES, FAILURES, LOG_BINOMIALS = range(3)


class BetaPosterior(ClosedForm):
    _FADING = (True, True, True)
    _means: Floats | None

    def __init__(self, model: BetaBernoulli, n_arms: int, runs: int = 1) -> None:
        super().__init__(model, n_arms, runs)
        self.optional_columns = {"trials": 1.0}
        self._alpha, self._beta = float(model.alpha), float(model.beta)
        self._statistics_changed()

    def parameters(self) -> tuple[Floats, Floats]:
        """Each arm's alpha and beta."""
        table = self._statistics
        return self._alpha + table[:, SUCCESSES], self._beta + table[:, FAILURES]

    def update(self, rows: Rows) -> None:
        reward = rows.columns["reward"]
        trials = rows.columns["trials"] if "trials" in rows.columns else np.ones(len(rows))
        if not _add_rows(self._statistics, rows.arm, reward, trials, rows.weight):
            possible = np.array(list(map(_is_possible, reward, trials)))
            rule = "it must be 0 or 1, or a whole number of successes from 0 to `trials`"
            if "trials" in rows.columns:
                rule += f", itself a whole number and here {trials[possible.argmin()]:g}"
            self._check_rows(rows, possible, rule)
        self._means = None

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        reward, successes, failures = row["reward"], self._successes, self._failures
        if reward == 1.0 and len(row) == 1:
            successes[arm] += weight
        elif reward == 0.0 and len(row) == 1:
            failures[arm] += weight
        else:
            super().update_one(arm, row, weight)
        if self._means is not None:
            a = self._alpha + successes[arm]
            self._means[arm] = a / (a + (self._beta + failures[arm]))

    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        values = np.empty((count, self.n_arms))
        seed = rng.random()
        if count * self.n_arms < FEWEST or not draw_betas(*self.parameters(), seed, values.ravel()):
            _draw(self._statistics, self._alpha, self._beta, seed, values)
        return values

    def mean_values(self, features: Floats | None) -> Floats:
        if self._means is None:
            self._means = np.empty(self.n_arms)
            _means(self._statistics, self._alpha, self._beta, self._means)
        return self._means.copy()

    def average_rewards(self) -> Floats:
        averages = np.empty(self.n_arms)
        _means(self._statistics, 0.0, 0.0, averages)
        return averages

    def marginals(self, features: Floats | None, may_lag: bool = False) -> Betas:
        return Betas(*self.parameters())

    def log_evidence(self) -> float:
        from scipy.special import betaln

        gained = betaln(*self.parameters()) - betaln(self._alpha, self._beta)
        return float((gained + self._statistics[:, LOG_BINOMIALS]).sum())

    def _statistics_changed(self) -> None:
        # A memoryview reads and writes one number in a third of an array's time.
        self._successes: Any = self._statistics[:, SUCCESSES].data
        self._failures: Any = self._statistics[:, FAILURES].data
        self._means = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.n_arms), self.state()

    def __setstate__(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.restore(state)


@kernel
def _is_possible(reward: float, trials: float) -> bool:
    whole = reward == np.floor(reward) and trials == np.floor(trials)
    return whole and 0.0 <= reward <= trials < LARGEST


@kernel
def _add_rows(table: Floats, arms: Ints, rewards: Floats, trials: Floats, weights: Floats) -> bool:
    """Adds all rows or, if one is impossible, none."""
    for row, arm in enumerate(arms):
        if not (0 <= arm < len(table) and _is_possible(rewards[row], trials[row])):
            return False
    for row, arm in enumerate(arms):
        won, lost, weight = rewards[row], trials[row] - rewards[row], weights[row]
        table[arm, SUCCESSES] += weight * won
        table[arm, FAILURES] += weight * lost
        if won > 0 and lost > 0:
            ways = math.lgamma(won + lost + 1) - math.lgamma(won + 1) - math.lgamma(lost + 1)
            table[arm, LOG_BINOMIALS] += weight * ways
    return True


@kernel
def _draw(table: Floats, alpha: float, beta: float, seed: float, values: Floats) -> None:
    state = variates.stream(seed)
    for draw in range(len(values)):
        for arm in range(len(table)):
            a, b = alpha + table[arm, SUCCESSES], beta + table[arm, FAILURES]
            state, values[draw, arm] = variates.beta(state, a, b)


@kernel
def _means(table: Floats, alpha: float, beta: float, means: Floats) -> None:
    for arm in range(len(table)):
        a, b = alpha + table[arm, SUCCESSES], beta + table[arm, FAILURES]
        means[arm] = a / (a + b) if a > 0.0 else 0.0
