"""Draw from a program for many particles at once: its prior, or outcomes given the latents."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pyro.distributions import LKJ
from torch.distributions import Beta, CorrCholeskyTransform, Dirichlet, LKJCholesky
from torch.overrides import TorchFunctionMode

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import sites
from bayesbandit.inference.programs.batched import over_particles
from bayesbandit.inference.programs.contract import Contract, probe_lines
from bayesbandit.inference.programs.density import coordinates
from bayesbandit.inference.programs.sites import Site
from bayesbandit.models.arrays import Floats

Draws = dict[str, torch.Tensor]


def draw_prior(contract: Contract, count: int, rng: np.random.Generator) -> Floats:
    """[dim, count] positions, from the latent sites alone. Some may have overflowed."""
    return extend_prior(contract, None, np.zeros((1, count)), rng)[0]


def extend_prior(
    contract: Contract, smaller: Contract | None, position: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Positions of `contract` that begin, site by site, with those of a `smaller` one; and the
    log density at which the rest of each was drawn."""
    line = torch.tensor(probe_lines(contract.arguments)[0])

    def draw(known_position: torch.Tensor) -> Draws:
        known = coordinates(smaller, known_position) if smaller else {}
        stretches, log_added = {}, [torch.zeros(())]

        def supply(site: Site) -> torch.Tensor | None:
            if site.name not in contract.latents:
                return None if site.observed else _sample(site)
            latent = contract.latents[site.name]
            stretch = latent.encode(site, _sample(site))
            if site.name in known:
                is_new = _overlay(torch.zeros(known[site.name].shape), torch.ones(latent.shape)) > 0
                stretch = _overlay(known[site.name], stretch)
                if is_new.any():
                    value, log_jacobian = latent.decode(site, stretch)
                    each = sites.unwrap(site.distribution)[-1].log_prob(value) + log_jacobian
                    log_added.append(torch.where(is_new, each, 0.0).sum())
            stretches[site.name] = stretch.flatten()
            return latent.decode(site, stretch)[0]

        sites.run(contract.model, contract.arguments.keywords(line), supply)
        whole = torch.cat([stretches[name] for name in contract.latents])
        return {"position": whole, "log_added": torch.stack(log_added).sum()}

    draws = for_each(draw, position, rng)
    return np.ascontiguousarray(draws["position"].T), draws["log_added"]


def draw_outcomes(
    contract: Contract, position: Floats, lines: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    """A draw of each observed site of the likelihood, [particles, ...], for rows like `lines`:
    [rows, width], or [particles, rows, width] if each particle has its own."""
    dim, shared = len(position), torch.tensor(lines) if lines.ndim == 2 else None
    if shared is None:
        position = np.vstack([position, lines.reshape(len(lines), -1).T])

    def draw(given: torch.Tensor) -> Draws:
        particle = given[:dim]
        table = given[dim:].reshape(lines.shape[1:]) if shared is None else shared
        stretches, outcomes = coordinates(contract, particle), {}

        def supply(site: Site) -> torch.Tensor | None:
            if site.name in stretches:
                return contract.latents[site.name].decode(site, stretches[site.name])[0]
            if not site.observed:
                return _sample(site)
            if site.name not in contract.prior_factors and site.value.numel():
                outcomes[site.name] = _sample(site).double()
            return None

        sites.run(contract.model, contract.arguments.keywords(table), supply)
        return outcomes

    return for_each(draw, position, rng)


def for_each(
    draw: Callable[[torch.Tensor], Draws], position: Floats, rng: np.random.Generator | None = None
) -> dict[str, Floats]:
    """`draw` of each particle: under vmap if it can be, and otherwise one by one."""
    particles = torch.tensor(position.T)
    with isolated(int(rng.integers(2**63)) if rng else 0):
        try:
            with _OutOfPlace():
                draws = over_particles(draw, particles, one_by_one=False)
        except Exception:  # a fault of the program's own comes up again
            draws = over_particles(draw, particles, one_by_one=True)
    return {name: values.detach().numpy() for name, values in draws.items()}


def _overlay(known: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
    for axis in range(known.ndim):
        if (extra := fresh.shape[axis] - known.shape[axis]) > 0:
            return torch.cat([known, fresh.narrow(axis, known.shape[axis], extra)], axis)
    return known


def _sample(site: Site) -> torch.Tensor:
    distribution = site.distribution
    shape, inner = (
        distribution.batch_shape + distribution.event_shape,
        sites.unwrap(distribution)[-1],
    )
    # Torch's own Dirichlet sampler does not run under vmap.
    if isinstance(inner, Beta):
        return torch._sample_dirichlet(inner._dirichlet.concentration.expand(*shape, 2))[..., 0]
    if isinstance(inner, Dirichlet):
        return torch._sample_dirichlet(inner.concentration.expand(shape))
    if isinstance(inner, LKJCholesky):
        return _correlation_root(inner.concentration, shape)
    if isinstance(inner, LKJ):
        root = _correlation_root(inner.base_dist.concentration, shape)
        return root @ root.mT
    try:
        return distribution.sample()
    except NotImplementedError:
        raise ValueError(
            f"the site {site.name!r} cannot be sampled: {type(inner).__name__} has no sampler"
        ) from None


def _correlation_root(concentration: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """By partial correlations (Lewandowski, Kurowicka and Joe 2009). Past two dimensions, torch's
    own draws are wider than its density."""
    columns = torch.tril_indices(shape[-1], shape[-1], -1)[1]
    shapes = (concentration[..., None] + (shape[-1] - 2 - columns) / 2).expand(*shape[:-2], -1)
    first, second = (torch._standard_gamma(shapes).log() for _ in range(2))
    return CorrCholeskyTransform()((first - second) / 2)


def _are_single_trials(counts: torch.Tensor) -> bool:
    with contextlib.suppress(RuntimeError):  # vmap hides counts that come from a latent
        return bool((counts <= 1).all())
    return False


class _OutOfPlace(TorchFunctionMode):
    """Torch's samplers fill a tensor in place, and vmap could then give no particle its own."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.normal and all(isinstance(a, torch.Tensor) for a in args):
            return args[0] + args[1] * torch.randn(args[0].shape)
        if func is torch.Tensor.normal_ and len(args) == 1:
            return torch.randn(args[0].shape)
        if func is torch.Tensor.uniform_:
            low, high = args[1:] or (0.0, 1.0)
            return low + (high - low) * torch.rand(args[0].shape)
        if func is torch.Tensor.exponential_ and len(args) == 1:
            return -torch.log1p(-torch.rand(args[0].shape))
        if func is torch.binomial and _are_single_trials(args[0]):  # five times as quick
            return args[0] * (torch.rand(args[0].shape) < args[1])
        if func is torch.Tensor.clamp_:  # vmap would loop over the particles
            return args[0].copy_(args[0].clamp(*args[1:], **(kwargs or {})))
        if func is torch.Tensor.cauchy_ and len(args) == 1:
            return torch.tan(math.pi * (torch.rand(args[0].shape) - 0.5))
        return func(*args, **(kwargs or {}))
