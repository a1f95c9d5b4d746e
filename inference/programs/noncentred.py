"""Second coordinates for a hierarchical program, in which its effects are standardised.

An effect drawn around a latent scale makes a funnel while its data are weak, and no funnel when
it is measured in that scale; strong data reverse this. Moves alternate between the two sets of
coordinates (Yu and Meng 2011), so it does not matter which the user wrote.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import distributions as kinds
from torch.nn.functional import softplus

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import sites
from bayesbandit.inference.programs.contract import Contract
from bayesbandit.inference.programs.density import coordinates
from bayesbandit.inference.programs.sites import Site
from bayesbandit.inference.smc.target import Chart, Density, Evaluation, evaluation
from bayesbandit.inference.tape.derivatives import gradient
from bayesbandit.inference.tape.escapes import Untraceable
from bayesbandit.inference.tape.graph import Graph, in_order
from bayesbandit.inference.tape.machine import Tape
from bayesbandit.inference.tape.recorder import record
from bayesbandit.inference.tape.schedule import make_tape
from bayesbandit.models.arrays import Floats

Mapped = tuple[torch.Tensor, torch.Tensor]
"""Coordinates, and each one's log Jacobian on the way to the position."""


@dataclass(frozen=True)
class _Noncentred(Chart):
    """The first two tapes give the log Jacobian above the mapped coordinates."""

    forth: Tape
    back: Tape
    pull_back: Tape
    """From coordinates above a gradient by the position, to the gradient by the coordinates."""
    n_scales: int = 0

    def enter(self, position: Floats) -> tuple[Floats, Floats]:
        found = self.forth.run(position)
        return found[1:], found[0]

    def leave(self, coordinates: Floats) -> tuple[Floats, Floats]:
        found = self.back.run(coordinates)
        return found[1:], found[0]

    def evaluate(self, density: Density, coordinates: Floats, gradient: bool) -> Evaluation:
        position, log_jacobian = self.leave(coordinates)
        log_density, slope = density(position, gradient)
        slope = self.pull_back.run(np.vstack([coordinates, slope])) if gradient else slope
        return evaluation(np.vstack([log_density + log_jacobian, slope]))


def noncentred_chart(contract: Contract, probes: Floats, line: Floats) -> Chart | None:
    """None if no site's scale depends on another site, or if the program does not trace."""
    table, (dim, _) = torch.tensor(line), probes.shape
    graph = Graph()
    inputs = [graph.position(index) for index in range(dim)]
    with isolated():
        first, second = (_map(contract, table, True, torch.tensor(x)) for x in probes.T)
        if first["log_scale"] == second["log_scale"]:
            return None
        try:
            back, forth = (
                record(
                    functools.partial(_map, contract, table, to_position),
                    [(torch.tensor(probes[:, 0]), inputs)],
                )
                for to_position in (True, False)
            )
        except (Untraceable, Exception):
            return None
    # The pull-back takes the gradient by the position as further coordinates.
    slopes = np.array([graph.position(dim + index) for index in range(dim)])
    pulled = gradient(back["mapped"] @ slopes + back["log_jacobian"].item(), inputs)
    outputs = [[m["log_jacobian"].item(), *m["mapped"]] for m in (forth, back)]
    n_scales = len(set(inputs).intersection(in_order([forth["log_scale"].item()])))
    return _Noncentred(make_tape(outputs[0]), make_tape(outputs[1]), make_tape(pulled), n_scales)


def _location_scale(prior: Any, given: torch.Tensor, to_position: bool) -> Mapped:
    mapped = prior.loc + prior.scale * given if to_position else (given - prior.loc) / prior.scale
    return mapped, prior.scale.log()


def _correlated(prior: Any, given: torch.Tensor, to_position: bool) -> Mapped:
    root = prior.scale_tril
    if to_position:
        mapped = prior.loc + (root @ given[..., None])[..., 0]
    else:
        offsets = (given - prior.loc)[..., None]
        mapped = torch.linalg.solve_triangular(root, offsets, upper=False)[..., 0]
    return mapped, root.diagonal(dim1=-2, dim2=-1).log()


def _size(prior: Any, given: torch.Tensor, to_position: bool) -> Mapped:
    """The log of such a site ends in a wall, which would cut the steps of all coordinates."""
    if to_position:
        white, mapped = given, (prior.mean * softplus(given)).log()
    else:
        size = given.exp() / prior.mean
        white = mapped = size + torch.log(-torch.expm1(-size))
    return mapped, -softplus(-white) - softplus(white).log()


_MAPS = [
    ((kinds.Normal, kinds.LogNormal, kinds.StudentT, kinds.Cauchy, kinds.Laplace), _location_scale),
    ((kinds.MultivariateNormal,), _correlated),
    ((kinds.HalfNormal, kinds.Exponential), _size),
]


def _map(
    contract: Contract, line: torch.Tensor, to_position: bool, given: torch.Tensor
) -> dict[str, torch.Tensor]:
    stretches, mapped = coordinates(contract, given), {}
    log_scales, of_sizes = [torch.zeros(())], [torch.zeros(())]

    def supply(site: Site) -> torch.Tensor | None:
        if site.name not in stretches:
            latent = contract.row_latents.get(site.name)
            return latent.value_at(torch.zeros(latent.shape)) if latent else None
        stretch = position = mapped[site.name] = stretches[site.name]
        inner = sites.unwrap(site.distribution)[-1]
        standardise = next((f for family, f in _MAPS if isinstance(inner, family)), None)
        if standardise:
            mapped[site.name], log_jacobian = standardise(inner, stretch, to_position)
            position = mapped[site.name] if to_position else stretch
            terms = of_sizes if standardise is _size else log_scales
            terms.append(log_jacobian.expand(stretch.shape).sum())
        return contract.latents[site.name].decode(site, position)[0]

    sites.run(contract.model, contract.arguments.keywords(line), supply)
    whole = torch.cat([mapped[name].flatten() for name in contract.latents])
    log_scale = torch.stack(log_scales).sum()
    return {"mapped": whole, "log_scale": log_scale, "log_jacobian": sum(of_sizes, log_scale)}
