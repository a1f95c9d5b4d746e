"""The ways through one of a POMDP's programs, scored under any parameters.

A way is a state to start from and a value for each sample site. They are listed once, at typical
parameters, and from then on only scored, in torch. A site that an observation or a reward returns
unchanged is not listed but scored at the value that was seen, so one function serves all values.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesbandit.inference.pomdp.programs import sites
from bayesbandit.inference.pomdp.programs.batching import Batch, Disagreement, Stacking
from bayesbandit.inference.pomdp.programs.layout import fields_of
from bayesbandit.inference.pomdp.programs.program import Paths, Program
from bayesbandit.inference.pomdp.simulation import SiteKey
from bayesbandit.inference.programs.sites import parameters
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP

FIXED_STRUCTURE = (
    "Parameters may change chances, but not which outcomes are possible: give every outcome a "
    "positive chance under all parameters, or make the unknown a part of the hidden state"
)


@dataclass(frozen=True)
class Ways:
    program: Program
    function: Callable[[POMDP], Callable[..., Any]]
    """The same program of another POMDP."""
    inputs: Sequence[Floats]
    groups: Sequence[Paths]
    cells: Ints
    """For all ways in turn, the cell whose chance each adds to."""
    size: int
    returned: Mapping[SiteKey, str | None] = field(default_factory=dict)
    """The sites that are returned unchanged, and as which field."""

    def log_chances(self, pomdp: POMDP, value: Tensor | None, singly: bool) -> Tensor:
        """[size]: of returning `value`, or without one, what each way returned when listed.

        `singly` runs the program once for each way, as one that fills tensors in place needs.
        """
        function, scores = self.function(pomdp), []
        for group in self.groups:
            parts = [_alone(group, i) for i in range(len(group))] if singly else [group]
            scores.append(torch.cat([self._score(function, part, value) for part in parts]))
        scores = _masses_first(scores, [self._dimensions(group) for group in self.groups])
        padded = torch.cat([*scores, torch.full([1], -math.inf)])[torch.from_numpy(self._members())]
        return padded[:, 0] if padded.shape[1] == 1 else padded.logsumexp(1)

    def _members(self) -> Ints:
        """[size, most]: the ways of each cell, padded with the position after the last."""
        order = np.argsort(self.cells, kind="stable")
        cells = self.cells[order]
        ranks = np.arange(len(cells)) - np.searchsorted(cells, cells)
        members = np.full((self.size, ranks.max(initial=0) + 1), len(cells))
        members[cells, ranks] = order
        return members

    def _dimensions(self, group: Paths) -> int:
        return sum(math.prod(key.shape) for key in group.sites if not key.discrete)

    def _score(self, function: Callable[..., Any], group: Paths, value: Tensor | None) -> Tensor:
        program, total = self.program, torch.zeros(())
        arguments = [program.states.unpack(rows[group.selection]) for rows in self.inputs]

        def supply(key: SiteKey, site: Any) -> Tensor:
            nonlocal total
            if key not in group.sites:
                raise _unlisted(f"only some parameters lead to site {key.name!r} of {program.name}")
            listed = program.tensor(key, group.sites[key])
            if key in self.returned:
                columns = program.output.fields[self.returned[key]].columns
                given = row[columns].reshape(key.shape).to(listed.dtype, copy=True)
            else:
                given = batch.wrap(listed)
            total = total + _flaw(site) + sites.log_density(site, given)
            return given

        with Batch(len(group), group.vectorised) as batch, Stacking():
            row = batch.wrap(torch.tensor(group.result)) if value is None else value
            try:
                with sites.Intercept(program.name, supply):
                    result = function(*map(batch.wrap, arguments))
            except Disagreement:
                raise _unlisted(f"{program.name} branches on the parameters") from None
            for name, found in fields_of(result, program.name).items():
                wanted = row[program.output.fields[name].columns]
                total = total.where(_equal(found.double().reshape(-1), wanted), -math.inf)
            return batch.unwrap(total)


def _alone(group: Paths, index: int) -> Paths:
    return replace(group[[index]], vectorised=False, result=group.result[[index]])


def _unlisted(cause: str) -> ValueError:
    return ValueError(f"{cause}. {FIXED_STRUCTURE}")


def _flaw(site: Any) -> Tensor | float:
    """NaN if the parameters make no distribution, as a chance above 1 does; otherwise 0."""
    return sum(
        torch.where(constraint.check(value).all(), 0.0, math.nan)
        for _, value, constraint in parameters(sites.core(site))
        if constraint is not constraints.real and constraint.event_dim == 0
    )


def _equal(found: Tensor, wanted: Tensor) -> Tensor:
    """Fractions may differ by float32's rounding."""
    return ((found - wanted).abs() <= 1e-6 * found.abs() * (found != found.floor())).all()


def _masses_first(scores: list[Tensor], dimensions: list[int]) -> list[Tensor]:
    """Where some ways give a value a mass and others only a density, the mass is all."""
    result = []
    for score, own in zip(scores, dimensions, strict=True):
        fewer = [other for other, count in zip(scores, dimensions, strict=True) if count < own]
        outdone = (torch.cat(fewer) > -math.inf).any() if fewer else None
        result.append(score if outdone is None else score.where(~outdone, -math.inf))
    return result
