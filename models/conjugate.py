"""One-arm models that have a closed form, so that a bandit never has to run their programs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pooled import (
    NOISE_SHAPE,
    check_settings,
    moments,
    nan_if_open,
    noise_share,
    normal_prior,
    poisson_rate,
)
from bayesbandit.models.reward_model import RewardModel


@dataclass(frozen=True)
class BetaBernoulli(RewardModel):
    """Rewards are 0 or 1, or successes out of the column `trials`. The value is the rate."""

    alpha: float = 1.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        check_settings(self, positive=("alpha", "beta"))

    def __call__(self, reward: Any, trials: Any = 1.0) -> None:
        import pyro
        import pyro.distributions as dist

        rate = pyro.sample("rate", dist.Beta(float(self.alpha), float(self.beta)))
        pyro.deterministic("value", rate)
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Binomial(trials, rate), obs=reward)


@dataclass(frozen=True)
class GammaPoisson(RewardModel):
    """Rewards are counts. Left open, `rate` centres the gamma prior on the mean of all arms."""

    shape: float = 1.0
    rate: float | None = None

    def __post_init__(self) -> None:
        check_settings(self, positive=("shape", "rate"))

    def scaled_to(self, rewards: Floats) -> Self:
        if self.rate is not None:
            return self
        count, mean, _ = moments(rewards)
        return replace(self, rate=poisson_rate(self.shape, nan_if_open(None), count, count * mean))

    def __call__(self, reward: Any) -> None:
        import pyro
        import pyro.distributions as dist

        prior_rate = poisson_rate(self.shape, nan_if_open(self.rate), 0.0, 0.0)
        rate = pyro.sample("rate", dist.Gamma(float(self.shape), prior_rate))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Poisson(rate), obs=reward)


@dataclass(frozen=True)
class Normal(RewardModel):
    """Normal rewards around a mean whose prior has this `mean` and `sd`.

    Without `noise_sd` each arm learns its noise, under a normal-inverse-gamma prior that expects
    a variance of `noise_guess` squared. What is left open follows the rewards of all arms: their
    mean, twice their sd, and their sd within the arms.
    """

    mean: float | None = None
    sd: float | None = None
    noise_sd: float | None = None
    noise_guess: float | None = None

    def __post_init__(self) -> None:
        check_settings(self, positive=("sd", "noise_sd", "noise_guess"), finite=("mean",))
        if self.noise_sd is not None and self.noise_guess is not None:
            raise ValueError(
                "Normal: give noise_sd if the noise is known, or noise_guess, not both"
            )

    @property
    def settings(self) -> tuple[float, float, float]:
        """The mean, the sd and the known or guessed noise; NaN where open."""
        noise = self.noise_sd or self.noise_guess
        return nan_if_open(self.mean), nan_if_open(self.sd), nan_if_open(noise)

    def scaled_to(
        self, rewards: Floats, arms: Ints | None = None, weights: Floats | None = None
    ) -> Self:
        """Without `arms`, the rewards are taken to be one arm's."""
        if None not in (self.mean, self.sd, self.noise_sd or self.noise_guess):
            return self
        count, average, squares = moments(rewards, weights)
        share = 1.0
        if arms is not None and count:
            rewards = np.asarray(rewards, np.float64)
            weights = np.ones(len(rewards)) if weights is None else weights
            members = (np.asarray(arms) == arm for arm in np.unique(arms))
            by_arm = np.array([moments(rewards[own], weights[own]) for own in members])
            share = noise_share(by_arm, average, squares)
        mean, sd, noise = normal_prior(*self.settings, count, average, squares, share)
        return replace(self, mean=mean, sd=sd, noise_guess=None if self.noise_sd else noise)

    def __call__(self, reward: Any) -> None:
        import pyro
        import pyro.distributions as dist

        mean, sd, guess = normal_prior(*self.settings, 0.0, 0.0, 0.0)
        noise = guess if self.noise_sd else sample_noise(guess)
        loc = pyro.sample("loc", dist.Normal(mean, sd * noise / guess))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(loc, noise), obs=reward)


def sample_noise(guess: Any) -> Any:
    """A noise sd whose square, the site "noise_variance", has the prior mean `guess` squared."""
    import pyro
    import pyro.distributions as dist

    prior = dist.InverseGamma(NOISE_SHAPE, (NOISE_SHAPE - 1.0) * guess**2)
    return pyro.sample("noise_variance", prior).sqrt()
