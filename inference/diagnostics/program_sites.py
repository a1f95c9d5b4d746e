"""What diagnostics need to know of a reward program's sites, beyond what inference does."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from bayesbandit.inference.diagnostics.quantities import Labels, by_element
from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import density, sites
from bayesbandit.inference.programs.contract import Contract, probe_lines
from bayesbandit.inference.programs.sampling import for_each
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

    return np.ascontiguousarray(for_each(encode, np.hstack(flat).T)["position"].T)


def coordinate_names(contract: Contract, labels: Labels | None) -> list[str]:
    """Of the continuous latents' unconstrained coordinates, in their order in a position."""
    latents = contract.latents.items()
    return by_element({name: np.empty(x.shape) for name, x in latents if not x.count}, 0, labels)[0]


def prior_densities(contract: Contract, position: Floats) -> dict[str, Floats]:
    """The log prior density of each continuous coordinate, on its site's own scale."""
    line = torch.tensor(probe_lines(contract.arguments)[0])

    def score(particle: torch.Tensor) -> Tensors:
        run, found = next(density.runs(contract, particle, line))[0], {}
        for name, latent in contract.latents.items():
            inner = sites.unwrap(run[name].distribution)[-1]
            each = inner.log_prob(run[name].value)
            each = each[(..., *[None] * (len(latent.shape) - each.ndim))]
            found[name] = each.expand(latent.shape)
        return {name: found[name] for name in found if not contract.latents[name].count}

    return for_each(score, position)


def observed_sites(contract: Contract, particle: Floats, lines: Floats) -> dict[str, Observed]:
    """The likelihood's sites at `lines`. Empty if it has a factor or a site that is not one
    number a row: draws of the others would then not be draws from the model."""
    found, count = {}, len(lines)
    with isolated():
        run = next(density.runs(contract, torch.tensor(particle), torch.tensor(lines)))[0]
    for name, site in run.items():
        if not (site.observed and density.is_likelihood(contract, site)):
            continue
        inner = sites.unwrap(site.distribution)[-1]
        if site.value.numel() != count or site.distribution.shape().numel() != count:
            return {}
        censored = inner.censored.numpy().reshape(-1) if isinstance(inner, Censored) else False
        allowed = sites.support(inner)
        found[name] = Observed(
            site.value.double().numpy().reshape(count),
            site.counts(count),
            np.broadcast_to(censored, count),
            allowed is not None and not allowed.is_discrete,
        )
    return found


def arm_sites(contract: Contract) -> set[str]:
    """The sites of a joint model whose outermost plate has an entry for each arm."""
    line = torch.tensor(probe_lines(contract.arguments)[0])
    with isolated():
        run = next(density.runs(contract, torch.zeros(sum(contract.sizes)), line))[0]
    n_arms, named = contract.arguments.n_arms, (*contract.latents, *contract.reported)
    plated = [name for name in named if any(plate.size == n_arms for plate in run[name].plates)]
    return {name for name in plated if run[name].value.shape[:1] == (n_arms,)}
