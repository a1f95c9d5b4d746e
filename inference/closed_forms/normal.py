"""Normal and normal-inverse-gamma posteriors of a mean: O(1) a row and a draw.

Moments are kept by West's (1979) weighted update, which stays exact far from zero.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.closed_forms.base import LARGEST, ClosedForm
from bayesbandit.inference.closed_forms.marginals import Students
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.conjugate import Normal
from bayesbandit.models.pooled import NOISE_SHAPE, noise_share, normal_prior

COUNT, AVERAGE, SQUARES = range(3)
LOC, STRENGTH, DF, NOISE = range(4)

fill_prior = kernel(normal_prior)
_noise_share = kernel(noise_share)


class NormalPosterior(ClosedForm):
    _FADING = (True, False, True)

    def __init__(self, model: Normal, n_arms: int, runs: int = 1) -> None:
        super().__init__(model, n_arms, runs)
        self._settings = np.array([*model.settings, math.inf if model.noise_sd else NOISE_SHAPE])

    def parameters(self) -> Floats:
        """Each arm's loc, strength, df and noise, [4, arms].

        Its mean is loc + noise / sqrt(strength) * t, for Student's t with df degrees of freedom,
        which are infinite for a known noise. A row adds 1 to strength and to df.
        """
        parameters = np.empty((4, self.n_arms))
        _parameters(self._statistics, self._pooled, self._settings, 1.0, parameters)
        return parameters

    def update(self, rows: Rows) -> None:
        self._check_sizes(rows)
        _add_rows(self._statistics, self._pooled, rows.arm, rows.columns["reward"], rows.weight)

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        reward = row["reward"]
        if -LARGEST < reward < LARGEST and 0 <= arm < self.n_arms:
            _add_row(self._statistics, self._pooled, arm, float(reward), weight)
        else:
            super().update_one(arm, row, weight)

    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        values = np.empty((count, self.n_arms))
        _draw(self.parameters(), rng.random(), values)
        return values

    def mean_values(self, features: Floats | None) -> Floats:
        return self.parameters()[LOC]

    def average_rewards(self) -> Floats:
        return self._statistics[:, AVERAGE].copy()

    def marginals(self, features: Floats | None, may_lag: bool = False) -> Students:
        table = self.parameters()[..., None]
        scale = table[NOISE] / np.sqrt(table[STRENGTH])
        return Students(np.ones((self.n_arms, 1)), table[LOC], scale, table[DF])

    def sample(
        self, count: int, features: Floats | None, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        loc, strength, df, noise = self.parameters()
        shape, sites = (count, self.n_arms), {}
        if self.model.noise_sd is None:
            sites["noise_variance"] = df * noise**2 / rng.chisquare(df, shape)
            noise = np.sqrt(sites["noise_variance"])
        means = loc + noise / np.sqrt(strength) * rng.standard_normal(shape)
        return {**sites, "loc": means, "value": means.copy()}

    def log_evidence(self) -> float:
        after, before = self.parameters(), np.empty((4, self.n_arms))
        _parameters(self._statistics, self._pooled, self._settings, 0.0, before)
        count, average, squares = self._statistics.T
        narrowing = before[STRENGTH] / after[STRENGTH]
        if self.model.noise_sd is None:
            fit = _log_noise_integral(after[DF], after[NOISE])
            fit -= _log_noise_integral(before[DF], before[NOISE])
        else:
            misfit = squares + count * narrowing * (average - before[LOC]) ** 2
            fit = -count * np.log(after[NOISE]) - 0.5 * misfit / after[NOISE] ** 2
        return float((fit + 0.5 * np.log(narrowing) - 0.5 * count * math.log(math.tau)).sum())


def _log_noise_integral(df: Any, noise: Any) -> Any:
    """The logarithm of the normaliser of a scaled inverse chi-squared density."""
    from scipy.special import gammaln

    return gammaln(df / 2) - df / 2 * np.log(df / 2 * noise**2)


@kernel
def add_moment(moments: Floats, reward: float, weight: float) -> None:
    if weight > 0.0:
        before, deviation = moments[COUNT], reward - moments[AVERAGE]
        moments[COUNT] += weight
        share = weight / moments[COUNT]
        moments[AVERAGE] += share * deviation
        moments[SQUARES] += before * share * deviation * deviation


@kernel
def _add_row(table: Floats, pooled: Floats, arm: int, reward: float, weight: float) -> None:
    add_moment(table[arm], reward, weight)
    add_moment(pooled[arm * len(pooled) // len(table)], reward, weight)


@kernel
def _add_rows(table: Floats, pooled: Floats, arms: Ints, rewards: Floats, weights: Floats) -> None:
    for row, arm in enumerate(arms):
        _add_row(table, pooled, arm, rewards[row], weights[row])


@kernel
def _parameters(table: Floats, pooled: Floats, settings: Floats, power: float, out: Floats) -> None:
    """`settings` are the model's three, then the noise prior's shape: infinite if it is known.

    The likelihood is raised to `power`: 0 gives the prior.
    """
    width, shape = len(table) // len(pooled), settings[3]
    for run in range(len(pooled)):
        count, average, squares = pooled[run, COUNT], pooled[run, AVERAGE], pooled[run, SQUARES]
        own = table[run * width : (run + 1) * width]
        share = _noise_share(own, average, squares) if math.isnan(settings[2]) else 1.0
        mean, sd, noise = fill_prior(
            settings[0], settings[1], settings[2], count, average, squares, share
        )
        prior_rows = (noise / sd) ** 2
        for arm in range(run * width, (run + 1) * width):
            count, deviation = power * table[arm, COUNT], table[arm, AVERAGE] - mean
            share = count / (prior_rows + count)
            out[LOC, arm], out[STRENGTH, arm] = mean + share * deviation, prior_rows + count
            out[DF, arm], out[NOISE, arm] = 2.0 * shape + count, noise
            if shape < math.inf:
                misfit = power * table[arm, SQUARES] + prior_rows * share * deviation**2
                out[NOISE, arm] = math.sqrt((2 * (shape - 1) * noise**2 + misfit) / out[DF, arm])


@kernel
def _draw(parameters: Floats, seed: float, values: Floats) -> None:
    """Fill `values` [draws, arms] from `parameters` as `NormalPosterior.parameters` has them."""
    state = variates.stream(seed)
    for arm in range(values.shape[1]):
        scale = parameters[NOISE, arm] / math.sqrt(parameters[STRENGTH, arm])
        for draw in range(len(values)):
            state, variate = variates.student(state, parameters[DF, arm])
            values[draw, arm] = parameters[LOC, arm] + scale * variate
