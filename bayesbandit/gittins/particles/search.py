"""Indices from particles: a quick one to decide on, and a careful one with an error.

The careful one pools batches of new particles. Those are drawn with the emphasis of a quick
index, since at a high discount all hangs on a tail that plain draws would seldom reach.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayesbandit.gittins.particles.finite_arm import Guess, Outcomes, Particles
from bayesbandit.gittins.particles.outcome_counts import recursion_cost, recursive_index
from bayesbandit.gittins.particles.stopping import Earnings, Rule, Schedule
from bayesbandit.inference.progress import progress_bar
from bayesbandit.models.arrays import Floats

Emphasis = Callable[[Floats], Floats]
Batches = Callable[[Emphasis], Iterator[Particles]]
"""Ever new particles of the posterior, as much denser at each value as the emphasis says, and
weighted down to match."""

DEFAULT_ERROR = 0.04
"""In posterior sds."""
_COVERAGE = 0.999
_FEWEST_BATCHES, _MOST_BATCHES = 8, 512
_TELLING_BATCHES = 32  # with fewer, what looks like a bias may be noise
_SIMULATED, _COUNTED = "simulated stopping", "outcome counts"
_ALLOWANCES = {_SIMULATED: 0.005, _COUNTED: 0.002}
"""For the horizon, the cells and the checkpoints, as shares of the sd and of what learning adds."""
_MOST_MISFIT = 0.05  # of outcomes that are used again
_MOST_GUESSES = 5


class _Effort(NamedTuple):
    remaining: float
    """The share of the discounted time that lies past the horizon."""
    draws: int
    """Rewards that the outcomes are found from."""
    cells: int
    particles: int
    """That a path tracks."""
    paths: int
    growth: float
    """Of the pulls, from one checkpoint to the next."""
    loss: float
    """To the index, in sds, from paths that are taken to be safe."""
    recursion: float
    """The most nanoseconds to spend on outcome counts, in place of paths."""

    def horizon(self, discount: float) -> int:
        return max(math.ceil(math.log(self.remaining, discount)), 2) if discount else 2

    def schedule(self, discount: float) -> Schedule:
        return Schedule.of(discount, self.horizon(discount), self.growth, self.loss)

    def outcomes(
        self, particles: Particles, guess: Guess, discount: float, rng: np.random.Generator
    ) -> Outcomes:
        """An outcome that comes once within the horizon must be drawn several times."""
        draws = max(self.draws, 8 * self.horizon(discount))
        return particles.outcomes(guess, draws, self.cells, rng)


_QUICK = _Effort(0.08, 2048, 40, particles=128, paths=384, growth=1.25, loss=0.02, recursion=2e6)
_CAREFUL = _Effort(0.02, 8192, 64, particles=256, paths=1024, growth=1.08, loss=3e-3, recursion=1e8)
_THOROUGH = _CAREFUL._replace(particles=1024)
"""For a posterior that fewer particles would track too coarsely."""


class Estimate(NamedTuple):
    value: float
    error: float
    mean: float
    method: str


class _Batch(NamedTuple):
    """The index lies between what a rule promised and what one earned, but for noise."""

    mean: float
    sd: float
    promised: Earnings
    earned: Earnings
    simulated: bool


class _Pooled(NamedTuple):
    estimate: Estimate
    sd: float
    gap: float
    """Half of what the rules promised beyond what they earned."""
    bias: float
    """The part of the error that more batches would leave, `gap` included."""

    @property
    def bonus(self) -> float:
        return (self.estimate.value - self.estimate.mean) / (self.sd or 1.0)


def quick_index(
    particles: Particles,
    discount: float,
    rng: np.random.Generator,
    bonus: float = 1.0,
    outcomes: Outcomes | None = None,
) -> tuple[float, Outcomes | None]:
    """In sds above the mean, from a guess of that `bonus`; about as exact as the mean is.

    Simulating rewards is the dearest step, so the `outcomes` returned by an earlier call for the
    same arm are used again for as long as they fit.
    """
    if particles.sd == 0 or discount == 0:
        return 0.0, outcomes
    horizon, schedule = _QUICK.horizon(discount), _QUICK.schedule(discount)
    for _ in range(_MOST_GUESSES):
        guess = particles.guess(bonus, discount)
        arm = outcomes and particles.arm(guess, _QUICK.particles, outcomes, rng)
        if not arm or arm.misfit > _MOST_MISFIT:
            outcomes = _QUICK.outcomes(particles, guess, discount, rng)
            arm = particles.arm(guess, _QUICK.particles, outcomes, rng)
        if recursion_cost(arm, horizon) < _QUICK.recursion:
            return recursive_index(arm, discount, horizon).rate, outcomes
        bonus = Rule(arm, guess, schedule).fit(_QUICK.paths, schedule.no_gains(), rng).rate
        if _is_near(guess.bonus, bonus, 0.15):
            break
    return bonus, outcomes


def careful_index(
    batches: Batches, discount: float, tolerance: float | None, rng: np.random.Generator
) -> Estimate:
    """Pool independent batches of particles until their spread allows `tolerance`."""
    source, bonus = _emphasised(batches, discount, rng)
    effort = _CAREFUL
    with progress_bar("narrowing the index", 1.0) as report:
        for _ in range(_MOST_GUESSES):  # start again while the effort or the guess falls short
            solutions = _solutions(source, bonus, discount, effort, rng)
            pooled = _pool(done := list(itertools.islice(solutions, _FEWEST_BATCHES)))
            guessed, bonus, aim = bonus, pooled.bonus, tolerance or DEFAULT_ERROR * pooled.sd
            if effort is _CAREFUL and pooled.gap > aim / 2:
                effort = _THOROUGH
            elif pooled.estimate.method == _COUNTED or _is_near(guessed, bonus, 0.04):
                break
        while True:
            # More batches cannot remove a bias, so they stop once it is most of the error.
            floor = 1.5 * pooled.bias if len(done) >= _TELLING_BATCHES else 0.0
            wanted = max(tolerance or DEFAULT_ERROR * pooled.sd, floor)
            error, spent = pooled.estimate.error, len(done) / _MOST_BATCHES
            if error <= wanted or spent >= 1:
                return pooled.estimate
            report(max(spent, (wanted / error) ** 2))
            done += itertools.islice(solutions, _FEWEST_BATCHES // 2)
            pooled = _pool(done)


def _is_near(guessed: float, found: float, share: float) -> bool:
    """A rule that goes by a wrong guess of the index earns less, and would not show it."""
    return abs(found - guessed) < share * (1 + found)


def _emphasised(
    batches: Batches, discount: float, rng: np.random.Generator
) -> tuple[Iterator[Particles], float]:
    """Batches that visit the values which matter, and a guess of the index."""
    source, bonus = batches(np.ones_like), 1.0
    for _ in range(2):  # the second guess has seen the tail
        for particles in itertools.islice(source, _MOST_BATCHES // 8):
            if particles.sd > 0:  # or else a rare value may not have come yet
                break
        bonus = quick_index(particles, discount, rng, bonus)[0]
        source = batches(particles.emphasis(particles.guess(bonus, discount)))
    return source, bonus


def _solutions(
    source: Iterator[Particles],
    bonus: float,
    discount: float,
    effort: _Effort,
    rng: np.random.Generator,
) -> Iterator[_Batch]:
    """A rule is fitted to the paths of one batch and of all before it, and scored on the next."""
    horizon, schedule = effort.horizon(discount), effort.schedule(discount)
    gains = schedule.no_gains()
    for particles in source:
        others, promised, earned = particles, Earnings(0.0, 1.0), Earnings(0.0, 1.0)
        if particles.sd > 0 and discount > 0:
            guess = particles.guess(bonus, discount)
            outcomes = effort.outcomes(particles, guess, discount, rng)
            arm = particles.arm(guess, effort.particles, outcomes, rng)
            if recursion_cost(arm, horizon) < effort.recursion:
                # No score checks this, so it takes more particles.
                arm = particles.arm(guess, _THOROUGH.particles, outcomes, rng)
                promised = earned = recursive_index(arm, discount, horizon)
            else:
                rule, others = Rule(arm, guess, schedule), next(source)
                promised = rule.fit(effort.paths, gains, rng)
                scored = others.arm(guess, effort.paths, outcomes, rng)
                earned = rule.score(scored, 2 * effort.paths, rng)
        yield _Batch(
            (particles.mean + others.mean) / 2,
            particles.sd,
            promised._replace(rate=particles.mean + particles.sd * promised.rate),
            earned._replace(rate=others.mean + others.sd * earned.rate),
            others is not particles,
        )


def _pool(batches: list[_Batch]) -> _Pooled:
    means, sds, promises, earnings, simulated = map(np.array, zip(*batches, strict=True))
    indices, times = np.array([promises, earnings]).T  # each [batches, 2]
    # An index is a ratio of reward to time: numerators and denominators are pooled apart.
    shares, count = times / times.sum(axis=0), len(batches)
    promised, earned = both = (shares * indices).sum(axis=0)
    value, mean, sd = both.mean(), means.mean(), math.sqrt(np.mean(sds**2) + means.var())
    misses = (shares * (indices - both)).mean(axis=1)
    standard_error = np.linalg.norm(misses) * math.sqrt(count / (count - 1))
    method = _SIMULATED if simulated.any() else _COUNTED
    gap = max(promised - earned, 0.0) / 2
    bias = gap + _ALLOWANCES[method] * (sd + abs(value - mean))
    error = stdtrit(count - 1, (1 + _COVERAGE) / 2) * standard_error + bias
    estimate = Estimate(float(max(value, mean)), float(error), float(mean), method)
    return _Pooled(estimate, sd, gap, bias)
