"""A program that samples unknown parameters and returns a POMDP, as a prior over POMDPs."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.programs.batching import Stacking
from bayesbandit.inference.programs import density, sites
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP

_ALIAS = "value "
"""For a parameter called "value", a name that reward models reserve."""


class Parameters:
    """`prior` is the program as a reward model that is never given a row. That supplies the
    unconstrained coordinates, the prior's draws and its traced density."""

    def __init__(self, program: Callable[[], POMDP]) -> None:
        _check_program(program)
        self.program = program

        def without_rows(reward: Tensor) -> None:
            self._run()
            pyro.deterministic("value", torch.zeros(()))
            with pyro.plate("no rows", len(reward)):
                pyro.sample("no row", dist.Normal(0.0, 1.0), obs=reward)

        try:
            self.prior = RewardProgram(without_rows, Arguments.of(without_rows, 1, None))
        except ValueError as error:
            if "nothing to learn" not in str(error):
                raise
            raise ValueError(
                "the program has nothing to learn: sample the unknown parameters in it, outside "
                "initial, transition, observation and reward"
            ) from None
        self._latents = self.prior.contract.latents
        self.names = [own_name(name) for name in self._latents]
        self.has_finite_sites = bool(self.prior.discrete.any())

    def _run(self) -> POMDP:
        with Stacking(), _Renaming():
            pomdp = self.program()
        if not isinstance(pomdp, POMDP):
            raise ValueError(f"the program must return a POMDP, not {pomdp!r}")
        return pomdp

    def _with(self, value_of: Callable[[sites.Site], Tensor]) -> POMDP:
        def supply(site: sites.Site) -> Tensor | None:
            return value_of(site) if site.name in self._latents else None

        made: list[POMDP] = []
        with pyro.poutine.block():
            sites.run(lambda: made.append(self._run()), {}, supply)
        return made[0]

    def at(self, position: Tensor) -> POMDP:
        """The POMDP at one particle. Call it under `isolated`."""
        stretches = density.coordinates(self.prior.contract, position)
        return self._with(lambda s: self._latents[s.name].decode(s, stretches[s.name])[0])

    def of(self, values: Mapping[str, Tensor]) -> POMDP:
        """The POMDP whose sites have these values. Call it under `isolated`."""
        return self._with(lambda s: values[own_name(s.name)].to(self._latents[s.name].dtype))

    def models(self, position: Floats) -> list[POMDP]:
        with isolated():
            return [self.at(particle) for particle in torch.tensor(position.T)]

    def sites(self, position: Floats) -> dict[str, Floats]:
        """The sampled and the deterministic sites, each [particles, ...]."""
        found = self.prior.sites(np.ascontiguousarray(position))
        return {own_name(name): values for name, values in found.items()}

    def describe(self, particle: Floats) -> str:
        found = self.sites(particle[:, None])
        shown = (np.array2string(found[n][0].squeeze(), 999, 3, threshold=6) for n in self.names)
        return ", ".join(f"{n} = {x}" for n, x in zip(self.names, shown, strict=True))[:200]


def own_name(site: str) -> str:
    return "value" if site == _ALIAS else site


def _check_program(program: Any) -> None:
    try:
        inspect.signature(program).bind()
    except TypeError:
        raise ValueError(
            "the program must be a function without arguments that samples the unknown parameters "
            f"and returns a POMDP, not {program!r}"
        ) from None


class _Renaming(Messenger):
    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == "value":
            msg["name"] = _ALIAS
