"""A program's log density and values, for one particle, in plain Pyro.

Both functions give a dict of tensors, in which "rows" has a number for each row and the others do
not depend on the rows.
"""

import itertools
from collections.abc import Iterator

import torch

from bayesbandit.inference.programs import sites
from bayesbandit.inference.programs.contract import Contract, Run
from bayesbandit.inference.programs.sites import Site

Parts = dict[str, torch.Tensor]


def log_density(contract: Contract, position: torch.Tensor, lines: torch.Tensor) -> Parts:
    """The log density of the "latents", of the prior's "factors", and of the "rows".

    Where the program does not keep its rows apart, "rows" is their total, with no axis.
    """
    terms = []
    for run, log_jacobian in runs(contract, position, lines):  # noqa: B007
        in_rows = [site for site in run.values() if is_likelihood(contract, site)]
        terms.append(_by_row(contract, in_rows, len(lines)))
    if len(terms) > 1 and terms[0].ndim == 0:
        terms = [torch.cat([log_density(contract, position, x[None])["rows"] for x in lines])]
    latents = sum(run[name].log_prob().sum() for name in contract.latents) + log_jacobian
    factors = sum(
        (run[n].log_prob().sum() for n in sorted(contract.prior_factors)), torch.zeros(())
    )
    rows = torch.stack(terms).logsumexp(0) if len(terms) > 1 else terms[0]
    return {"latents": latents, "factors": factors, "rows": rows}


def report(contract: Contract, position: torch.Tensor, lines: torch.Tensor) -> Parts:
    """Each of the "rows'" value, and each latent and deterministic site, as "site:name"."""
    if contract.row_latents and len(lines) > 1:
        each = [report(contract, position, line[None]) for line in lines]
        return {**each[0], "rows": torch.cat([parts["rows"] for parts in each])}
    value = torch.zeros(len(lines))
    for run, _ in runs(contract, position, lines):
        chance = sum((run[n].log_prob().sum() for n in contract.row_latents), torch.zeros(())).exp()
        value = value + torch.where(chance == 0, 0.0, chance * _value(contract, run, lines))
    named = (*contract.latents, *contract.reported)
    return {**{f"site:{name}": run[name].value.double() for name in named}, "rows": value}


def is_likelihood(contract: Contract, site: Site) -> bool:
    in_prior = site.name in contract.latents or site.name in contract.prior_factors
    return not in_prior and not site.deterministic


def coordinates(contract: Contract, position: torch.Tensor) -> dict[str, torch.Tensor]:
    """The position cut into the stretches of the latent sites."""
    stretches = position.split(contract.sizes)
    pairs = zip(contract.latents.items(), stretches, strict=True)
    return {name: stretch.reshape(latent.shape) for (name, latent), stretch in pairs}


def runs(
    contract: Contract, position: torch.Tensor, lines: torch.Tensor
) -> Iterator[tuple[Run, torch.Tensor]]:
    """A run and its log Jacobian for each assignment of a row's latents, made to all rows."""
    choices = [
        itertools.product(range(latent.count), repeat=latent.shape.numel())
        for latent in contract.row_latents.values()
    ]
    for assignment in itertools.product(*choices):
        by_site = dict(zip(contract.row_latents, assignment, strict=True))
        yield _run(contract, position, lines, by_site)


def _run(
    contract: Contract,
    position: torch.Tensor,
    lines: torch.Tensor,
    assignment: dict[str, tuple[int, ...]],
) -> tuple[Run, torch.Tensor]:
    stretches, jacobians = coordinates(contract, position), []

    def supply(site: Site) -> torch.Tensor | None:
        if site.name in stretches:
            value, log_jacobian = contract.latents[site.name].decode(site, stretches[site.name])
            jacobians.append(log_jacobian.sum())
            return value
        if site.name in assignment:
            latent = contract.row_latents[site.name]
            value = latent.value_at(torch.tensor(assignment[site.name]).reshape(latent.shape))
            return value.expand(site.distribution.batch_shape + site.distribution.event_shape)
        if site.observed:
            return None
        if assignment and any(plate.name in contract.row_plates for plate in site.plates):
            return site.distribution.sample()  # a loop over rows, which are then taken singly
        raise ValueError(f"the latent site {site.name!r} is in only some runs of the model")

    run = sites.run(contract.model, contract.arguments.keywords(lines), supply)
    if missing := stretches.keys() - run.keys():
        raise ValueError(f"the latent site {min(missing)!r} is in only some runs of the model")
    return run, torch.stack(jacobians).sum()


def _by_row(contract: Contract, likelihood: list[Site], count: int) -> torch.Tensor:
    terms, apart = [], True
    for site in likelihood:
        term = site.log_prob()
        axes = [p.dim for p in site.plates if p.name in contract.row_plates and p.vectorized]
        if count == 1:
            term = term.reshape(1, -1)
        elif len(axes) == 1 and term.ndim >= -axes[0] and term.shape[axes[0]] == count:
            term = term.movedim(axes[0], 0).reshape(count, -1)
        else:
            apart = False
        terms.append(term)
    if apart:
        return sum((term.sum(1) for term in terms), torch.zeros(count))
    return sum((term.sum() for term in terms), torch.zeros(()))


def _value(contract: Contract, run: Run, lines: torch.Tensor) -> torch.Tensor:
    if contract.value_by_arm:
        return run["value"].value.flatten()[contract.arguments.keywords(lines)["arm"]]
    if "value" in run:
        return run["value"].value.flatten().expand(len(lines))
    try:
        return run["reward"].distribution.mean.flatten().expand(len(lines))
    except (NotImplementedError, RuntimeError):
        raise ValueError(
            'the site "reward" has no mean for each row to serve as the value: declare one, with '
            'pyro.deterministic("value", ...)'
        ) from None
