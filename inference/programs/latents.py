"""Latent sites as stretches of one unconstrained vector, the particle's position.

A continuous site is mapped onto its support, which may depend on earlier sites. A finite one is
the bin, out of equally likely bins, that a standard normal coordinate falls in: so samplers need
to know only continuous spaces.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.distributions import biject_to, constraints

from bayesbandit.inference.programs.sites import Site, support, unwrap


@dataclass(frozen=True)
class Latent:
    shape: torch.Size
    """Of its coordinates."""
    count: int = 0
    """How many values a finite site's elements can take; 0 for a continuous site."""
    lowest: int = 0
    one_hot: bool = False
    dtype: torch.dtype = torch.float64
    positive: bool = False

    @classmethod
    def of(cls, site: Site) -> Self:
        distribution, inner = site.distribution, unwrap(site.distribution)[-1]
        allowed, shape = support(inner), distribution.batch_shape + distribution.event_shape
        if site.masked:
            raise ValueError(f"the latent site {site.name!r} is masked, so it has no proper prior")
        if allowed is constraints.one_hot:
            return cls(shape[:-1], shape[-1], one_hot=True)
        if allowed is constraints.boolean:
            return cls(shape, 2)
        if isinstance(allowed, constraints.integer_interval):
            lowest = int(torch.as_tensor(allowed.lower_bound).min())
            count = int(torch.as_tensor(allowed.upper_bound).max()) - lowest + 1
            is_index = isinstance(inner, torch.distributions.Categorical)
            return cls(shape, count, lowest, dtype=torch.int64 if is_index else torch.float64)
        if allowed is None or allowed.is_discrete:
            raise ValueError(
                f"the latent site {site.name!r} must be continuous or take finitely many values, "
                f"and {type(inner).__name__} does neither"
            )
        shape = torch.Size(_onto_support(distribution).inverse_shape(shape))
        return cls(shape, positive=allowed in (constraints.positive, constraints.nonnegative))

    def value_at(self, bins: torch.Tensor) -> torch.Tensor:
        if self.one_hot:
            return (bins[..., None] == torch.arange(self.count)).double()
        return (bins + self.lowest).to(self.dtype)

    def decode(self, site: Site, coordinates: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The site's value, and what the change of variables adds to the log density."""
        if not self.count:
            transform = _onto_support(site.distribution)
            value = transform(coordinates)
            return value, transform.log_abs_det_jacobian(coordinates, value)
        bins = (torch.special.ndtr(coordinates) * self.count).floor().clamp(max=self.count - 1)
        log_normal = -0.5 * (coordinates**2 + math.log(2 * math.pi))
        return self.value_at(bins), log_normal + math.log(self.count)

    def encode(self, site: Site, value: torch.Tensor) -> torch.Tensor:
        """Coordinates of `value`: for a finite site, drawn from its bin."""
        if not self.count:
            return _onto_support(site.distribution).inv(value.double())
        bins = value.argmax(-1) if self.one_hot else value - self.lowest
        return torch.special.ndtri((bins + torch.rand(self.shape)) / self.count)


def _onto_support(distribution: Any) -> Any:
    if isinstance(unwrap(distribution)[-1], torch.distributions.VonMises):
        # It claims the whole line, on which its density repeats without end.
        turn = constraints.interval(-math.pi, math.pi)
        return biject_to(constraints.independent(turn, distribution.event_dim))
    return biject_to(distribution.support)
