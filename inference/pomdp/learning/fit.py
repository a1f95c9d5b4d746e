"""The particles for some episodes, and the choice of how to take in more.

Few steps are tempered in, in growing parts so that most of the work is on a part. Many steps or
many parameters make that dear, and also make each mode nearly Gaussian: then a `leap` is tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesbandit.inference.pomdp.learning import leap
from bayesbandit.inference.pomdp.learning.peaks import find_modes
from bayesbandit.inference.pomdp.learning.target import EpisodeTarget
from bayesbandit.inference.pomdp.learning.warp import Warp
from bayesbandit.inference.smc.mixture import Mixture
from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.inference.smc.stream import Stream, Table, Watch
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats, Ints

MANY_PARAMETERS = 24
_MANY_STEPS, _STEPS_PER_PARAMETER = 2000, 20
"""Below which tempering is cheap: with few parameters, and with many."""
_FIRST_STEPS, _GROWTH = 500, 4
_NEAR = 0.05
"""The effective share of the particles above which tempering one mode is quicker than a leap."""
_KNOWN_STARTS = 8


@dataclass(frozen=True)
class Fit:
    """`sampler` and `stream` work on `target` or, after a leap, on a `Warp` of it."""

    target: EpisodeTarget
    prior: Population
    sampler: Sampler
    stream: Stream
    steps: int = 0

    @classmethod
    def of_prior(cls, target: EpisodeTarget, size: int | None, rng: np.random.Generator) -> Self:
        sampler = Sampler(target, rng, size)
        return cls(target, sampler.prior, sampler, sampler.start())

    @property
    def warp(self) -> Warp | None:
        return self.sampler.target if isinstance(self.sampler.target, Warp) else None

    def warped(self, mixture: Mixture) -> Self:
        """The prior again, in the coordinates of `mixture`."""
        sampler = Sampler(
            Warp(self.target, self.prior, mixture), np.random.default_rng(0), self.sampler.size
        )
        return replace(self, sampler=sampler, stream=sampler.start())

    def particles(self, which: Ints) -> Floats:
        """As positions of `target`."""
        position = subset(self.stream.population.position, which)
        return self.warp.leave(position) if self.warp else position

    def generations(self, rng: np.random.Generator) -> Iterator[Population]:
        """Ever new populations, with positions of `target`."""
        for each in self.sampler.generations(self.stream, rng):
            yield each._replace(position=self.warp.leave(each.position)) if self.warp else each

    def after(self, rows: Floats, rng: np.random.Generator) -> Self:
        """With the episodes of `rows` as well."""
        sampler, stream, lengths = self.sampler, self.stream, self.target.lengths(rows)
        grown = replace(self, steps=self.steps + int(lengths.sum()))
        if len(rows) and self._may_leap(rows):
            whole = sampler.absorb(stream, _counted(rows), len(rows))
            if self._is_near(whole):
                return replace(grown, stream=sampler.settle(whole, rng))
            if leapt := grown._leap(whole.current_table(), rng):
                return leapt
        for part in _growing_parts(lengths, self.steps, rng):
            stream = sampler.settle(sampler.absorb(stream, _counted(rows[part]), len(part)), rng)
        return replace(grown, stream=stream)

    def _may_leap(self, rows: Floats) -> bool:
        """A funnel, which is what a chart is for, has no peak to start from."""
        target = self.target
        if not target.has_gradient or target.discrete.any() or target.chart:
            return False
        if target.dim > MANY_PARAMETERS or self.warp:
            return True
        # Equal episodes are scored once.
        return bool(target.lengths(_counted(rows).rows).sum() >= max(_MANY_STEPS, self.steps))

    def _is_near(self, stream: Stream) -> bool:
        """Jumps between modes need up-to-date approximations, so there less drift is allowed."""
        if self.warp and self.warp.has_jumps and self.sampler.is_stale(stream):
            return False
        return stream.effective_size > _NEAR * self.sampler.size and not stream.watch.due

    @np.errstate(all="ignore")
    def _leap(self, table: Table, rng: np.random.Generator) -> Self | None:
        """New particles for `table`; None where tempering will do better."""
        target, has_many = self.target, self.target.dim > MANY_PARAMETERS
        known = self.particles(resample(self.stream.population.weights, _KNOWN_STARTS, rng))
        modes = find_modes(target, table, self.prior.position, known, rng)
        can_temper = not has_many or self.steps < _STEPS_PER_PARAMETER * target.dim
        if modes is None or (can_temper and not modes.is_complete):
            return None
        fit = self.warped(modes.laplace)
        assert fit.warp
        sample = leap.by_moves if has_many else leap.by_weights
        if not (population := sample(fit.warp, fit.warp.given(*table), fit.sampler.size, rng)):
            return None
        if not modes.is_complete:
            leap.warn("the posterior has more modes than could be sampled")
        watch = Watch(float(table.weights.sum()), lead=modes.lead)
        return replace(fit, stream=fit.sampler.stream_of(population, table, watch))


def _counted(rows: Floats) -> Table:
    return Table(rows, np.ones(len(rows))).merged()


def _growing_parts(lengths: Ints, known: int, rng: np.random.Generator) -> list[Ints]:
    """The episodes in random parts, each of which multiplies the steps so far by `_GROWTH`."""
    order = rng.permutation(len(lengths))
    totals, cuts = known + np.cumsum(lengths[order]), []
    size = (known + lengths.sum()) / _GROWTH
    while size >= max(_FIRST_STEPS, 2 * known):
        cuts.append(int(np.searchsorted(totals, size)))
        size /= _GROWTH
    return [part for part in np.split(order, cuts[::-1]) if len(part)]
