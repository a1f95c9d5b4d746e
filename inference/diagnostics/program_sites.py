"""What diagnostics need to know of a reward program's sites, beyond what inference does."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import density, sites
from bayesbandit.inference.programs.batched import over_particles
from bayesbandit.inference.programs.contract import Contract, probe_lines
from bayesbandit.inference.programs.sites import Site
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.distributions import Censored

Tensors = dict[str, torch.Tensor]


class Observed(NamedTuple):
    """A site of the likelihood that has one number for each row."""

    values: Floats
    counts: Bools
    """False where it is masked."""
    censored: Bools
    continuous: bool


def positions_of(contract: Contract, draws: Mapping[str, Floats]) -> Floats:
    """[dim, draws] positions at which the latent sites have these values, each [draws, ...]."""
    given = [np.asarray(draws[name], np.float64) for name in contract.latents]
    flat = [values.reshape(len(values), -1) for values in given]
    line = torch.tensor(probe_lines(contract.arguments)[0])

    def encode(vector: torch.Tensor) -> Tensors:
        pieces = zip(vector.split([part.shape[1] for part in flat]), given, strict=True)
        values = dict(
            zip(contract.latents, (x.reshape(g.shape[1:]) for x, g in pieces), strict=True)
        )
        stretches = {}

        def supply(site: Site) -> torch.Tensor | None:
            if (latent := contract.latents.get(site.name)) is None:
                return None
            stretches[site.name] = latent.encode(site, values[site.name])
            return latent.decode(site, stretches[site.name])[0]

        sites.run(contract.model, contract.arguments.keywords(line), supply)
        return {"position": torch.cat([stretches[name].flatten() for name in contract.latents])}

    return np.ascontiguousarray(_for_each(encode, np.hstack(flat))["position"].T)


def coordinates_by_site(contract: Contract, position: Floats) -> dict[str, Floats]:
    """The continuous latents' unconstrained coordinates, each [particles, ...]."""
    ends = np.cumsum([latent.shape.numel() for latent in contract.latents.values()])
    parts = zip(contract.latents.items(), np.split(position.T, ends[:-1], axis=1), strict=True)
    return {
        name: part.reshape(len(part), *latent.shape)
        for (name, latent), part in parts
        if not latent.count
    }


def prior_densities(contract: Contract, position: Floats) -> dict[str, Floats]:
    """The log prior density of each entry of `coordinates_by_site`, on its site's own scale."""
    line = torch.tensor(probe_lines(contract.arguments)[0])

    def score(particle: torch.Tensor) -> Tensors:
        run, found = next(density.runs(contract, particle, line))[0], {}
        for name, latent in contract.latents.items():
            inner = sites.unwrap(run[name].distribution)[-1]
            each = inner.log_prob(run[name].value)
            each = each[(..., *[None] * (len(latent.shape) - each.ndim))]
            found[name] = each.expand(latent.shape)
        return {name: found[name] for name in found if not contract.latents[name].count}

    return _for_each(score, position.T)


def observed_sites(contract: Contract, particle: Floats, lines: Floats) -> dict[str, Observed]:
    """The likelihood's sites at `lines`. Empty if it has a factor or a site that is not one
    number a row: draws of the others would then not be draws from the model."""
    found, count = {}, len(lines)
    with isolated():
        run = next(density.runs(contract, torch.tensor(particle), torch.tensor(lines)))[0]
    for name, site in run.items():
        if not (site.observed and density.is_likelihood(contract, site)):
            continue
        *outer, inner = sites.unwrap(site.distribution)
        if site.value.numel() != count or site.distribution.shape().numel() != count:
            return {}
        counts = np.ones(count, np.bool_)
        for mask in [site.mask, *(getattr(layer, "_mask", None) for layer in outer)]:
            counts &= True if mask is None else np.asarray(mask, np.bool_).reshape(-1)
        censored = inner.censored.numpy().reshape(-1) if isinstance(inner, Censored) else False
        allowed = sites.support(inner)
        found[name] = Observed(
            site.value.double().numpy().reshape(count),
            counts,
            np.broadcast_to(censored, count),
            allowed is not None and not allowed.is_discrete,
        )
    return found


def arm_sites(contract: Contract) -> set[str]:
    """The sites of a joint model whose outermost plate has an entry for each arm."""
    line = torch.tensor(probe_lines(contract.arguments)[0])
    dim = sum(latent.shape.numel() for latent in contract.latents.values())
    with isolated():
        run = next(density.runs(contract, torch.zeros(dim), line))[0]
    n_arms, named = contract.arguments.n_arms, (*contract.latents, *contract.reported)
    plated = [name for name in named if any(plate.size == n_arms for plate in run[name].plates)]
    return {name for name in plated if run[name].value.shape[:1] == (n_arms,)}


def _for_each(function: Callable[[torch.Tensor], Tensors], table: Floats) -> dict[str, Floats]:
    with isolated():
        try:
            results = over_particles(function, torch.tensor(table), one_by_one=False)
        except Exception:  # a fault of the program's own comes up again
            results = over_particles(function, torch.tensor(table), one_by_one=True)
    return {name: values.detach().numpy() for name, values in results.items()}
