"""Resample, and run Metropolis moves until the particles have forgotten where they were.

A proposal fitted to the very particles that it moves lets a lone particle leave a tail more
easily than another can enter it, which narrows a funnel by a tenth and does worse in a thousand
dimensions. So each half of the particles is guided by the other half.
"""

import numpy as np

from bayesbandit.inference.smc.chains import Chains
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn
from bayesbandit.inference.smc.target import Chart, Density, Target
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats

_FORGOTTEN = 0.3
"""The correlation with the starting places, averaged over coordinates, at which moves stop."""


def rejuvenate(
    target: Target, population: Population, density: Density, rounds: int, rng: np.random.Generator
) -> Population:
    """Equally weighted particles for `density`, after at most `rounds` rounds of moves."""
    source = Chains(target, density, population)
    if target.has_gradient and target.dim > LOW_DIMENSION and not target.chart:
        _ = source.gradient  # once, for both the guides and their resampled copies
    halves = np.array_split(resample(population.weights, population.size, rng), 2)
    parts = [source.select(half) for half in halves]
    # At first the guides are from before resampling, where no particle is a copy.
    others = np.arange(halves[0][-1] + 1, population.size), np.arange(halves[1][0])
    guides = [
        source.select(x, keep_weights=True) if 4 * len(x) > population.size else source
        for x in others
    ]
    steps = [population.step, population.chart_step]
    chart_first, memory = bool(target.chart) and steps[1] > steps[0], _Memory(_stacked(parts))
    for index in range(rounds):
        charted = bool(target.chart) and index % 2 != chart_first
        chart = target.chart if charted else None
        steps[charted] = _run_round(parts, guides, chart, index, steps[charted], rng)
        guides = parts[::-1]
        if memory.after(_stacked(parts)) < _FORGOTTEN and (index or not target.chart):
            break
    moved = drawn(memory.latest[1:], memory.latest[0])
    return Population(*moved[:3], population.log_normaliser, steps[0], steps[1], memory.left)


def _run_round(
    parts: list[Chains],
    guides: list[Chains],
    chart: Chart | None,
    index: int,
    step: float,
    rng: np.random.Generator,
) -> float:
    for part, guide in zip(parts, guides, strict=True):
        if chart:
            charted = part.in_chart(chart)
            step = charted.run_round(index, guide.in_chart(chart), step, rng)
            part.take_over(charted, chart)
        else:
            step = part.run_round(index, guide, step, rng)
    return step


def _stacked(parts: list[Chains]) -> Floats:
    return np.hstack([np.vstack([part.log_density, part.position]) for part in parts])


class _Memory:
    """How much of their starting places the particles still show, in any coordinate."""

    def __init__(self, start: Floats) -> None:
        self.origin = self.latest = start
        self.left = 1.0

    def after(self, current: Floats) -> float:
        variance = current.var(1)
        if (np.square((current - self.latest).mean(1)) > 0.16 * variance).any():
            self.origin = current  # still on their way, so what they have forgotten does not count
        self.latest = current
        distance = np.square(current - self.origin).mean(1)
        correlation = 1 - distance / (variance + self.origin.var(1))
        noise = np.sqrt(2 * np.log(len(current)) / current.shape[1])
        left = max(correlation.mean(), correlation.max() - noise - 0.1)
        self.left = float(np.clip(np.nan_to_num(left, nan=1.0), 0.0, 1.0))
        return self.left
