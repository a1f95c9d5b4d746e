"""The exact posterior of `Linear`: a regression for each arm, or one that the arms share."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.closed_forms import frames, regression
from bayesbandit.inference.closed_forms.base import (
    LARGEST,
    check_arms,
    check_same_model,
    signature,
)
from bayesbandit.inference.closed_forms.frames import LOW, ORIGIN
from bayesbandit.inference.closed_forms.regression import CHANCE, DF, LOG_WEIGHT, NOISE
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.linear import INTERCEPT_SD, Linear
from bayesbandit.models.pooled import NOISE_SHAPE

MAX_NUMBERS = 2**28
"""In all the factors together: 2 GB."""
_CHUNK = 2**21
_MAX_LAG = 0.98
"""Forgetting reaches the factors once it has come to this, since that costs O(D^3) for each arm.
Until then the sd of `draw_values` is up to 1% too small; every other result is exact."""
_STATE = ("_frame", "_pooled", "_grams", "_factors", "_fits", "_arm_features")


class LinearPosterior(Posterior):
    exact = True
    contextual = True
    columns = ()
    _grams: Floats
    _factors: Floats
    _fits: Floats
    _current: Any = None
    """What `_caught_up` last made, until the next change."""

    def __init__(self, model: Linear, n_arms: int, arm_features: Floats | None = None) -> None:
        self.model, self.n_arms = model, n_arms
        self.independent = arm_features is None
        self.optional_columns = {}
        self.n_features: int | None = None
        self._arm_features = np.empty((n_arms, 0)) if arm_features is None else arm_features
        _check_size(self._arm_features)
        self._spreads = np.array(model.spreads, np.float64)
        self._settings = np.array(model.settings)
        self._pooled, self._lag = np.zeros(3), 1.0
        self._allocate(0 if model.feature_range is None else len(model.feature_range[0]))
        if model.feature_range is None:
            self.n_features = None

    def update(self, rows: Rows) -> None:
        check_arms(rows, self.n_arms)
        table = np.column_stack([rows.columns["features"], rows.columns["reward"]])
        if not len(rows):
            return
        low, high = table.min(axis=0), table.max(axis=0)
        _check_size(np.array([low, high]))
        self._expect(table.shape[1] - 1)
        widened = [frames.widen(self._frame, end[:-1], end[-1]) for end in (table[0], low, high)]
        table -= self._frame[ORIGIN]
        weights = rows.weight / self._lag
        frames.add_moments(self._pooled, rows.columns["reward"], weights)
        groups = rows.arm if self.independent else np.zeros_like(rows.arm)
        order = np.argsort(groups, kind="stable")
        touched, starts = np.unique(groups[order], return_index=True)
        step = max(1, _CHUNK // self._grams.shape[1])
        for group, members in zip(touched, np.split(order, starts[1:]), strict=True):
            for chunk in np.split(members, range(step, len(members), step)):
                design = self._designs(table[chunk, :-1], rows.arm[chunk])
                block = np.column_stack([design, table[chunk, -1]])
                self._grams[group] += (block.T * weights[chunk]) @ block
        self._refactor(None if any(widened) else touched)

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        features, reward = row["features"], float(row["reward"])
        usual = len(features) == self.n_features and 0 <= arm < self.n_arms
        if not usual or not frames.is_moderate(features, reward):
            super().update_one(arm, row, weight)
            return
        self._current = None
        state = self._frame, self._pooled, self._grams, self._factors, self._fits
        if frames.add_row(*state, self._arm_features, arm, features, reward, weight / self._lag):
            self._refactor()

    def decay(self, factor: float) -> None:
        self._lag, self._current = self._lag * factor, None
        if self._lag < _MAX_LAG:
            self._catch_up()

    def add_arm(self, arm_features: Floats | None = None) -> None:
        row = np.empty(0) if arm_features is None else arm_features
        _check_size(row)
        self._arm_features = np.vstack([self._arm_features, row])
        self.n_arms += 1
        if self.independent:
            self._grams, self._factors, self._fits = (
                np.concatenate([array, np.zeros_like(array[:1])])
                for array in (self._grams, self._factors, self._fits)
            )
        self._refactor(np.array([len(self._grams) - 1]))

    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        this, contexts = self._at(features)
        if self.independent:
            return frames.draw_own_values(
                *this._arrays(), this._factors, contexts, count, rng.random()
            )
        parts, shift, origin = this._mixture()
        weights = regression.draw_weights(this._factors, parts, shift, rng.random(), count)[0]
        return origin + this._values(weights, contexts)

    def mean_values(self, features: Floats | None) -> Floats:
        this, contexts = self._caught_up()._at(features)
        parts, shift, origin = this._mixture()
        weights = regression.mean_weights(this._factors, parts, shift)
        return origin + this._values(weights[None], contexts)[0]

    def value_quantiles(self, level: float, features: Floats | None) -> Floats:
        this, contexts = self._caught_up()._at(features)
        parts, shift, origin = this._mixture()
        arms = np.arange(1 if self.independent else self.n_arms)
        designs = this._designs(contexts.repeat(len(arms), 0) - this._frame[ORIGIN, :-1], arms)
        loc, scale = regression.predictions(this._factors, designs, shift)
        chance, noise, df = parts[..., CHANCE], parts[..., NOISE], parts[..., DF]
        return origin + regression.mixture_quantile(level, chance, loc, scale * noise, df)

    def sample(
        self, count: int, features: Floats | None, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        """The program's sites, whose weights are for standardised features, and "slopes", which
        are in the features' own units where each arm has its own."""
        this = self._caught_up()
        this, contexts = (this, None) if features is None else this._at(features)
        parts, shift, origin = this._mixture()
        raw, noise, index = regression.draw_weights(
            this._factors, parts, shift, rng.random(), count
        )
        standard = raw @ this._standardiser().T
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
        return (
            sites if contexts is None else {**sites, "value": origin + this._values(raw, contexts)}
        )

    def log_evidence(self) -> float:
        from scipy.special import gammaln, logsumexp

        this = self._caught_up()
        parts, count = this._mixture()[0], this._grams[:, 0, 0]
        mixed = logsumexp(parts[..., LOG_WEIGHT], axis=1) - math.log(len(self._spreads))
        gammas = gammaln(NOISE_SHAPE + count / 2) - gammaln(NOISE_SHAPE)
        return float((mixed + gammas - count / 2 * math.log(math.pi)).sum())

    def state(self) -> dict[str, NDArray[Any]]:
        return {
            "model": np.array(signature(self.model)),
            "n_features": np.array(-1 if self.n_features is None else self.n_features),
            "lag": np.array(self._lag),
            **{name[1:]: getattr(self, name).copy() for name in _STATE},
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        check_same_model(self.model, state)
        self._current = None
        for name in _STATE:
            setattr(self, name, state[name[1:]].copy())
        self.n_arms, self._lag = len(self._arm_features), float(state["lag"])
        self.n_features = None if state["n_features"] < 0 else int(state["n_features"])

    def _catch_up(self) -> None:
        self._grams = self._lag * self._grams
        self._pooled = self._pooled * (self._lag, 1.0, self._lag)
        self._lag = 1.0
        self._refactor()

    def _caught_up(self) -> Self:
        """This posterior or, so that a read changes nothing, a copy with all forgetting applied."""
        if self._lag == 1.0:
            return self
        if self._current is None:
            this = copy.copy(self)
            this._factors, this._fits = np.zeros_like(self._factors), np.zeros_like(self._fits)
            this._catch_up()
            self._current = this
        return self._current

    def _allocate(self, n_features: int) -> None:
        size = (n_features + 1) * (self._arm_features.shape[1] + 1)
        shape = (self.n_arms if self.independent else 1, len(self._spreads))
        if math.prod(shape) * size**2 > MAX_NUMBERS:
            raise ValueError(
                f"{shape[0]} regressions of {size} weights need more than 2 GB: use fewer "
                "features or categories"
            )
        self.n_features = n_features
        # For the features and then the reward. An empty range, low > high, means no rows yet.
        self._frame = np.repeat([[0.0], [np.inf], [-np.inf]], n_features + 1, axis=1)
        self._grams = np.zeros((shape[0], size + 1, size + 1))
        self._factors = np.zeros((*shape, size, size + 2))
        self._fits = np.zeros((*shape, 4))
        self._refactor()

    def _expect(self, n_features: int) -> None:
        if self.n_features is None:
            self._allocate(n_features)
        elif n_features != self.n_features:
            raise ValueError(f"expected {self.n_features} features, not {n_features}")

    def _at(self, features: Floats | None) -> tuple[Self, Floats]:
        """A posterior of the right width, and `features` as [contexts, d]."""
        if features is None:
            raise ValueError("Linear needs features")
        this = self
        if features.shape[-1] != self.n_features:
            this = copy.copy(self)
            this._expect(features.shape[-1])
        return this, features if features.ndim == 2 else features[None]

    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
        return self._grams, self._fits, self._spreads, self._settings, self._pooled, self._frame

    def _mixture(self) -> tuple[Floats, float, float]:
        """The components, the prior mean relative to the rewards' origin, and that origin."""
        return frames.mixture(*self._arrays())

    def _arm_designs(self) -> Floats:
        return _with_ones(self._arm_features - self._arm_features[0])

    def _designs(self, relative_features: Floats, arms: Ints) -> Floats:
        products = self._arm_designs()[arms, :, None] * _with_ones(relative_features)[:, None]
        return products.reshape(len(arms), -1)

    def _values(self, weights: Floats, contexts: Floats) -> Floats:
        """[draws, arms], from weights [draws, groups, D] and one context or one for each draw."""
        designs = frames.relative_designs(self._frame, contexts)
        values = (weights.reshape(len(weights), -1, designs.shape[1]) @ designs[..., None])[..., 0]
        return values if self.independent else values @ self._arm_designs().T

    def _standardiser(self) -> Floats:
        """The triangular matrix that turns our coefficients into the program's."""
        origin, low, high = self._frame[:, :-1]
        if self.model.feature_range is not None:
            low, high = np.array(self.model.feature_range, np.float64)
        elif self._frame[LOW, -1] == np.inf:
            low = high = origin
        matrix = frames.standardiser(origin, low, high)
        if self.independent:
            return matrix
        table = self._arm_features
        of_arms = frames.standardiser(table[0], table.min(axis=0), table.max(axis=0))
        return np.kron(of_arms, matrix).astype(np.float64, copy=False)

    def _refactor(self, groups: Ints | None = None) -> None:
        self._current, matrix = None, self._standardiser()
        inverse_sds = np.repeat(1.0 / self._spreads[:, None], len(matrix), axis=1)
        inverse_sds[:, 0] = 1.0 / (INTERCEPT_SD * np.hypot(1.0, self._spreads))
        priors = (matrix.T * inverse_sds[:, None] ** 2) @ matrix
        log_dets = np.log(inverse_sds * matrix.diagonal()).sum(axis=1)
        groups = np.arange(len(self._grams)) if groups is None else groups
        regression.refactor(self._grams, self._factors, self._fits, groups, priors, log_dets)


def _check_size(values: Floats) -> None:
    if not (np.abs(values) < LARGEST).all():
        raise ValueError(f"the size of features and rewards must be below {LARGEST:g}")


def _with_ones(table: Floats) -> Floats:
    return np.column_stack([np.ones(len(table)), table])
