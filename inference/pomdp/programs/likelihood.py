"""The likelihood of a given value of a program.

A site whose value the program returns unchanged is scored at the given value. The other sites are
summed over, so they must be discrete, and whatever else is returned must equal what was given.
Which sites are returned, and as which field, is learned from draws and checked in every run.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bayesbandit.inference.pomdp.programs.enumeration import Enumerate
from bayesbandit.inference.pomdp.programs.program import Handler, Paths, Program, Restart, Run
from bayesbandit.inference.pomdp.simulation import SiteKey
from bayesbandit.inference.pomdp.states import distinct_rows
from bayesbandit.models.arrays import Bools, Floats

_HIDDEN = object()


class _Learned(BaseException):
    """More is now known about the sites, so the sum starts again."""


class Likelihood:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._fields: dict[SiteKey, Any] = {}

    @property
    def returned(self) -> dict[SiteKey, str | None]:
        """The sites that have been seen to be returned unchanged, and as which field."""
        return {key: field for key, field in self._fields.items() if field is not _HIDDEN}

    def __call__(self, values: Floats, inputs: Sequence[Floats]) -> Floats:
        """Log P(values[i] | inputs[i]), as a mass or a density."""
        return _total(self.paths(values, inputs), len(values))

    def paths(self, values: Floats, inputs: Sequence[Floats]) -> list[Paths]:
        """The ways in which the values can come about, with each one's log likelihood as result.

        Where some give a value a mass and others only a density, the mass is all.
        """
        while True:
            try:
                finished = list(self.program.run(inputs, _Condition(values, self._fields)))
                break
            except _Learned:
                continue
        if len({paths.result[1] for paths in finished}) > 1:
            _, kind = distinct_rows(values)
            fewest = np.full(len(values), np.inf)
            for paths in finished:
                scores, dimensions = paths.result
                np.minimum.at(fewest, kind[paths.rows[scores > -np.inf]], dimensions)
            for paths in finished:
                paths.result[0][fewest[kind[paths.rows]] < paths.result[1]] = -np.inf
        for paths in finished:
            paths.result = paths.result[0]
        return finished


class _Condition(Enumerate):
    """Ends each path with its log likelihood, and the number of dimensions that is a density in."""

    def __init__(self, values: Floats, fields: dict[SiteKey, Any]) -> None:
        super().__init__()
        self.values, self.fields = values, fields

    def choose(self, run: Run, key: SiteKey, site: Any) -> None:
        if key not in self.fields:
            Handler.choose(self, run, key, site)
        elif self.fields[key] is not _HIDDEN:
            columns = run.program.output.fields[self.fields[key]].columns
            run.paths.sites[key] = self.values[run.paths.selection, columns].reshape(-1, *key.shape)
        elif key.discrete:
            self.expand(run, key, site)
        else:
            raise ValueError(
                f"{run.describe(key)} is continuous, so it must be returned unchanged, alone or in "
                "a dict: put any shift or scale into its distribution"
            )

    def finish(self, run: Run, returned: dict[str | None, torch.Tensor]) -> Paths:
        if run.pending is not None:
            raise Restart(run.pending)
        results = run.pack(returned)
        self._learn(run, returned)
        scored = [key for key in run.visits if self.fields[key] is not _HIDDEN]
        matches = equal_rows(results, self.values[run.paths.selection])
        scores = np.where(matches, np.log(run.paths.chances), -np.inf)
        for key in scored:
            scores += run.score(run.visits[key].distribution, run.visits[key].value)
            if np.isnan(scores).any():
                raise ValueError(f"{run.describe(key)} has parameters that give no density")
        dimensions = sum(math.prod(key.shape) for key in scored if not key.discrete)
        run.paths.result = scores, dimensions
        return run.paths

    def _learn(self, run: Run, returned: dict[str | None, torch.Tensor]) -> None:
        known = dict(self.fields)
        for key, visit in run.visits.items():
            field = next((n for n, value in returned.items() if run.returns(key, value)), _HIDDEN)
            # After a branch on a discrete site, other values of it may give this result too.
            branched = key.discrete and run.batch.reads > visit.reads
            self.fields[key] = _HIDDEN if branched or known.get(key, field) != field else field
        if self.fields != known:
            raise _Learned


def equal_rows(results: Floats, values: Floats) -> Bools:
    """By row. Fractions may differ by float32's rounding."""
    same = results == values
    if not same.all():
        same |= (results % 1 != 0) & (np.abs(results - values) <= 1e-6 * np.abs(results))
    return same.all(axis=1)


def _total(finished: list[Paths], count: int) -> Floats:
    if [len(paths) for paths in finished] == [count] and isinstance(finished[0].selection, slice):
        return finished[0].result
    total = np.full(count, -np.inf)
    for paths in finished:
        np.logaddexp.at(total, paths.rows, paths.result)
    return total
