"""Sample sites over a batch: their draws, their outcomes with the chances, and their density."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch import distributions as base
from torch.distributions import constraints

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.programs.batching import Batch
from bayesbandit.inference.pomdp.simulation import SiteKey
from bayesbandit.models.arrays import Floats, Ints

_MAX_OUTCOMES = 50_000_000
"""The most numbers that the outcomes of one site over one batch may take."""
_TAIL = 1e-13
"""The mass that is cut off a site with endlessly many values."""
_NODES = 401
"""Of the quadrature rule for a continuous site."""


class Intercept(Messenger):
    """Inside this context, each random site of `program` gets its value from `supply`."""

    def __init__(self, program: str, supply: Callable[[SiteKey, Any], Tensor]) -> None:
        super().__init__()
        self._program, self._supply, self._names = program, supply, Counter[str]()

    def _pyro_sample(self, message: Any) -> None:
        name, site = message["name"], message["fn"]
        if isinstance(site, base.Distribution) and not callable(site):
            raise ValueError(
                f"site {name!r} of {self._program} has a torch distribution: take it from "
                "pyro.distributions"
            )
        if site_is_subsample(message) or isinstance(core(site), dist.Delta):
            return
        if message["is_observed"]:
            raise ValueError(
                f"{self._program} observes site {name!r}, but a POMDP's programs only generate: "
                "remove obs= and pyro.factor, and give observations to belief.update"
            )
        key = SiteKey(name, self._names[name], tuple(site.shape()), is_discrete(site))
        self._names[name] += 1
        message["value"] = self._supply(key, site)


class Outcomes(NamedTuple):
    """Every value of a site that has a positive chance, for each row of a batch."""

    rows: Ints
    values: Tensor
    chances: Floats


def core(site: Any) -> Any:
    """The distribution without wrappers that only regroup its axes."""
    while isinstance(site, base.Independent | dist.MaskedDistribution):
        site = site.base_dist
    return site


def _support(site: Any) -> Any:
    support = site.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def is_discrete(site: Any) -> bool:
    return bool(_support(site).is_discrete)


def is_finite(site: Any) -> bool:
    support = _support(site)
    unbounded = hasattr(support, "lower_bound") and not hasattr(support, "upper_bound")
    return is_discrete(site) and not unbounded


def draw(site: Any, batch: Batch) -> Tensor:
    """An independent draw for each row, [count, ...]."""
    site = core(site)
    if type(site).sample is base.TransformedDistribution.sample:
        value = batch.wrap(draw(site.base_dist, batch))
        for transform in site.transforms:
            value = transform(value)
        return batch.unwrap(value)
    lifted = batch.lift(site) if batch.varies(site) else None
    with batch.paused():
        return site.sample((batch.count,)) if lifted is None else lifted.sample()


def log_density(site: Any, value: Tensor) -> Tensor:
    """The log mass or density of one whole value: exactly -inf where it is impossible."""
    parts = _log_densities(core(site), value)
    return parts.sum() if parts.ndim else parts


def _log_densities(site: Any, value: Tensor) -> Tensor:
    # Torch's own log_prob turns a probability of 0 into a small positive one.
    if isinstance(site, base.Bernoulli):
        chance = site.probs.double()
        return torch.where(value == 1, chance, (1 - chance) * (value == 0)).log()
    if isinstance(site, base.Categorical):
        index = value.clamp(0, site.param_shape[-1] - 1).long()
        shape = torch.broadcast_shapes(index.shape, site.batch_shape)
        chances = site.probs.expand(*shape, -1).gather(-1, index.expand(shape)[..., None])
        return (chances[..., 0].double() * (index == value)).log()
    if isinstance(site, base.OneHotCategorical):
        result = (site.probs.double() * value).sum(-1).log()
    elif isinstance(site, base.Binomial):
        count, chance = site.total_count.double(), site.probs.double()
        ways = (count + 1).lgamma() - (value + 1).lgamma() - (count - value + 1).lgamma()
        result = ways + value.xlogy(chance) + (count - value).xlogy(1 - chance)
    else:
        result = site.log_prob(value)
    if site.support is constraints.real:
        return result
    return result.where(site.support.check(value), -torch.inf)


def outcomes(site: Any, batch: Batch, name: str) -> Outcomes:
    """All outcomes of a discrete site, an endless one cut where 1e-13 of its mass is left.

    For a continuous site, the nodes and weights of a quadrature rule.
    """
    site = core(site)
    varies = batch.varies(site)
    lifted = (batch if varies else Batch(1, vectorised=False)).lift(site)
    with batch.paused(), torch.no_grad():
        values, chances = (_listed if is_discrete(site) else _quadrature)(lifted, name)
        rows, picks, weights = _combine(chances.flatten(1).T.numpy(), lifted.batch_shape[0], name)
        # [choices, rows, elements, *event], without copying the choices that rows share
        values = values.expand(len(values), *lifted.shape())
        values = values.reshape(len(values), lifted.batch_shape[0], -1, *site.event_shape)
        where = map(torch.from_numpy, (picks, rows[:, None], np.arange(picks.shape[1])))
        values = values[tuple(where)].reshape(-1, *site.shape())
        if varies or batch.count == 1:
            return Outcomes(rows, values, weights)
        _check_size(batch.count * values.numel(), name)
        rows, picks = np.divmod(np.arange(batch.count * len(weights)), len(weights))
        return Outcomes(rows, values[torch.from_numpy(picks)], weights[picks])


def _listed(site: Any, name: str) -> tuple[Tensor, Tensor]:
    """Values and their chances, with the choices as the first axis."""
    support, axes = _support(site), [1] * len(site.batch_shape)
    if isinstance(site, base.Categorical | base.OneHotCategorical):
        return site.enumerate_support(expand=False), site.probs.double().movedim(-1, 0)
    if site.event_shape:
        raise NotFinite(f"the outcomes of {name}, a {type(site).__name__}, cannot be listed")
    low = int(torch.as_tensor(getattr(support, "lower_bound", 0)).min())
    high = int(torch.as_tensor(getattr(support, "upper_bound", 1)).max())
    while True:
        _check_size((high - low) * site.batch_shape.numel(), name)
        values = torch.arange(low, high + 1.0).reshape(-1, *axes)
        chances = _log_densities(site, values).exp()
        if is_finite(site):
            return values, chances
        # Rounding in the chances may keep their sum from ever coming within _TAIL of 1.
        if not ((chances.sum(0) < 1 - 1e-4) | (chances[-1] > _TAIL / len(values))).any():
            return values, chances * (chances.flip(0).cumsum(0).flip(0) > _TAIL)
        high = 2 * high + 16


def _quadrature(site: Any, name: str) -> tuple[Tensor, Tensor]:
    """The trapezoid rule on the unconstrained scale, in steps that widen towards the tails."""
    if site.event_shape:
        raise NotFinite(f"{name}, a {type(site).__name__}, has too many dimensions to integrate")
    _check_size(_NODES * site.batch_shape.numel(), name)
    to_support = base.biject_to(site.support)
    draws = to_support.inv(site.sample((33,))).double().sort(0).values
    # Their median, and half the range of their middle two thirds: about one sd.
    centre, spread = draws[16], (draws[27] - draws[5]) / 2
    steps = torch.linspace(-4.5, 4.5, _NODES).reshape(-1, *[1] * centre.ndim)
    nodes = centre + spread * steps.sinh()
    values = to_support(nodes)
    log_weights = site.log_prob(values) + to_support.log_abs_det_jacobian(nodes, values)
    weights = log_weights.nan_to_num(-torch.inf, -torch.inf).exp() * steps.cosh()
    weights = weights / weights.sum(0)
    return values, weights * (weights > 1e-18)


def _combine(chances: Floats, count: int, name: str) -> tuple[Ints, Ints, Floats]:
    """Joint outcomes of independent elements, from `chances` [count * elements, choices].

    Returns each outcome's row, its choice for every element, and its chance.
    """
    totals = chances.sum(axis=1)
    if not (chances.min() >= 0 and np.abs(totals - 1).max() < 1e-3):
        raise ValueError(f"{name} has parameters that give no probability distribution")
    element, choice = np.nonzero(chances)
    chance = chances[element, choice] / totals[element]
    if (elements := len(chances) // count) == 1:
        return element, choice[:, None], chance
    sizes = np.bincount(element)
    starts = np.cumsum(sizes) - sizes
    _check_size(sizes.reshape(count, -1).prod(axis=1, dtype=float).sum() * elements, name)
    rows, picks, weights = np.arange(count), np.empty((count, 0), np.int64), np.ones(count)
    for position in range(elements):
        own = rows * elements + position
        parent, entry = _spans(starts[own], sizes[own])
        rows, weights = rows[parent], weights[parent] * chance[entry]
        picks = np.column_stack([picks[parent], choice[entry]])
    return rows, picks, weights


def _spans(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The ranges start : start + size end to end, and before them which range each item is from."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner]


def _check_size(numbers: float, name: str) -> None:
    if numbers > _MAX_OUTCOMES:
        raise NotFinite(f"{name} has too many outcomes to list")
