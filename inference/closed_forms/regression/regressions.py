"""The sums and factors of a bandit's regressions: a *group* for each arm, or one that all share."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.closed_forms.regression import frames
from bayesbandit.inference.closed_forms.regression.factors import refactor, stretch_priors
from bayesbandit.inference.closed_forms.regression.frames import LOW, ORIGIN
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.linear import INTERCEPT_SD, Linear, SharedLinear

MAX_NUMBERS = 3 * 2**27
"""In all the factors together: 3 GB."""
_CHUNK = 2**21
"""Numbers in a block of rows."""
_STATE = ("frame", "pooled", "grams", "factors", "fits", "arm_features")


class Regressions:
    def __init__(self, model: Linear, arm_features: Floats, n_features: int) -> None:
        """`arm_features` is [arms, k], with k = 0 unless the model is shared."""
        self.model, self.arm_features = model, arm_features
        self.shared = isinstance(model, SharedLinear)
        self.spreads, self.settings = np.array(model.spreads, np.float64), np.array(model.settings)
        size = (n_features + 1) * (arm_features.shape[1] + 1)
        shape = (1 if self.shared else len(arm_features), len(self.spreads))
        if math.prod(shape) * size**2 > MAX_NUMBERS:
            raise ValueError(
                f"{shape[0]} regressions of {size} weights need more than 3 GB: use fewer "
                "features or categories"
            )
        # For the features and then the reward. An empty range, low > high, means no rows yet.
        self.frame = np.repeat([[0.0], [np.inf], [-np.inf]], n_features + 1, axis=1)
        self.pooled = np.zeros(3)
        self.grams = np.zeros((shape[0], size + 1, size + 1))
        self.factors = np.zeros((*shape, size, size + 2))
        self.fits = np.zeros((*shape, 4))
        self._refactor()

    def add_rows(self, arms: Ints, table: Floats, weights: Floats) -> None:
        """`table` has the features and then the reward, and is overwritten."""
        ends = table[0], table.min(axis=0), table.max(axis=0)
        widened = [frames.widen(self.frame, end[:-1], end[-1]) for end in ends]
        frames.add_moments(self.pooled, table[:, -1].copy(), weights)
        table -= self.frame[ORIGIN]
        groups = np.zeros_like(arms) if self.shared else arms
        order = np.argsort(groups, kind="stable")
        touched, starts = np.unique(groups[order], return_index=True)
        step = max(1, _CHUNK // self.grams.shape[1])
        for group, members in zip(touched, np.split(order, starts[1:]), strict=True):
            for chunk in np.split(members, range(step, len(members), step)):
                design = self._crossed(arms[chunk], _with_ones(table[chunk, :-1]))
                block = np.column_stack([design, table[chunk, -1]])
                self.grams[group] += (block.T * weights[chunk]) @ block
        self._refactor(None if any(widened) else touched)

    def add_row(self, arm: int, features: Floats, reward: float, weight: float) -> None:
        sums = self.frame, self.pooled, self.grams, self.factors, self.fits
        if frames.add_row(*sums, self.arm_features, arm, features, reward, weight):
            self._follow_frame()

    def add_arm(self, features: Floats) -> None:
        self.arm_features = np.vstack([self.arm_features, features])
        if not self.shared:
            self.grams, self.factors, self.fits = (
                np.concatenate([array, np.zeros_like(array[:1])])
                for array in (self.grams, self.factors, self.fits)
            )
        self._refactor(np.array([len(self.grams) - 1]))

    def faded(self, factor: float) -> Self:
        """A copy in which all rows have this share of their weight. It has the same frame."""
        other = copy.copy(self)
        other.grams, other.pooled = factor * self.grams, self.pooled * (factor, 1.0, factor)
        other.factors, other.fits = np.zeros_like(self.factors), np.zeros_like(self.fits)
        other._refactor()
        return other

    def mixture(self) -> tuple[Floats, float, float]:
        """See `frames.mixture`."""
        return frames.mixture(*self.sums())

    def sums(self) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
        return self.grams, self.fits, self.spreads, self.settings, self.pooled, self.frame

    def designs(self, context: Floats) -> Floats:
        """For `context` [1, d]: one design that serves every group, or else one for each arm."""
        design = frames.relative_designs(self.frame, context)
        return self._crossed(np.arange(len(self.arm_features)), design) if self.shared else design

    def values(self, weights: Floats, contexts: Floats) -> Floats:
        """[draws, arms], from weights [draws, groups, D] and one context or one for each draw."""
        designs = frames.relative_designs(self.frame, contexts)
        values = (weights.reshape(len(weights), -1, designs.shape[1]) @ designs[..., None])[..., 0]
        return values @ self._arm_designs().T if self.shared else values

    def state(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name).copy() for name in _STATE}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name in _STATE:
            setattr(self, name, state[name].copy())
        self.standardiser = self._standardiser()

    def _arm_designs(self) -> Floats:
        return _with_ones(self.arm_features - self.arm_features[0])

    def _crossed(self, arms: Ints, designs: Floats) -> Floats:
        return (self._arm_designs()[arms, :, None] * designs[:, None]).reshape(len(arms), -1)

    def _standardiser(self) -> Floats:
        """The triangular matrix that turns our coefficients into the program's."""
        origin, low, high = self.frame[:, :-1]
        if self.model.feature_range is not None:
            low, high = np.array(self.model.feature_range, np.float64)
        elif self.frame[LOW, -1] == np.inf:
            low = high = origin
        matrix = frames.standardiser(origin, low, high)
        if not self.shared:
            return matrix
        table = self.arm_features
        of_arms = frames.standardiser(table[0], table.min(axis=0), table.max(axis=0))
        return np.kron(of_arms, matrix).astype(np.float64, copy=False)

    def _follow_frame(self) -> None:
        """After a row beyond the features' range. Most often a few scales grow, and no more."""
        old, new = self.standardiser, self._standardiser()
        before, after = old.diagonal(), new.diagonal()
        grown = np.flatnonzero(after > before)
        # Refactoring costs about as much as stretching a third of the features.
        if self.shared or np.count_nonzero(new != old) > len(grown) or 3 * len(grown) > len(new):
            self._refactor()
            return
        for i in grown.tolist():
            stretch_priors(self.factors, self.fits, self.spreads, i, before[i], after[i])
        self.standardiser = new

    def _refactor(self, groups: Ints | None = None) -> None:
        self.standardiser = matrix = self._standardiser()
        inverse_sds = np.repeat(1.0 / self.spreads[:, None], len(matrix), axis=1)
        inverse_sds[:, 0] = 1.0 / (INTERCEPT_SD * np.hypot(1.0, self.spreads))
        priors = (matrix.T * inverse_sds[:, None] ** 2) @ matrix
        log_dets = np.log(inverse_sds * matrix.diagonal()).sum(axis=1)
        groups = np.arange(len(self.grams)) if groups is None else groups
        refactor(self.grams, self.factors, self.fits, groups, priors, log_dets)


def _with_ones(table: Floats) -> Floats:
    return np.column_stack([np.ones(len(table)), table])
