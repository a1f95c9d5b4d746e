"""Exact sums over a program's sample sites: every outcome with its chance, and expected values."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.programs import sites
from bayesbandit.inference.pomdp.programs.program import Handler, Paths, Program, Restart, Run
from bayesbandit.inference.pomdp.simulation import SiteKey
from bayesbandit.models.arrays import Floats, Ints

_MAX_PATHS = 50_000_000
_SHIFTS = 1.0, -30.0, 47.0
"""In sds: far out on both sides, so that a kink in a tail shows too."""


class Listing(NamedTuple):
    """Input `rows[i]` gives `results[i]` with `chances[i]`. Equal results are not merged."""

    rows: Ints
    results: Floats
    chances: Floats


class Enumerate(Handler):
    """Follows every outcome of every site. With `endless`, also those of a Poisson and the like."""

    def __init__(self, endless: bool = True, max_paths: int = _MAX_PATHS) -> None:
        self.endless, self.paths_left = endless, max_paths

    def choose(self, run: Run, key: SiteKey, site: Any) -> None:
        if not (key.discrete if self.endless else sites.is_finite(site)):
            kind = "has endlessly many values" if key.discrete else "is continuous"
            raise NotFinite(f"{run.describe(key)} {kind}")
        self.expand(run, key, site)

    def expand(self, run: Run, key: SiteKey, site: Any) -> None:
        rows, values, chances = sites.outcomes(site, run.batch, run.describe(key))
        self.paths_left -= len(rows) - len(run.paths)
        if self.paths_left < 0:
            raise NotFinite(f"{run.describe(key)} has too many outcomes to list")
        expanded = run.paths[rows]
        expanded.chances *= chances
        run.assign(expanded, key, values)
        # Go on with one outcome per row: if the program just returns it, no rerun is needed.
        run.paths.sites[key] = expanded.sites[key][np.searchsorted(rows, np.arange(len(run.paths)))]
        run.pending = expanded if len(rows) > len(run.paths) else None

    def finish(self, run: Run, returned: dict[str | None, torch.Tensor]) -> Paths:
        if run.pending is None:
            return super().finish(run, returned)
        key, visit = next(reversed(run.visits.items()))
        if not run.returns(key, returned.get(None)) or run.batch.reads > visit.reads:
            raise Restart(run.pending)
        values = run.pending.sites[key].astype(run.program.dtypes.get(key, np.float64), copy=False)
        run.pending.result = run.program.output.pack({None: values}, run.program.name)
        return run.pending


def listing(finished: Iterable[Paths]) -> Listing:
    parts = [(paths.rows, paths.result, paths.chances) for paths in finished]
    if not parts:
        return Listing(np.empty(0, np.int64), np.empty((0, 0)), np.empty(0))
    return Listing(
        *(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True)))
    )


class _Shift(Enumerate):
    """Puts each continuous site at its mean plus `distance` times an arbitrary, fixed direction."""

    def __init__(self, distance: float) -> None:
        super().__init__()
        self.distance, self.was_needed = distance, False

    def choose(self, run: Run, key: SiteKey, site: Any) -> None:
        if key.discrete:
            return self.expand(run, key, site)
        self.was_needed = True
        direction = np.random.default_rng(zlib.crc32(repr(key).encode())).uniform(0.5, 1, key.shape)
        spread = site.stddev.nan_to_num(1.0, 1.0) * torch.tensor(direction)
        return run.assign(run.paths, key, run.batch.unwrap(site.mean + self.distance * spread))


class _Integrate(Enumerate):
    def choose(self, run: Run, key: SiteKey, site: Any) -> None:
        run.drew = True
        self.expand(run, key, site)


def expectation(program: Program, inputs: Sequence[Floats]) -> Floats:
    """The mean of a program that returns a number, for each row of `inputs`.

    Discrete sites are summed over. Continuous ones are put at their means where the result is
    linear in them, as with added noise, and are integrated numerically where it is not.
    """

    def average(handler: Handler) -> Floats:
        total = np.zeros(len(inputs[0]))
        for paths in program.run(inputs, handler):
            np.add.at(total, paths.rows, paths.chances * paths.result[:, 0])
        return total

    at_means = _Shift(0.0)
    try:
        centre = average(at_means)
        if not at_means.was_needed:
            return centre
        slopes = np.array([(average(_Shift(far)) - centre) / far for far in _SHIFTS])
        if np.allclose(slopes, slopes[0], rtol=1e-9, atol=1e-12 * np.abs(centre).max()):
            return centre
    except Exception:
        # A site may have no mean, and the shifted values may lie outside its support.
        if not at_means.was_needed:
            raise
    return average(_Integrate())
