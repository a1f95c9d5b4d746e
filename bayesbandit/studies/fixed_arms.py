"""Arms with given means, in the three families whose Lai-Robbins (1985) bound is known."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.inference.values import numbers
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.conjugate import BetaBernoulli, GammaPoisson, Normal
from bayesbandit.studies.environment import Environment, Model, World

Sampler = Callable[[Floats, Floats, np.random.Generator], Floats]
"""Means and noise sds to rewards."""


def bernoulli(means: Floats, _: Floats, rng: np.random.Generator) -> Floats:
    return (rng.random(len(means)) < means).astype(np.float64)


def poisson(means: Floats, _: Floats, rng: np.random.Generator) -> Floats:
    return rng.poisson(means).astype(np.float64)


def normal(means: Floats, sds: Floats, rng: np.random.Generator) -> Floats:
    return means + sds * rng.standard_normal(len(means))


@dataclass
class SteadyWorld(World):
    """Arms that keep their means and noise sds, both [runs, arms]."""

    means: Floats
    sds: Floats
    sampler: Sampler
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._first_arms = np.arange(0, self.means.size, self.means.shape[1])

    def pull(self, arms: Ints) -> dict[str, Floats]:
        played = self._first_arms + arms
        return {"reward": self.sampler(self.means.take(played), self.sds.take(played), self.rng)}


class _FixedArms(Environment):
    _sampler: Any

    def __init__(self, means: Any, lowest: float = -np.inf, highest: float = np.inf) -> None:
        self.means = numbers(means, "the mean")
        self.n_arms, self.sds = len(self.means), np.ones(len(self.means))
        if not self.n_arms:
            raise ValueError("there must be at least one arm")
        if (outside := (self.means < lowest) | (self.means > highest)).any():
            raise ValueError(
                f"{type(self).__name__}: arm {outside.argmax()} has the mean "
                f"{self.means[outside][0]:g}, which is not from {lowest:g} to {highest:g}"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.means.tolist()})"

    def start(self, model: Model, runs: int, rng: np.random.Generator) -> World:
        means, sds = np.tile(self.means, (runs, 1)), np.tile(self.sds, (runs, 1))
        return SteadyWorld(means, sds, self._sampler, rng)

    def lai_robbins(self) -> float:
        gaps = self.means.max() - self.means
        return float((gaps[gaps > 0] / self._divergences(self.means.max())[gaps > 0]).sum())

    @abstractmethod
    def _divergences(self, best: float) -> Floats:
        """Kullback-Leibler, of each arm from what it would be with the best mean."""


class BernoulliArms(_FixedArms):
    """Each arm pays 1 with the chance of its mean, and otherwise 0."""

    _sampler = staticmethod(bernoulli)

    def __init__(self, means: Any) -> None:
        super().__init__(means, 0.0, 1.0)

    def default_model(self) -> Model:
        return BetaBernoulli()

    def _divergences(self, best: float) -> Floats:
        from scipy.special import rel_entr

        return rel_entr(self.means, best) + rel_entr(1 - self.means, 1 - best)


class PoissonArms(_FixedArms):
    """Each arm pays a Poisson count."""

    _sampler = staticmethod(poisson)

    def __init__(self, means: Any) -> None:
        super().__init__(means, 0.0)

    def default_model(self) -> Model:
        return GammaPoisson()

    def _divergences(self, best: float) -> Floats:
        from scipy.special import kl_div

        return kl_div(self.means, best)


class NormalArms(_FixedArms):
    """Each arm pays its mean plus normal noise. `sd` is one for all, or one for each."""

    _sampler = staticmethod(normal)

    def __init__(self, means: Any, sd: Any = 1.0) -> None:
        super().__init__(means)
        self.sds = numbers(sd, "sd", self.n_arms)
        if self.sds.min() <= 0:
            raise ValueError(f"NormalArms: sd must be positive, not {self.sds.min():g}")

    def default_model(self) -> Model:
        return Normal(noise_sd=float(self.sds[0])) if np.ptp(self.sds) == 0 else Normal()

    def _divergences(self, best: float) -> Floats:
        return ((best - self.means) / self.sds) ** 2 / 2
