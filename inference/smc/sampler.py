"""The steps of a stream: take rows, forget, refresh. Each is a pure function of its arguments."""

import math
import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np

from bayesbandit.inference.smc import modes
from bayesbandit.inference.smc.faults import far_and_wide, without_faults
from bayesbandit.inference.smc.importance import from_mixture
from bayesbandit.inference.smc.population import Population, default_size, drawn, subset
from bayesbandit.inference.smc.stream import Stream, Table, Watch, weigh
from bayesbandit.inference.smc.surrogate import cheapened
from bayesbandit.inference.smc.target import Density, Target
from bayesbandit.inference.smc.tempering import SETTLED_ROWS, renew, temper
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats

_UNEVEN = 0.35
"""The effective share of the particles at which a refresh is due."""
_FADED = 0.7
"""Weights cannot show that a posterior has widened, so this much forgetting is a refresh too."""
_RESTARTED = 0.25
"""With less left of the rows' weight, the prior is a better start than the particles."""
_FORGOTTEN = 2.0**-20
"""A row is dropped when forgetting has left it less weight than this."""
_SLACK = 0.2
"""The nats by which a row may be predicted worse than usual before that counts as surprise."""
_UNMIXED = 0.75
"""The correlation that moves may leave before a read warns."""
_MAX_RESTARTS, _EVIDENCE_RUNS = 3, 4
_SUBSAMPLE_GROWTH = 4

# Hopeless proposals overflow, and are then rejected.
_quiet = np.errstate(all="ignore")


class AccuracyWarning(UserWarning):
    """The sampler could not confirm that its draws are as accurate as usual."""


class Sampler:
    def __init__(self, target: Target, rng: np.random.Generator, size: int | None = None) -> None:
        self.target, self.size = target, size or default_size(target)
        self.prior = self._sample_prior(rng)
        self._nothing = Table(np.empty((0, target.width)), np.empty(0))

    @_quiet
    def _sample_prior(self, rng: np.random.Generator) -> Population:
        target = self.target
        position = target.draw_source(self.size, rng)
        log_density = target.source_density(position, False).log_density
        usable = (log_density > -np.inf) & np.isfinite(position).all(0)
        if not usable.any():
            raise ValueError("the model's prior has no finite density at its own draws")
        chosen = resample(usable.astype(float), self.size, rng)
        population = drawn(subset(position, chosen), log_density[chosen])
        if not target.has_factors:
            return population
        return self._carry(population, target.source_density, target.prior, None, rng)

    def start(self) -> Stream:
        return self.stream_of(self.prior, self._nothing, Watch())

    @_quiet
    def stream_of(self, population: Population, table: Table, watch: Watch) -> Stream:
        """A stream whose particles are up to date."""
        log_prior, usual_fit = population.log_density, -math.inf
        if len(table.rows):
            log_prior = self.target.prior(population.position, False).log_density
            fits = population.weights * (population.log_density - log_prior)
            usual_fit = float(np.nansum(fits) / table.weights.sum())
        weighed = population.log_weights, *weigh(population.log_weights)
        return Stream(population, table, log_prior, usual_fit, *weighed, [], watch=watch)

    def absorb(self, stream: Stream, new: Table, weight: float) -> Stream:
        """Reweight by the `new` rows, of total `weight`. A RowError names one that cannot be."""
        change = self.target.total_log_likelihood(stream.population.position, *new)
        log_weights = stream.log_weights + change
        cumulative, log_mass, size = weigh(log_weights)
        if not size > 0:
            log_weights = without_faults(self.target, self.prior, stream, new.rows, log_weights)
            cumulative, log_mass, size = weigh(log_weights)
        searched, arrived, surprise, lead = stream.watch
        if stream.usual_fit > -math.inf:
            surprise += weight * (stream.usual_fit - _SLACK) - (log_mass - stream.log_mass)
        del stream.pending[stream.n_pending :]
        stream.pending.append(
            new if stream.fade == 1 else Table(new.rows, new.weights / stream.fade)
        )
        # By position, since `_replace` would be a good part of a row's cost.
        as_refreshed = stream.population, stream.table, stream.log_prior, stream.usual_fit
        weighed = log_weights, cumulative, log_mass, size
        watch = Watch(searched, arrived + weight, max(surprise, 0.0), lead)
        return Stream(
            *as_refreshed, *weighed, stream.pending, stream.n_pending + 1, stream.fade, watch
        )

    @_quiet
    def decay(self, stream: Stream, factor: float) -> Stream:
        """Multiply the weight of every row by `factor`."""
        if stream.is_empty:
            return stream
        fit = stream.at_present() - stream.log_prior
        faded = stream.reweighted(
            stream.log_weights + np.where(fit > -np.inf, (factor - 1) * fit, 0)
        )
        searched, _, _, lead = stream.watch
        lead = lead * factor if lead < math.inf else lead
        watch = stream.watch._replace(searched=searched * factor, lead=lead)
        return faded._replace(fade=stream.fade * factor, watch=watch)

    def is_stale(self, stream: Stream) -> bool:
        """Whether the particles no longer serve until they are refreshed."""
        return stream.effective_size < _UNEVEN * self.size or stream.fade < _FADED

    @_quiet
    def refresh(self, stream: Stream, rng: np.random.Generator) -> Stream:
        """New, evenly weighted particles."""
        table = stream.current_table()
        at_end: Floats | None = stream.at_present()
        if stream.fade < 1 and not (kept := table.weights > _FORGOTTEN).all():
            table, at_end = Table(table.rows[kept], table.weights[kept]), None
        population, known = stream.population, stream.table
        if stream.fade < _RESTARTED or not stream.effective_size > 0:
            population, known, at_end = self.prior, self._nothing, None
        for stage in [*_subsamples(self.target.dim, known, table, rng), table]:
            start, end = self.target.given(*known), self.target.given(*stage)
            is_one_step = stage is table and known is stream.table
            population = self._carry(population, start, end, at_end if is_one_step else None, rng)
            known = stage
        return self.stream_of(population, table, stream.watch)

    @_quiet
    def search(self, stream: Stream, rng: np.random.Generator, thorough: bool) -> Stream:
        """Look for modes that the particles have missed. If there are none, they stay the same."""
        target, table = self.target, stream.current_table()
        density, watch = target.given(*table), Watch(float(table.weights.sum()))
        population = stream.population.reweighted(stream.at_present())
        for _ in range(_MAX_RESTARTS):
            found, lead = modes.missed_modes(
                target, population, density, self.prior.position, thorough, rng
            )
            if found is None:
                break
            restarted, arrived = modes.restart(target, found, density, self.size, rng)
            if arrived:
                population, stream = restarted, self.stream_of(restarted, table, watch)
            thorough = True
        return stream._replace(watch=watch._replace(lead=lead))

    def settle(self, stream: Stream, rng: np.random.Generator, used_up: bool = False) -> Stream:
        """Do whatever upkeep is due."""
        if used_up or self.is_stale(stream):
            stream = self.refresh(stream, rng)
        watch = stream.watch
        return self.search(stream, rng, thorough=watch.has_leapt) if watch.due else stream

    def catch_up(self, settled: Stream, snapshot: Stream, present: Stream) -> Stream:
        """`settled`, which was made from `snapshot`, with all that `present` has seen since."""
        if present.fade != snapshot.fade:
            settled = self.decay(settled, present.fade / snapshot.fade)
        since = self._nothing.merged(*present.pending[snapshot.n_pending : present.n_pending])
        weights = since.weights * present.fade
        return self.absorb(settled, Table(since.rows, weights), float(weights.sum()))

    def generations(self, stream: Stream, rng: np.random.Generator) -> Iterator[Population]:
        """Ever new populations for the stream's posterior, all but independent of each other."""
        return self._renewals(self._checked(stream, rng), rng)

    def _checked(self, stream: Stream, rng: np.random.Generator) -> Stream:
        stream = self.refresh(stream, rng)
        return self.search(stream, rng, thorough=True) if stream.watch.arrived else stream

    def _renewals(self, stream: Stream, rng: np.random.Generator) -> Iterator[Population]:
        population, density = stream.population, self.target.given(*stream.table)
        while True:
            yield population
            with np.errstate(all="ignore"):
                population = renew(self.target, population, density, rng)

    def draw(self, stream: Stream, count: int, rng: np.random.Generator) -> Floats:
        """`count` positions from the stream's posterior, in random order."""
        stream, needed, at_once = self._checked(stream, rng), math.ceil(count / self.size), None
        if needed > 1:
            with np.errstate(all="ignore"):
                density = self.target.given(*stream.table)
                density = cheapened(density, stream.population, len(stream.table.rows))
                at_once = from_mixture(stream.population, density, rng, count)
        populations = [at_once] if at_once else [*islice(self._renewals(stream, rng), needed)]
        warn_if_unmixed(populations)
        weights = np.concatenate([population.weights for population in populations])
        chosen = rng.permutation(resample(weights, count, rng))
        return subset(np.hstack([population.position for population in populations]), chosen)

    def log_evidence(self, stream: Stream, rng: np.random.Generator) -> float:
        """The log marginal likelihood: to about 0.02 in few dimensions, and 0.5 in dozens."""
        populations = islice(self.generations(stream, rng), _EVIDENCE_RUNS)
        return float(np.mean([p.log_normaliser for p in populations])) - self.prior.log_normaliser

    def _carry(
        self,
        population: Population,
        start: Density,
        end: Density,
        at_end: Floats | None,
        rng: np.random.Generator,
    ) -> Population:
        target, arrived = self.target, False
        at_end = end(population.position, False).log_density if at_end is None else at_end
        if (at_end + population.log_weights > -np.inf).any():
            population, arrived = temper(target, population, start, end, at_end, rng)
        else:
            position = far_and_wide(self.prior, population, rng)
            population = drawn(position, end(position, False).log_density)
            if not (population.log_density > -np.inf).any():
                raise ValueError("no parameters of the model can explain all the rows together")
        if not arrived and (mixture := modes.distant_modes(target, population, end, rng)):
            population, arrived = modes.restart(target, mixture, end, self.size, rng)
        if not arrived:
            raise ValueError(
                "the sampler could not reach the posterior: it may be improper, or the rows may be "
                "all but impossible under the model"
            )
        return population


def warn_if_unmixed(populations: list[Population]) -> None:
    memory = float(np.mean([population.memory for population in populations]))
    if memory > _UNMIXED:
        warnings.warn(
            f"the sampler mixes slowly on this posterior (a correlation of {memory:.2f} is left "
            "after its moves), so these draws may be inaccurate. Separate modes, or parameters "
            "that the data cannot tell apart, are the usual causes.",
            AccuracyWarning,
            stacklevel=6,
        )


def _subsamples(dim: int, known: Table, table: Table, rng: np.random.Generator) -> list[Table]:
    """Growing random parts of a large `table`, so that most tempering steps are cheap."""
    # A part with few rows for each parameter would leave the long way still to go.
    least = max(SETTLED_ROWS, _SUBSAMPLE_GROWTH * dim, 2 * len(known.rows))
    size, sizes = len(table.rows), []
    while (size := size // _SUBSAMPLE_GROWTH) >= least:
        sizes.append(size)
    order = rng.permutation(len(table.rows) if sizes else 0)
    return [Table(table.rows[order[:size]], table.weights[order[:size]]) for size in sizes[::-1]]
