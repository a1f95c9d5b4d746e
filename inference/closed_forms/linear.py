"""The exact posterior of `Linear`: a regression for each arm, or one that the arms share.

With D weights, a row costs O(D^2) for each of the model's spreads, and a draw O(D^2) for each arm.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.closed_forms.base import LARGEST, ExactPosterior
from bayesbandit.inference.closed_forms.marginals import Students
from bayesbandit.inference.closed_forms.regression import frames, mixtures
from bayesbandit.inference.closed_forms.regression.regressions import Regressions
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats
from bayesbandit.models.linear import Linear
from bayesbandit.models.pooled import NOISE_SHAPE

_MAX_LAG = 0.98
"""Forgetting reaches the factors once it has come to this, since that costs O(D^3) for each arm.
Until then the sd behind a decision is up to 1% too small; every other result is exact."""


class LinearPosterior(ExactPosterior):
    contextual = True

    def __init__(self, model: Linear, n_arms: int, arm_features: Floats | None = None) -> None:
        self.model, self.n_arms, self.optional_columns = model, n_arms, {}
        table = np.empty((n_arms, 0)) if arm_features is None else arm_features
        self.n_features = None if model.feature_range is None else len(model.feature_range[0])
        self._regressions = Regressions(model, table, self.n_features or 0)
        self.independent = not self._regressions.shared
        self._lag = 1.0
        self._current: Regressions | None = None  # with the lag applied, until the next change
        self._blank: Regressions | None = None  # of the width last asked for, until the first row

    def update(self, rows: Rows) -> None:
        if len(rows):
            self._check_sizes(rows)
            table = np.column_stack([rows.columns["features"], rows.columns["reward"]])
            self._regressions, self._current = self._of_width(table.shape[1] - 1), None
            self.n_features, self._blank = table.shape[1] - 1, None
            self._regressions.add_rows(rows.arm, table, rows.weight / self._lag)

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        features, reward = row["features"], float(row["reward"])
        usual = len(features) == self.n_features and 0 <= arm < self.n_arms
        if usual and -LARGEST < reward < LARGEST:
            self._current = None
            self._regressions.add_row(arm, features, reward, weight / self._lag)
        else:
            super().update_one(arm, row, weight)

    def decay(self, factor: float) -> None:
        self._lag, self._current = self._lag * factor, None
        if self._lag < _MAX_LAG:
            self._regressions, self._lag = self._regressions.faded(self._lag), 1.0

    def add_arm(self, arm_features: Floats | None = None) -> None:
        self._regressions.add_arm(np.empty(0) if arm_features is None else arm_features)
        self.n_arms, self._current = self.n_arms + 1, None

    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        (fit, contexts), seed = self._at(features, may_lag=True), rng.random()
        if self.independent:
            return frames.draw_own_values(*fit.sums(), fit.factors, contexts, count, seed)
        parts, shift, origin = fit.mixture()
        weights = mixtures.draw_weights(fit.factors, parts, shift, seed, count)[0]
        return origin + fit.values(weights, contexts)

    def mean_values(self, features: Floats | None) -> Floats:
        fit, contexts = self._at(features)
        parts, shift, origin = fit.mixture()
        weights = mixtures.mean_weights(fit.factors, parts, shift)
        return origin + fit.values(weights[None], contexts)[0]

    def marginals(self, features: Floats | None, may_lag: bool = False) -> Students:
        fit, contexts = self._at(features, may_lag)
        parts, shift, origin = fit.mixture()
        table = mixtures.predictions(fit.factors, parts, fit.designs(contexts), shift)
        return Students(table[0], origin + table[1], table[2], table[3])

    def sample(
        self, count: int, features: Floats | None, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        """The program's sites, whose weights are for standardised features, and "slopes", which
        are in the features' own units where each arm has its own."""
        fit, contexts = (self._caught_up(), None) if features is None else self._at(features)
        parts, shift, origin = fit.mixture()
        raw, noise, index = mixtures.draw_weights(fit.factors, parts, shift, rng.random(), count)
        standard = raw @ fit.standardiser.T
        sites = {
            "spread_index": index,
            "noise_variance": noise**2,
            "intercept": origin + standard[..., 0],
            "weights": standard[..., 1:],
        }
        if self.independent:
            sites["slopes"] = raw[..., 1:]
        else:
            sites = {name: draws[:, 0] for name, draws in sites.items()}
        if contexts is not None:
            sites["value"] = origin + fit.values(raw, contexts)
        return sites

    def log_evidence(self) -> float:
        from scipy.special import gammaln, logsumexp

        fit = self._caught_up()
        parts, count = fit.mixture()[0], fit.grams[:, 0, 0]
        mixed = logsumexp(parts[..., mixtures.LOG_WEIGHT], axis=1) - math.log(len(fit.spreads))
        gammas = gammaln(NOISE_SHAPE + count / 2) - gammaln(NOISE_SHAPE)
        return float((mixed + gammas - count / 2 * math.log(math.pi)).sum())

    def state(self) -> dict[str, NDArray[Any]]:
        return {
            "model": np.array(self._signature()),
            "n_features": np.array(-1 if self.n_features is None else self.n_features),
            "lag": np.array(self._lag),
            **self._regressions.state(),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._check_same_model(state)
        self._regressions.restore(state)
        self.n_arms, self._lag = len(state["arm_features"]), float(state["lag"])
        self.n_features = None if state["n_features"] < 0 else int(state["n_features"])
        self._current = None

    def _caught_up(self) -> Regressions:
        """With all forgetting applied: in a copy, so that a read changes nothing."""
        if self._lag == 1.0:
            return self._regressions
        if self._current is None:
            self._current = self._regressions.faded(self._lag)
        return self._current

    def _of_width(self, n_features: int) -> Regressions:
        """Until the first row, any number of features will do."""
        if self.n_features is None:
            table, blank = self._regressions.arm_features, self._blank
            if not (
                blank and blank.frame.shape[1] == n_features + 1 and blank.arm_features is table
            ):
                self._blank = blank = Regressions(self.model, table, n_features)
            return blank
        if n_features != self.n_features:
            raise ValueError(f"expected {self.n_features} features, not {n_features}")
        return self._regressions

    def _at(self, features: Floats | None, may_lag: bool = False) -> tuple[Regressions, Floats]:
        """Regressions of the right width, and `features` as [contexts, d]."""
        if features is None:
            raise ValueError("Linear needs features")
        contexts = features if features.ndim == 2 else features[None]
        if features.shape[-1] != self.n_features:
            return self._of_width(features.shape[-1]), contexts
        return self._regressions if may_lag else self._caught_up(), contexts
