"""Resample, and run Metropolis moves until the particles have forgotten where they were.

A proposal fitted to the very particles that it moves lets a lone particle leave a tail more
easily than another can enter it, which narrows a funnel by a tenth and does worse in a thousand
dimensions. So each half of the particles is guided by the other half.

Where the target has a chart, rounds alternate between it and the target's own coordinates, or
those of a funnel.
"""

import numpy as np

from bayesbandit.inference.smc.funnel import fit_chart
from bayesbandit.inference.smc.moves.chains import Chains
from bayesbandit.inference.smc.moves.hamiltonian import Pace
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn
from bayesbandit.inference.smc.target import Chart, Density, Target
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats

_FORGOTTEN = 0.3
"""The correlation with the starting places, averaged over coordinates, at which moves stop."""
_DRIFT = 0.4
"""In sds. A mean that moves this far in a round is still on its way."""
_OWN_ALLOWANCE, _CHART_ALLOWANCE = 1.5, 4.0
"""The chart's is larger, since other coordinates look easy when the particles miss a neck."""
_FENCE = 2.0
"""In interquartile ranges. Further out, a few particles would make up a whole correlation."""


def rejuvenate(
    target: Target, population: Population, density: Density, rounds: int, rng: np.random.Generator
) -> Population:
    """Equally weighted particles for `density`, after at most `rounds` rounds of moves."""
    own, charted = (
        Pace(population.step, _OWN_ALLOWANCE),
        Pace(population.chart_step, _CHART_ALLOWANCE),
    )
    turns: list[tuple[Chart | None, Pace]] = [(fit_chart(target, population, density), own)]
    if target.chart:
        turns.insert(charted.step < own.step, (target.chart, charted))
        own.rival, charted.rival = charted, own
    source = Chains(target, density, population)
    if target.has_gradient and target.dim > LOW_DIMENSION and not turns[0][0]:
        source.gradient()  # once, for both the guides and their resampled copies
    parts, guides = _halves(source, rng)
    memory = _Memory(parts)
    for index in range(rounds):
        useful = [(chart, pace) for chart, pace in turns if not pace.is_hopeless]
        chart, pace = useful[index % len(useful)]
        for part, guide in zip(parts, guides, strict=True):
            part.run_round(index, guide, chart, pace, rng)
        guides = parts[::-1]
        if memory.after(parts) < _FORGOTTEN and index + 1 >= len(useful):
            break
    moved = _stacked(parts)
    return drawn(moved[1:], moved[0])._replace(
        log_normaliser=population.log_normaliser,
        step=own.step,
        chart_step=charted.step,
        memory=memory.left,
    )


def _halves(source: Chains, rng: np.random.Generator) -> tuple[list[Chains], list[Chains]]:
    """The resampled halves, and their first guides: from before that, where none is a copy."""
    size = source.start.size
    halves = np.array_split(resample(source.start.weights, size, rng), 2)
    others = np.arange(halves[0][-1] + 1, size), np.arange(halves[1][0])
    guides = [source.select(x, keep_weights=True) if 4 * len(x) > size else source for x in others]
    return [source.select(half) for half in halves], guides


class _Memory:
    """How much of their starting places the particles still show, in any coordinate."""

    def __init__(self, parts: list[Chains]) -> None:
        start = _stacked(parts)
        some = np.sort(start[:, :: max(start.shape[1] // 64, 1)])
        low, high = some[:, [some.shape[1] // 4]], some[:, [-(some.shape[1] // 4) - 1]]
        reach = np.where(high > low, _FENCE * (high - low), np.inf)
        self.fences = low - reach, high + reach
        self.origin = self.latest = start.clip(*self.fences)
        self.left = 1.0

    def after(self, parts: list[Chains]) -> float:
        current = _stacked(parts).clip(*self.fences)
        variance = current.var(1)
        if (np.square((current - self.latest).mean(1)) > _DRIFT**2 * variance).any():
            self.origin = current  # what they have forgotten on the way does not count
        self.latest = current
        distance = np.square(current - self.origin).mean(1)
        correlation = 1 - distance / (variance + self.origin.var(1))
        largest_by_chance = np.sqrt(2 * np.log(len(current)) / current.shape[1]) + 0.1
        left = max(correlation.mean(), correlation.max() - largest_by_chance)
        self.left = float(np.clip(np.nan_to_num(left, nan=1.0), 0.0, 1.0))
        return self.left


def _stacked(parts: list[Chains]) -> Floats:
    return np.hstack([np.vstack([part.log_density, part.position]) for part in parts])
