"""Likelihoods for rewards that are mostly zero, or only partly seen."""

import math
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch.distributions import constraints
from torch.distributions.utils import broadcast_all


class Hurdle(dist.TorchDistribution):
    """With chance `probs` a draw of `positive`, a continuous distribution; otherwise 0."""

    arg_constraints: ClassVar[dict[str, Any]] = {"probs": constraints.unit_interval}
    support = constraints.nonnegative

    def __init__(self, probs: Any, positive: Any, validate_args: bool | None = None) -> None:
        (probs,) = broadcast_all(probs)
        shape = _joint_shape(probs, positive)
        self.probs, self.positive = probs.expand(shape), positive.expand(shape)
        super().__init__(shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Hurdle":
        return Hurdle(self.probs.expand(batch_shape), self.positive, self._validate_args)

    @property
    def mean(self) -> torch.Tensor:
        return self.probs * self.positive.mean

    @property
    def variance(self) -> torch.Tensor:
        return self.probs * (self.positive.variance + (1 - self.probs) * self.positive.mean**2)

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        amount = self.positive.sample(sample_shape)
        return torch.where(torch.rand(amount.shape) < self.probs, amount, 0.0)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        if self._validate_args:
            self._validate_sample(value)
        paid = value > 0
        amount = self.positive.log_prob(torch.where(paid, value, 1.0))
        return torch.where(paid, self.probs.log() + amount, torch.log1p(-self.probs))


class Censored(dist.TorchDistribution):
    """A draw of `base`; where `censored` is true, it is only known to be larger than the value.

    `sample` and `mean` are those of the whole, uncensored draw.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, base: Any, censored: Any, validate_args: bool | None = None) -> None:
        censored = torch.as_tensor(censored) != 0
        shape = _joint_shape(censored, base)
        self.base, self.censored = base.expand(shape), censored.expand(shape)
        super().__init__(shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Censored":
        return Censored(self.base, self.censored.expand(batch_shape), self._validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        # A wait that has only just begun is censored at 0, where the density may not exist.
        return constraints.nonnegative if self._is_positive else self.base.support

    @property
    def _is_positive(self) -> bool:
        return self.base.support is constraints.positive

    @property
    def mean(self) -> torch.Tensor:
        return self.base.mean

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        return self.base.sample(sample_shape)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        if not self._is_positive:
            return self._log_prob_inside(value)
        inside = self._log_prob_inside(torch.where(value == 0, 1.0, value))
        return torch.where(value == 0, torch.where(self.censored, 0.0, -math.inf), inside)

    def _log_prob_inside(self, value: torch.Tensor) -> torch.Tensor:
        return torch.where(
            self.censored, _log_survival(self.base, value), self.base.log_prob(value)
        )


def _log_survival(base: Any, value: torch.Tensor) -> torch.Tensor:
    """In closed form where there is one: 1 - cdf rounds to zero far in the tail."""
    kinds = torch.distributions
    if isinstance(base, kinds.Exponential):
        return -base.rate * value
    if isinstance(base, kinds.Weibull):
        return -((value / base.scale) ** base.concentration)
    if isinstance(base, kinds.LogNormal):
        return _log_survival(base.base_dist, value.log())
    if isinstance(base, kinds.Normal):
        return torch.special.log_ndtr((base.loc - value) / base.scale)
    return torch.log1p(-base.cdf(value))


def _joint_shape(tensor: torch.Tensor, distribution: Any) -> torch.Size:
    return torch.broadcast_tensors(tensor, torch.empty(distribution.batch_shape))[0].shape


def around(unit: float | None, spread: float) -> Any:
    """A prior for the log of a size near `unit`, which is 1 until there are rewards."""
    return dist.Normal(math.log(unit or 1.0), spread)
