"""Run a program with chosen latent values, and score its sites."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.subsample_messenger import SubsampleMessenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import Distribution, Independent, constraints

from bayesbandit.models.arrays import Bools

_MAX_SHAPE = 1e10
"""Past this, differences of lgamma are rounding noise, in which a sampler finds false modes."""

Supply = Callable[["Site"], torch.Tensor | None]
"""Gives a site its value; None keeps the one that it was observed at."""


@dataclass
class Site:
    name: str
    distribution: Any
    value: Any
    observed: bool
    deterministic: bool
    mask: Any
    scale: Any
    plates: tuple[Any, ...]

    @property
    def masked(self) -> bool:
        layers = unwrap(self.distribution)
        return self.mask is not None or any(isinstance(d, dist.MaskedDistribution) for d in layers)

    def counts(self, rows: int) -> Bools:
        """For a site with a number a row, where its masks let it count."""
        masks = [self.mask, *(getattr(d, "_mask", None) for d in unwrap(self.distribution))]
        counts = np.ones(rows, np.bool_)
        for mask in masks:
            counts &= True if mask is None else np.asarray(mask, np.bool_).ravel()
        return counts

    def log_prob(self) -> torch.Tensor:
        """-inf outside the support, and NaN under parameters that make no distribution."""
        checked = _checked_log_prob(self.distribution, self.value)
        return _masked(checked * self.scale, self.mask)


def run(model: Callable[..., Any], keywords: dict[str, Any], supply: Supply) -> dict[str, Site]:
    """The sample and deterministic sites of one run, in order."""
    usual = vars(SubsampleMessenger)["_subsample"]
    SubsampleMessenger._subsample = staticmethod(functools.partial(_or_empty, usual))  # type: ignore[method-assign]
    try:
        with _Collector(supply) as collector:
            model(**keywords)
    finally:
        SubsampleMessenger._subsample = usual  # type: ignore[method-assign]
    return collector.sites


def _or_empty(usual: Any, name: str, size: int | None, *options: Any) -> Any:
    """A plate's size, subsample size and indices. Pyro refuses an empty plate, which one over some
    of the rows, such as purchases, may be: so that becomes one of no stated size."""
    return (-1, -1, torch.arange(0)) if size == 0 else usual(name, size, *options)


class _Collector(Messenger):
    def __init__(self, supply: Supply) -> None:
        super().__init__()
        self.supply = supply
        self.sites: dict[str, Site] = {}

    def _pyro_sample(self, msg: Any) -> None:
        name, distribution, value = msg["name"], msg["fn"], msg["value"]
        if site_is_subsample(msg):
            if distribution.subsample_size not in (None, distribution.size):
                raise ValueError(f"the plate {name!r} subsamples, which gives a wrong posterior")
            return
        if name in self.sites:
            raise ValueError(f"the model has two sites named {name!r}")
        if value is None and isinstance(unwrap(distribution)[-1], dist.Delta):
            value = distribution.mean
            msg["infer"]["_deterministic"] = True
        site = self.sites[name] = Site(
            name,
            distribution,
            value if value is None else torch.as_tensor(value),
            observed=value is not None,
            deterministic=bool(msg["infer"].get("_deterministic")),
            mask=None if msg["mask"] is True else msg["mask"],
            scale=msg["scale"],
            plates=msg["cond_indep_stack"],
        )
        if not site.deterministic and (supplied := self.supply(site)) is not None:
            site.value = supplied
        msg["value"], msg["done"] = site.value, True

    def _pyro_param(self, msg: Any) -> None:
        """A parameter is a constant, and stays out of Pyro's global store."""
        name, initial = msg["args"][0], msg["args"][1:] and msg["args"][1]
        store = pyro.get_param_store()
        value = store[name] if name in store else initial() if callable(initial) else initial
        msg["value"], msg["done"] = value.detach(), True


def unwrap(distribution: Any) -> list[Any]:
    """The distribution, and those inside it that it only reshapes or masks."""
    wrappers = (Independent, dist.MaskedDistribution, dist.torch_distribution.ExpandedDistribution)
    inner = unwrap(distribution.base_dist) if isinstance(distribution, wrappers) else []
    return [distribution, *inner]


def layers(distribution: Any) -> list[Any]:
    """The distribution, and all that it is made of."""
    parts = [x for x in vars(distribution).values() if isinstance(x, Distribution)]
    return [distribution, *(layer for part in parts for layer in layers(part))]


def support(distribution: Any) -> Any:
    """None where the distribution does not say."""
    try:
        found = distribution.support
    except NotImplementedError:
        return None
    return None if found is None or constraints.is_dependent(found) else found


def parameters(distribution: Any) -> Iterator[tuple[str, torch.Tensor, Any]]:
    """The name, value and constraint of each parameter that the distribution holds."""
    try:
        declared = distribution.arg_constraints
    except NotImplementedError:
        return
    for name, constraint in declared.items():
        value = vars(distribution).get(name)
        if isinstance(value, torch.Tensor) and not constraints.is_dependent(constraint):
            yield name, value, constraint


def _checked_log_prob(distribution: Any, value: torch.Tensor) -> torch.Tensor:
    if isinstance(distribution, dist.MaskedDistribution):
        return _masked(_checked_log_prob(distribution.base_dist, value), distribution._mask)
    if isinstance(distribution, Independent):
        inner = _checked_log_prob(distribution.base_dist, value)
        summed = tuple(range(-distribution.reinterpreted_batch_ndims, 0))
        return inner.sum(summed) if summed else inner
    given = list(parameters(unwrap(distribution)[-1]))  # before log_prob derives further ones
    log_prob = _log_prob_within_support(distribution, value)
    for _, parameter, constraint in given:
        if constraint is not constraints.real and constraint.event_dim == 0:
            flaw = torch.where(constraint.check(parameter), 0.0, math.nan)
            log_prob = log_prob + (flaw.sum() if distribution.event_shape else flaw)
    for shape in _shape_parameters(distribution):
        log_prob = log_prob + torch.where((shape > _MAX_SHAPE).any(), -math.inf, 0.0)
    return log_prob


def _shape_parameters(distribution: Any) -> Iterator[torch.Tensor]:
    """Those that go through lgamma, here or in the distribution that this one is built on."""
    for layer in layers(distribution):
        for name, value, _ in parameters(layer):
            counts_failures = isinstance(layer, torch.distributions.NegativeBinomial)
            if name in ("concentration", "df") or (name == "total_count" and counts_failures):
                yield value


def _log_prob_within_support(distribution: Any, value: torch.Tensor) -> torch.Tensor:
    if distribution._validate_args:  # as one that was made outside the program may
        distribution = copy.copy(distribution)
        distribution._validate_args = False
    allowed = support(distribution)
    if allowed is None or allowed is constraints.real or isinstance(distribution, dist.Unit):
        return distribution.log_prob(value)
    inside = allowed.check(value)
    if isinstance(unwrap(distribution)[-1], dist.Categorical):
        value = torch.where(inside, value, 0)  # it would raise on an index out of range
    return torch.where(inside, distribution.log_prob(value), -math.inf)


def _masked(log_prob: torch.Tensor, mask: Any) -> torch.Tensor:
    return log_prob if mask is None else torch.where(torch.as_tensor(mask), log_prob, 0.0)
