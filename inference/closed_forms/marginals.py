"""The distribution of each arm's value under a closed form: betas, gammas or mixtures of t."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bayesbandit.inference.closed_forms import best_arm
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Bools, Floats

NEGLIGIBLE = 1e-12
"""Of the chance of a mixture's component."""

_MOST_SHAPE = 1e9
"""Rounding spoils the density of a beta or a gamma with larger parameters."""
_NORMAL_DF = 1e7
"""Student's t with these degrees of freedom stands for any with more."""
_TAIL_SDS, _TAIL_LOG = 6.5, 21.0
"""Where a normal and an exponential tail have less than 1e-9 left."""


class Contest(NamedTuple):
    chances: Floats
    """Of being the best, [arms]."""
    best_value: float
    """The mean of the highest value."""


class Marginals(ABC):
    _FAMILY: ClassVar[int]

    @abstractmethod
    def sds(self) -> Floats: ...

    @abstractmethod
    def quantiles(self, level: float) -> Floats: ...

    @abstractmethod
    def _terms(self) -> tuple[Floats, int, float]:
        """The table for `best_arm.integrate`, the number of arms, and the origin of its values."""

    def contest(self, available: Bools | None) -> Contest | None:
        """Among the `available` arms, taken to be independent. None where only draws can tell."""
        terms, n_arms, origin = self._terms()
        if available is not None:
            terms = terms.compress(available[terms[best_arm.ARM].astype(np.intp)], axis=1)
        wins = np.zeros(n_arms)
        if not terms.size or math.isnan(mean := best_arm.integrate(self._FAMILY, terms, wins)):
            return None
        return Contest(wins / wins.sum(), origin + mean)


@dataclass(slots=True)
class Betas(Marginals):
    alpha: Floats
    beta: Floats
    _FAMILY = best_arm.LOGIT_OF_BETA

    def sds(self) -> Floats:
        total = self.alpha + self.beta
        return np.sqrt(self.alpha / total * self.beta / total / (total + 1))

    def quantiles(self, level: float) -> Floats:
        from scipy.special import betaincinv

        return betaincinv(self.alpha, self.beta, level)

    def _terms(self) -> tuple[Floats, int, float]:
        return _beta_terms(self.alpha, self.beta), len(self.alpha), 0.0


@dataclass(slots=True)
class Gammas(Marginals):
    shape: Floats
    rate: Floats
    _FAMILY = best_arm.LOG_OF_GAMMA

    def sds(self) -> Floats:
        return np.sqrt(self.shape) / self.rate

    def quantiles(self, level: float) -> Floats:
        from scipy.special import gammaincinv

        return gammaincinv(self.shape, level) / self.rate

    def _terms(self) -> tuple[Floats, int, float]:
        return _gamma_terms(self.shape, self.rate), len(self.shape), 0.0


@dataclass(slots=True)
class Students(Marginals):
    """With each `chance`, the value is loc + scale * t. All are [arms, components]."""

    chance: Floats
    loc: Floats
    scale: Floats
    df: Floats
    """The same for all of an arm's components. Infinite, for all arms, if they are normal."""
    _FAMILY = best_arm.STUDENT

    def sds(self) -> Floats:
        distances = self.loc - self.loc[:, :1]
        distances -= (self.chance * distances).sum(axis=1, keepdims=True)
        variances = self.scale**2 / (1 - 2 / self.df) + distances**2
        return np.sqrt((self.chance * variances).sum(axis=1))

    def quantiles(self, level: float) -> Floats:
        """By bisection between the components' own quantiles."""
        from scipy.special import ndtri, stdtr, stdtrit

        chance, loc, scale, df = self.chance, self.loc, self.scale, self.df
        own = loc + scale * (ndtri(level) if df[0, 0] == math.inf else stdtrit(df[:, :1], level))
        if own.shape[1] == 1:
            return own[:, 0]
        likely = chance > NEGLIGIBLE
        low = own.min(axis=1, where=likely, initial=np.inf)
        high = own.max(axis=1, where=likely, initial=-np.inf)
        tolerance, cdfs = 1e-3 * (chance * scale).sum(axis=1), np.zeros(own.shape)
        while (high - low > np.maximum(tolerance, 4 * np.spacing(np.abs(high)))).any():
            middle = (low + high) / 2
            cdfs[likely] = stdtr(df[likely], ((middle[:, None] - loc) / scale)[likely])
            below = (chance * cdfs).sum(axis=1) < level
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2

    def _terms(self) -> tuple[Floats, int, float]:
        terms, origin = _student_terms(self.chance, self.loc, self.scale, self.df)
        return terms, len(self.loc), origin


@kernel
def _beta_terms(alpha: Floats, beta: Floats) -> Floats:
    terms = np.empty((7, len(alpha)))
    for arm in range(len(alpha)):
        a, b = alpha[arm], beta[arm]
        if a + b > _MOST_SHAPE:
            return np.empty((7, 0))
        constant = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
        peak, width = math.log((a + 1) / (b + 1)), math.sqrt(1 / (a + 1) + 1 / (b + 1))
        top = peak + _TAIL_SDS * width + _TAIL_LOG / b
        _put(terms, arm, (float(arm), constant, a, a + b, peak, width, top))
    return terms


@kernel
def _gamma_terms(shape: Floats, rate: Floats) -> Floats:
    terms = np.empty((7, len(shape)))
    for arm in range(len(shape)):
        a, b = shape[arm], rate[arm]
        if a > _MOST_SHAPE:
            return np.empty((7, 0))
        constant = a * math.log(b) - math.lgamma(a)
        peak, width = math.log((a + 1) / b), 1 / math.sqrt(a + 1)
        top = math.log((a + _TAIL_SDS * math.sqrt(a) + _TAIL_LOG) / b)
        _put(terms, arm, (float(arm), constant, a, b, peak, width, top))
    return terms


@kernel
def _student_terms(chance: Floats, loc: Floats, scale: Floats, df: Floats) -> tuple[Floats, float]:
    """The origin is the highest peak, which keeps narrow densities near it exact."""
    count, origin = 0, -np.inf
    for at in np.ndindex(loc.shape):
        if chance[at] > NEGLIGIBLE:
            count, origin = count + 1, max(origin, float(loc[at]))
    terms, term = np.empty((7, count)), 0
    for arm in range(len(loc)):
        nu = min(df[arm, 0], _NORMAL_DF)
        gammas = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2)
        reach = math.sqrt(nu * math.expm1(2 * _TAIL_LOG / nu))
        for index in range(loc.shape[1]):
            if chance[arm, index] > NEGLIGIBLE:
                peak, width = loc[arm, index] - origin, scale[arm, index]
                a, b = (nu + 1) / 2, 1 / (width * math.sqrt(nu))
                constant = gammas + math.log(chance[arm, index] * b / math.sqrt(math.pi))
                _put(terms, term, (float(arm), constant, a, b, peak, width, peak + reach * width))
                term += 1
    return terms, origin


@kernel
def _put(terms: Floats, term: int, column: tuple[float, ...]) -> None:
    for row, value in enumerate(column):
        terms[row, term] = value
