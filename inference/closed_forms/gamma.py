"""Gamma posteriors of Poisson rates: O(1) a row and a draw."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.closed_forms.base import LARGEST, ClosedForm
from bayesbandit.inference.closed_forms.marginals import Gammas
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.conjugate import GammaPoisson
from bayesbandit.models.pooled import nan_if_open, poisson_rate

COUNT, TOTAL, LOG_FACTORIALS = range(3)

_poisson_rate = kernel(poisson_rate)


class GammaPosterior(ClosedForm):
    _FADING = (True, True, True)

    def __init__(self, model: GammaPoisson, n_arms: int, runs: int = 1) -> None:
        super().__init__(model, n_arms, runs)
        self._shape, self._rate = float(model.shape), nan_if_open(model.rate)

    def parameters(self) -> Floats:
        """Each arm's shape and rate, [2, arms]."""
        parameters = np.empty((2, self.n_arms))
        _parameters(self._statistics, self._pooled, self._shape, self._rate, parameters)
        return parameters

    def update(self, rows: Rows) -> None:
        reward = rows.columns["reward"]
        possible = (reward >= 0) & (reward < LARGEST) & (reward == np.floor(reward))
        self._check_rows(rows, possible, f"it must be a count: 0, 1, 2, ... below {LARGEST:g}")
        _add_rows(self._statistics, self._pooled, rows.arm, reward, rows.weight)

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        reward = row["reward"]
        if 0.0 <= reward < LARGEST and reward % 1.0 == 0.0 and 0 <= arm < self.n_arms:
            _add_row(self._statistics, self._pooled, arm, float(reward), weight)
        else:
            super().update_one(arm, row, weight)

    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        values = np.empty((count, self.n_arms))
        _draw(self.parameters(), rng.random(), values)
        return values

    def mean_values(self, features: Floats | None) -> Floats:
        parameters = self.parameters()
        return parameters[0] / parameters[1]

    def average_rewards(self) -> Floats:
        return self._statistics[:, TOTAL] / np.maximum(self._statistics[:, COUNT], 1e-300)

    def marginals(self, features: Floats | None, may_lag: bool = False) -> Gammas:
        shape, rate = self.parameters()
        return Gammas(shape, rate)

    def log_evidence(self) -> float:
        from scipy.special import gammaln

        shape, rate = self.parameters()
        prior = np.empty((2, self.n_arms))
        _parameters(np.zeros_like(self._statistics), self._pooled, self._shape, self._rate, prior)
        after = gammaln(shape) - shape * np.log(rate)
        before = gammaln(prior[0]) - prior[0] * np.log(prior[1])
        return float((after - before - self._statistics[:, LOG_FACTORIALS]).sum())


@kernel
def _add_row(table: Floats, pooled: Floats, arm: int, reward: float, weight: float) -> None:
    for statistics in (table[arm], pooled[arm * len(pooled) // len(table)]):
        statistics[COUNT] += weight
        statistics[TOTAL] += weight * reward
    table[arm, LOG_FACTORIALS] += weight * math.lgamma(reward + 1.0)


@kernel
def _add_rows(table: Floats, pooled: Floats, arms: Ints, rewards: Floats, weights: Floats) -> None:
    for row, arm in enumerate(arms):
        _add_row(table, pooled, arm, rewards[row], weights[row])


@kernel
def _parameters(table: Floats, pooled: Floats, shape: float, rate: float, out: Floats) -> None:
    width = len(table) // len(pooled)
    for run in range(len(pooled)):
        prior_rate = _poisson_rate(shape, rate, pooled[run, COUNT], pooled[run, TOTAL])
        for arm in range(run * width, (run + 1) * width):
            out[0, arm], out[1, arm] = shape + table[arm, TOTAL], prior_rate + table[arm, COUNT]


@kernel
def _draw(parameters: Floats, seed: float, values: Floats) -> None:
    state = variates.stream(seed)
    for draw in range(len(values)):
        for arm in range(values.shape[1]):
            state, variate = variates.gamma(state, parameters[0, arm])
            values[draw, arm] = variate / parameters[1, arm]
