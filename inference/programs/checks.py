"""Hold a program to its contract in plain Pyro, and say why a row has no likelihood."""

import numpy as np
import torch

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import density, sites
from bayesbandit.inference.programs.contract import Contract, same
from bayesbandit.inference.programs.sites import Site
from bayesbandit.models.arrays import Floats

_EXTREME = 1e100


def plain_log_likelihood(contract: Contract, position: Floats, lines: Floats) -> Floats:
    """Each row's, taken alone, at one `position`. Taken together they must give the same."""
    with isolated():
        particle, table = torch.tensor(position), torch.tensor(lines)
        together = density.log_density(contract, particle, table)
        alone = [density.log_density(contract, particle, line[None]) for line in table]
    rows = torch.cat([parts["rows"] for parts in alone]).detach()
    if not all(same(p[n], together[n]) for p in alone for n in ("latents", "factors")):
        raise ValueError("the model's prior reads the rows; priors must not")
    if not same(rows if together["rows"].ndim else rows.sum(), together["rows"]):
        raise ValueError(
            "the model's rows are not independent: a row's likelihood changes with the other rows "
            "in the batch, or with their number or order"
        )
    return rows.numpy()


def plain_values(contract: Contract, position: Floats, lines: Floats) -> Floats:
    """The rows' values at one `position`. They must not depend on outcomes, or on other rows."""
    blank = lines.copy()
    blank[:, : len(contract.arguments.outcomes)] = 1.0
    with isolated():
        particle = torch.tensor(position)
        values = density.report(contract, particle, torch.tensor(lines))["rows"]
        alone = [density.report(contract, particle, line[None]) for line in torch.tensor(blank)]
    if not same(values, torch.cat([parts["rows"] for parts in alone])):
        outcomes = ", ".join(contract.arguments.outcomes)
        raise ValueError(
            f"the model's value must not depend on outcomes ({outcomes}) or other rows"
        )
    return values.detach().numpy()


def explain_nan(contract: Contract, position: Floats, line: Floats) -> str | None:
    """Why the row's likelihood is NaN or +inf; None if only because a parameter overflowed."""
    with isolated():
        for site in _likelihood_sites(contract, position, line):
            if (site.log_prob() < np.inf).all():
                continue
            given = [
                p for layer in sites.layers(site.distribution) for p in sites.parameters(layer)
            ]
            if any(_overflowed(value, constraint) for _, value, constraint in given):
                return None
            flawed = [(n, v[~c.check(v)]) for n, v, c in given if not c.check(v).all()]
            cause = "".join(f": its {n} is {v.flatten()[0]:g}" for n, v in flawed[:1])
            kind = "NaN" if site.log_prob().isnan().any() else "infinite"
            return f"the likelihood is {kind} at the site {site.name!r}{cause}"
    return None


def explain_impossible(contract: Contract, position: Floats, line: Floats) -> str:
    """Why the row's likelihood is zero."""
    with isolated():
        for site in _likelihood_sites(contract, position, line):
            allowed = sites.support(site.distribution)
            if allowed is not None and not allowed.check(site.value).all():
                kind = type(sites.unwrap(site.distribution)[-1]).__name__
                return f"it is outside the support of the site {site.name!r}, a {kind}"
    return "the model gives it probability zero, whatever the parameters"


def _likelihood_sites(contract: Contract, position: Floats, line: Floats) -> list[Site]:
    try:
        runs = list(density.runs(contract, torch.tensor(position), torch.tensor(line[None])))
    except IndexError as error:
        raise ValueError(f"the model cannot index with the row {line.tolist()}: {error}") from None
    return [
        site for run, _ in runs for site in run.values() if density.is_likelihood(contract, site)
    ]


def _overflowed(value: torch.Tensor, constraint: object) -> bool:
    vanished = constraint is torch.distributions.constraints.positive
    return bool(
        ((value.abs() > _EXTREME) | ((value >= 0) & (value < 1 / _EXTREME) & vanished)).any()
    )
