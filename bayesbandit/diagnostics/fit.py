"""A bandit's posterior as chains of draws beside its program, whichever engine it has."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.diagnostics.as_program import exact_positions, program_of
from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.diagnostics.program_sites import Observed, arm_sites, observed_sites
from bayesbandit.inference.diagnostics.runs import Chain, chain_of, fresh_run, prior_draws
from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.particles.values import values_at
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.inference.smc.stream import Table
from bayesbandit.inference.values import whole
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats, Ints

if TYPE_CHECKING:
    from bayesbandit.bandit.bandit import Bandit

_MOST_NUMBERS = 2**28
"""In one array of draws: 2 GB."""
_FEW_NUMBERS = 256
"""In an arm's rows. Drawing so many again and again costs no more than starting the program."""
_BLOCK = 2**19
"""Draws times rows in one run of a program: larger runs spend most of their time on new memory."""


class Fit:
    """A *group* is one arm, or all arms of a joint model. Draws run chain after chain.

    The first chain is the bandit's own posterior, and each of the others a new run on its rows.
    Use it under the bandit's lock.
    """

    def __init__(
        self, bandit: "Bandit", draws: int, chains: int = 1, features: Any = None, seed: Any = 0
    ) -> None:
        whole(
            draws * chains * len(bandit.arms), "the number of draws over all arms", 1, _MOST_NUMBERS
        )
        self.posterior, self.draws, self.chains = bandit.posterior, draws, chains
        self.names, self.context = bandit.arms, bandit.context(features)
        self.rng = np.random.default_rng(seed)
        rows = bandit.rows()
        self.rows = rows if rows.weight.all() else rows[rows.weight > 0]
        self.exact = isinstance(self.posterior, ExactPosterior)
        self.program = program_of(self.posterior, self.rows, bandit.arm_features, self.context)
        self.independent = self.posterior.independent
        self.suffixes = [f" of arm {name!r}" for name in self.names] if self.independent else [""]
        self.n_groups = len(self.suffixes)
        self.lines = (
            self.program.arguments.lines(self.rows.arm, self.rows.columns)
            if len(self.rows)
            else np.empty((0, self.program.width))
        )

    def groups(self, which: Ints) -> Iterator[tuple[int, Ints]]:
        """Each group that has any of the rows `which`, with their places in `which`."""
        groups = self.rows.arm[which] * self.independent
        order = np.argsort(groups, kind="stable")
        present, starts = np.unique(groups[order], return_index=True)
        return zip(present.tolist(), np.split(order, starts[1:]), strict=False)

    @functools.cached_property
    def tables(self) -> list[Table]:
        """Each group's distinct rows."""
        tables = [Table(self.lines[:0], np.empty(0))] * self.n_groups
        for group, members in self.groups(np.arange(len(self.rows))):
            tables[group] = Table(self.lines[members], self.rows.weight[members]).merged()
        return tables

    @functools.cached_property
    def runs(self) -> list[list[Chain]]:
        """The sampler's chains, by run and group."""
        rng, runs = self.rng, []
        if isinstance(self.posterior, ProgramPosterior) and len(self.rows):
            own = (self.posterior.generations(group, rng) for group in range(self.n_groups))
            runs.append([chain_of(generations, self.draws, rng) for generations in own])
        with progress_bar("Independent runs", self.chains * self.n_groups) as report:
            for chain in range(len(runs), self.chains):
                sampler = Sampler(self.program, rng, runs[0][0].particles if runs else None)
                runs.append([])
                for group, table in enumerate(self.tables):
                    report(chain * self.n_groups + group)
                    runs[-1].append(chain_of(fresh_run(sampler, table, rng), self.draws, rng))
        return runs

    @functools.cached_property
    def positions(self) -> list[Floats]:
        """For each group, [dim, all draws]."""
        if self.exact:
            return exact_positions(self.program, self._exact_sites)
        return [np.hstack([c.position for c in group]) for group in zip(*self.runs, strict=True)]

    @functools.cached_property
    def _exact_sites(self) -> dict[str, Floats]:
        return self.posterior.sample(self.draws * self.chains, self.context, self.rng)

    def prior_positions(self, count: int) -> list[Floats]:
        drawn = prior_draws(self.program, count * self.n_groups, self.rng)
        return [np.ascontiguousarray(part) for part in np.split(drawn, self.n_groups, axis=1)]

    def sites(self, positions: list[Floats] | None = None) -> dict[str, Floats]:
        """As `Bandit.draws` has them; by default, of the posterior."""
        if positions is None and self.exact:
            return self._exact_sites
        positions = positions or self.positions
        sites = self.by_arm([self.program.sites(position) for position in positions])
        if self.context is not None or not self.posterior.contextual:
            values = [values_at(self.program, position, self.context) for position in positions]
            sites["value"] = np.vstack(values).T
        return sites

    def by_arm(self, each: list[dict[str, Floats]]) -> dict[str, Floats]:
        """The groups' sites together: per-arm copies become [draws, arms, ...]."""
        if not self.independent:
            return each[0]
        return {name: np.stack([found[name] for found in each], axis=1) for name in each[0]}

    def labels(self, sites: Iterable[str]) -> dict[str, list[str]]:
        """The arms' names, for each of `sites` whose first own axis is the arms."""
        plated = arm_sites(self.program.contract) | {"value"}
        by_arm = [name for name in sites if self.independent or name in plated]
        return {site: [str(name) for name in self.names] for site in by_arm}

    def observed(self, which: Ints) -> dict[str, Observed]:
        return observed_sites(self.program.contract, self.positions[0][:, 0], self.lines[which])

    def log_likelihood(self, which: Ints) -> Floats:
        """[all draws, the rows `which`], whatever their weights."""
        result = np.empty((len(which), self.chains * self.draws))
        for group, places in self.groups(which):
            for block in _blocks(len(places), result.shape[1]):
                lines = self.lines[which[places[block]]]
                result[places[block]] = self.program.log_likelihood(self.positions[group], lines)
        return result.T

    def simulate(self, positions: list[Floats], which: Ints) -> dict[str, Floats]:
        """Each observed site drawn anew, [particles, the rows `which`, ...]."""
        result: dict[str, Floats] = {}
        for places, block, position, lines in self._batches(positions, which):
            for name, drawn in self.program.simulate(position, lines, self.rng).items():
                if drawn.shape[1:2] == places.shape[1:]:
                    if name not in result:
                        shape = len(which), positions[0].shape[1], *drawn.shape[2:]
                        result[name] = np.full(shape, np.nan)
                    by_group = drawn.reshape(len(places), -1, *drawn.shape[1:])
                    result[name][places, block] = by_group.swapaxes(1, 2)
        return {name: values.swapaxes(0, 1) for name, values in result.items()}

    def _batches(
        self, positions: list[Floats], which: Ints
    ) -> Iterator[tuple[Ints, slice, Floats, Floats]]:
        """For each run of the program: the places and particles that it fills, and its input."""
        for groups, places in self._alike(which):
            tables = self.lines[which[places]]
            is_shared = (tables[..., 1:] == tables[0, :, 1:]).all()  # but for the rewards
            for block in _blocks(positions[0].shape[1], places.size if is_shared else tables.size):
                parts = [positions[group][:, block] for group in groups]
                lines = tables[0] if is_shared else tables.repeat(parts[0].shape[1], axis=0)
                yield places, block, np.hstack(parts), lines

    def _alike(self, which: Ints) -> Iterator[tuple[tuple[int, ...], Ints]]:
        """Groups to simulate in one run of the program, with their places [groups, rows].

        Only closed forms' are joined: a user's program may branch on its rows.
        """
        batches = defaultdict(list)
        for group, places in self.groups(which):
            is_small = self.exact and len(places) * self.program.width <= _FEW_NUMBERS
            batches[len(places), None if is_small else group].append((group, places))
        for batch in batches.values():
            groups, each = zip(*batch, strict=True)
            yield groups, np.array(each)

    def some_rows(self, most: int, rng: np.random.Generator) -> Ints:
        """At most `most` indices, among which each row appears in proportion to its weight."""
        weights = self.rows.weight
        if not (count := min(most, int(weights.sum().round(6)))):
            return np.empty(0, np.int64)
        # In their own order, rows that take turns among the arms could be picked in step.
        order = rng.permutation(len(weights))
        return np.sort(order[resample(weights[order], count, rng)])


def _blocks(count: int, numbers_each: int) -> list[slice]:
    size = max(_BLOCK // numbers_each, 1)
    return [slice(first, first + size) for first in range(0, count, size)]
