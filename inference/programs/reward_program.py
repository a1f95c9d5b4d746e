"""A reward model as a target for SMC, with its values and sites for many particles."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import checks, density, sampling
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.batched import Batched, Traced, Untraced, batch
from bayesbandit.inference.programs.contract import Contract, analyse, probe_lines, same
from bayesbandit.inference.programs.noncentred import noncentred_chart
from bayesbandit.inference.smc.target import Evaluation, Target, evaluation
from bayesbandit.inference.tape.escapes import Untraceable, keeping_tensors
from bayesbandit.models.arrays import Floats

_PRIOR = ("latents", "factors")
_MOST_SCALES_A_SITE = 8


class RewardProgram(Target):
    """Rows are `lines`, as `arguments.lines` makes them; positions are [dim, particles]."""

    def __init__(self, model: Callable[..., Any], arguments: Arguments) -> None:
        with isolated():
            self.contract = contract = analyse(model, arguments)
        self.arguments = contract.arguments
        self.width = self.arguments.width
        sizes = contract.sizes
        self.discrete = np.repeat([latent.count > 0 for latent in contract.latents.values()], sizes)
        self.scales = tuple(_possible_scales(contract))
        self.has_factors = bool(contract.prior_factors)
        self._probes = np.random.default_rng(0).uniform(-1, 1, (len(self.discrete), 2))
        self._line, *_, whole, fractional = probe_lines(self.arguments)
        self._density = self._batch(density.log_density)
        self._report = self._batch(density.report)
        checked = self
        for probe, lines in zip(self._probes.T, (whole[:3], fractional[:2]), strict=True):
            checked = checked.verified(probe, lines)
        self._density, self._report = checked._density, checked._report
        self.chart = noncentred_chart(contract, self._probes, self._line)

    def _batch(self, function: Callable[..., Any]) -> Batched:
        batched = batch(functools.partial(function, self.contract), self._probes, self._line)
        model = self.contract.model
        if batched.untraced_because and inspect.isfunction(model):
            contract = replace(self.contract, model=keeping_tensors(model))
            with contextlib.suppress(Untraceable, Exception):
                return Traced(functools.partial(function, contract), self._probes, self._line)
        return batched

    def _untraced(self, function: Callable[..., Any]) -> Untraced:
        bound = functools.partial(function, self.contract)
        return Untraced(bound, self._probes, self._line, "its trace disagrees with plain Pyro")

    @property
    def untraced_because(self) -> str | None:
        """Why the likelihood runs through torch, and not from a tape; None if it traced."""
        return self._density.untraced_because

    @property
    def has_gradient(self) -> bool:
        return self._density.has_gradient

    @property
    def costly(self) -> bool:
        return self._density.one_by_one

    def verified(self, particle: Floats, lines: Floats) -> Self:
        """Check the contract and the tapes in plain Pyro; a copy if a tape must be given up."""
        position = np.ascontiguousarray(particle[:, None])
        expected = checks.plain_log_likelihood(self.contract, particle, lines)
        expected_values = checks.plain_values(self.contract, particle, lines)
        density_holds = _agree(expected, self.log_likelihood(position, lines)[:, 0])
        if density_holds and _agree(expected_values, self.values(position, lines)[:, 0]):
            return self
        other = copy.copy(self)
        other._report = self._untraced(density.report)
        if not density_holds:
            other._density = self._untraced(density.log_density)
        return other

    def draw_source(self, count: int, rng: np.random.Generator) -> Floats:
        return sampling.draw_prior(self.contract, count, rng)

    def source_density(self, position: Floats, gradient: bool) -> Evaluation:
        empty = self._line[:0]
        return evaluation(self._density.total(position, empty, np.empty(0), ("latents",), gradient))

    def log_density(
        self, position: Floats, gradient: bool, rows: Floats, weights: Floats
    ) -> Evaluation:
        return evaluation(self._density.total(position, rows, weights, _PRIOR, gradient))

    def log_likelihood(self, position: Floats, rows: Floats) -> Floats:
        return self._density.per_row(position, rows)

    def total_log_likelihood(self, position: Floats, rows: Floats, weights: Floats) -> Floats:
        return self._density.total(position, rows, weights, (), False)[0]

    def explain_nan(self, particle: Floats, row: Floats) -> str | None:
        return checks.explain_nan(self.contract, particle, row)

    def explain_impossible(self, particle: Floats, row: Floats) -> str:
        return checks.explain_impossible(self.contract, particle, row)

    def values(self, position: Floats, lines: Floats) -> Floats:
        """The value of each line's arm in its context, [rows, particles]."""
        return self._report.per_row(position, lines)

    def sites(self, position: Floats) -> dict[str, Floats]:
        """The latent sites and the deterministic ones outside the rows, each [particles, ...]."""
        return {n.removeprefix("site:"): x for n, x in self._report.fixed(position).items()}

    def simulate(
        self, position: Floats, lines: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """A draw of each observed site for each particle and line, [particles, rows, ...].

        Where `contract.observes_reward`, the site "reward" is a draw of the reward itself.
        """
        return sampling.draw_outcomes(self.contract, position, lines, rng)

    @functools.cached_property
    def fingerprint(self) -> Floats:
        """Numbers that another program would all but surely not give."""
        _, _, whole, fractional = probe_lines(self.arguments)
        larger = whole.copy()
        larger[:, 0] *= 7
        lines = np.vstack([whole, fractional, larger])
        position = np.hstack([self._probes, 3 * self._probes])
        prior = self.log_density(position, False, lines[:0], np.empty(0)).log_density
        return np.vstack(
            [prior, self.log_likelihood(position, lines), self.values(position, lines)]
        )


def _possible_scales(contract: Contract) -> Iterator[range]:
    """Single numbers, and a few positive ones among many others, as a noise for each arm is."""
    start, most = 0, min(_MOST_SCALES_A_SITE, sum(contract.sizes) // 4)
    for latent, size in zip(contract.latents.values(), contract.sizes, strict=True):
        if not latent.count and 0 < size <= max(most * latent.positive, 1):
            yield range(start, start + size)
        start += size


def _agree(expected: Floats, found: Floats) -> bool:
    return same(*(np.where(np.isfinite(x), x, np.nan) for x in (expected, found)))
