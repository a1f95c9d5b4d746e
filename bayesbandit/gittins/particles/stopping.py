"""The index of any arm, by simulated optimal stopping.

Each path draws a particle and then outcomes from it, and tracks the posterior that they lead to.
At geometrically spaced checkpoints it is ranked by its *odds*: the expected shortfall of its value
from a guess of the index, over the expected excess. A rule is a last rank that goes on, for each
checkpoint, fitted backward from the horizon as Andersen (2000) does for Bermudan options.

The fitted index is optimistic, as its paths come from the very particles that are tracked. The
rule's score on other particles, by their own values, is pessimistic. A path ends once its fate is
clear, which for most is within a few pulls; until then a checkpoint costs it about the tracked
particles times the distinct outcomes since the last.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesbandit.gittins.particles.finite_arm import FiniteArm, Guess
from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

Singles = NDArray[np.float32]
Counts = NDArray[np.uint32]

_RANKS = 128
"""Even odds are halfway. Past the last, not even a pull that revealed all would be worth making."""
_GUIDES = 256  # starting points for the search of a cumulative distribution
_PROBATION = 8  # pulls
_MOST_FITS, _SETTLED = 8, 2e-3  # the second in sds


class Schedule(NamedTuple):
    discount: float
    checkpoints: Ints
    elapsed: Floats
    """The discounted time up to each checkpoint, and last that of going on for ever."""
    negligible: Floats
    """At each checkpoint, the shortfall below which a path that is ahead is all but safe."""

    @classmethod
    def of(cls, discount: float, horizon: int, growth: float, loss: float) -> Self:
        """Letting safe paths go on for ever lowers the index by less than about `loss`."""
        steps = growth ** np.arange(math.log(horizon, growth))
        checkpoints = np.unique(np.r_[steps, horizon].astype(np.int64))
        left = np.r_[discount**checkpoints, 0.0]
        return cls(discount, checkpoints, (1 - left) / (1 - discount), loss / left[:-1].clip(1e-99))

    def no_gains(self) -> Floats:
        """A table for what going on has gained, by checkpoint and rank."""
        return np.zeros((len(self.checkpoints), _RANKS))


class Earnings(NamedTuple):
    rate: float
    """The reward per unit of discounted time: for the best rule, the index."""
    time: float


class _Tracker(NamedTuple):
    log_weights: Singles
    excess: Singles
    shortfall: Singles
    log_chances: Singles
    """[outcomes, particles]."""


class _Paths(NamedTuple):
    particles: Ints
    """Ascending."""
    weights: Floats
    ends: Ints
    """The checkpoint at which each stops; one past the last if it never does."""
    ranks: NDArray[np.uint8]
    """[paths, checkpoints], up to each path's end."""
    leads: Singles
    """Of the posterior mean over the guess, likewise."""


class Rule:
    """When to stop, by a posterior over the particles of `tracked`. Until fitted, it stops only
    where there is no hope."""

    def __init__(self, tracked: FiniteArm, guess: Guess, schedule: Schedule) -> None:
        self._tracked, self._guess, self._schedule = tracked, guess, schedule
        self._thresholds = np.full(len(schedule.checkpoints), _RANKS - 1)
        # Another arm may have one more outcome, for rewards that were never drawn.
        log_chances = np.zeros((tracked.chances.shape[1] + 1, len(tracked.weights)), np.float32)
        log_chances[:-1] = np.log(tracked.chances.T.clip(1e-30, 1))
        self._tracker = _Tracker(
            np.log(tracked.weights.clip(1e-300, 1)).astype(np.float32),
            (tracked.values - guess.bonus).clip(0).astype(np.float32),
            (guess.bonus - tracked.values).clip(0).astype(np.float32),
            log_chances,
        )

    def fit(self, count: int, gains: Floats, rng: np.random.Generator) -> Earnings:
        """To `count` paths of the tracked particles, by Dinkelbach's (1967) iteration.

        `gains` are those of earlier rules with the same guess, and these paths' are added.
        """
        paths = self._simulate(self._tracked, count, rng)
        index, first = self._guess.bonus, self._schedule.elapsed[0]
        spans, earlier = np.diff(self._schedule.elapsed), gains.copy()
        best = Earnings(-math.inf, first)
        for _ in range(_MOST_FITS):
            gains[:] = earlier
            gain, time = _fit(paths, spans, index - self._guess.bonus, gains, self._thresholds)
            step = (gain - first * index) / (first + time)
            # Thresholds are fitted one at a time, so a later rule may earn less.
            best = max(best, Earnings(index + step, first + time))
            if abs(best.rate - index) < _SETTLED:
                break
            index = best.rate
        return best

    def score(self, arm: FiniteArm, count: int, rng: np.random.Generator) -> Earnings:
        """On `count` paths of `arm`, which has the same outcomes."""
        paths, first = self._simulate(arm, count, rng), self._schedule.elapsed[0]
        later = paths.weights * (self._schedule.elapsed[paths.ends] - first)
        time = first + later.sum()
        return Earnings(later @ arm.values[paths.particles] / time, time)

    def _simulate(self, arm: FiniteArm, count: int, rng: np.random.Generator) -> _Paths:
        shape = count, len(self._thresholds)
        paths = _Paths(
            *self._guess.draw(arm.weights, arm.values, count, rng),
            np.full(count, len(self._thresholds)),
            np.empty(shape, np.uint8),
            np.empty(shape, np.float32),
        )
        _track(self._tracker, self._schedule, self._thresholds, arm.chances, rng.random(), paths)
        return paths


@kernel(fastmath=True)
def _track(
    tracker: _Tracker,
    schedule: Schedule,
    thresholds: Ints,
    chances: Floats,
    seed: float,
    paths: _Paths,
) -> None:
    """Fill in the ends, ranks and leads of `paths`."""
    state, outcomes = variates.stream(seed), chances.shape[1]
    cumulative, guide = np.empty(outcomes), np.zeros(_GUIDES, np.uint32)
    counts, came = np.zeros(outcomes, np.uint32), np.zeros(outcomes + 1, np.uint32)
    log_weights, hopeless = np.empty_like(tracker.log_weights), -math.log(1 - schedule.discount)
    for path, particle in enumerate(paths.particles):
        if path == 0 or particle != paths.particles[path - 1]:
            _fill_guide(chances[particle], cumulative, guide)
        for at in range(len(log_weights)):
            log_weights[at] = tracker.log_weights[at]
        pulls = last_doubt = 0
        for checkpoint, due in enumerate(schedule.checkpoints):
            distinct = 0
            for _ in range(due - pulls):
                state, uniform = variates.uniform(state)
                outcome = guide[np.uint32(uniform * _GUIDES)]
                while cumulative[outcome] < uniform:
                    outcome = np.uint32(outcome + 1)
                came[distinct] = outcome
                distinct += counts[outcome] == 0
                counts[outcome] += 1
            for each in range(distinct):
                outcome = came[each]
                count, counts[outcome] = np.float32(counts[outcome]), 0
                for at in range(len(log_weights)):
                    log_weights[at] += count * tracker.log_chances[outcome, at]
            excess, shortfall = _expectations(log_weights, tracker.excess, tracker.shortfall)
            pulls, rank = due, _rank(excess, shortfall, hopeless)
            if rank > thresholds[checkpoint]:
                paths.ends[path] = checkpoint
                break
            if shortfall >= min(excess, schedule.negligible[checkpoint]):
                last_doubt = pulls
            # So few particles can be sure by mistake: a path must stay safe for a while.
            is_safe = pulls > last_doubt + _PROBATION
            for later in range(checkpoint, len(thresholds) if is_safe else checkpoint + 1):
                paths.ranks[path, later], paths.leads[path, later] = rank, excess - shortfall
            if is_safe:
                break


@kernel(inline="always")
def _fill_guide(chances: Floats, cumulative: Floats, guide: Counts) -> None:
    """Where to start the search of `cumulative` for a number in each equal part of [0, 1]."""
    start, total = 0, 0.0
    for outcome in range(len(chances)):
        total += chances[outcome]
        cumulative[outcome] = total if outcome + 1 < len(chances) else 1.0
        end = min(int(cumulative[outcome] * _GUIDES) + 1, _GUIDES)
        for part in range(start, end):
            guide[part] = outcome
        start = end


@kernel(fastmath=True, inline="always")
def _expectations(log_weights: Singles, first: Singles, second: Singles) -> tuple[float, float]:
    """Also shifts `log_weights`, none of them positive, up to 0, which keeps their precision."""
    # Negative numbers are ordered as their bits are, and only the integer search is vectorised.
    least = np.uint32(2**32 - 1)
    for at in range(len(log_weights)):
        least = min(least, np.float32(log_weights[at]).view(np.uint32))
    peak = np.uint32(least).view(np.float32)
    total = of_first = of_second = np.float32(0)
    for at in range(len(log_weights)):
        log_weights[at] -= peak
        weight = _exp(log_weights[at])
        total += weight
        of_first += weight * first[at]
        of_second += weight * second[at]
    return float(of_first / total), float(of_second / total)


@kernel(fastmath=True, inline="always")
def _exp(x: np.float32) -> np.float32:
    """For x <= 0. Unlike the library's, this one is vectorised."""
    x = max(x, np.float32(-32)) * np.float32(1 / 64)
    power = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
    for _ in range(6):
        power *= power
    return power


@kernel(fastmath=True, inline="always")
def _rank(excess: float, shortfall: float, hopeless: float) -> int:
    """By the log odds, more finely near 0. From `hopeless` on, it is past the last."""
    share = math.log((shortfall + 1e-30) / (excess + 1e-30)) / hopeless
    return int(_RANKS / 2 * (1 + math.copysign(math.sqrt(min(abs(share), 1.0)), share)))


@kernel(fastmath=True)
def _fit(
    paths: _Paths, spans: Floats, raised: float, gains: Floats, thresholds: Ints
) -> tuple[float, float]:
    """Add to `gains` and fill in `thresholds`, for retiring on the guess plus `raised`; the gain
    and the time that they give from the first checkpoint on."""
    gain, time = np.zeros(len(paths.ends)), np.zeros(len(paths.ends))
    for checkpoint in range(len(spans) - 1, -1, -1):
        live = np.flatnonzero(paths.ends > checkpoint)
        for path in live:
            span = paths.weights[path] * spans[checkpoint]
            gain[path] += span * (paths.leads[path, checkpoint] - raised)
            time[path] += span
            gains[checkpoint, paths.ranks[path, checkpoint]] += gain[path]
        last = thresholds[checkpoint] = gains[checkpoint].cumsum().argmax()
        for path in live:
            if paths.ranks[path, checkpoint] > last:
                gain[path] = time[path] = 0.0
    return gain.sum(), time.sum()
