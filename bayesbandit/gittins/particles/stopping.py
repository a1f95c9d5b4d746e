"""The index of any arm, by simulated optimal stopping.

Each path draws a particle and then outcomes from it, and tracks the posterior that they lead to.
At geometrically spaced checkpoints, a path stops if its posterior mean lies too many posterior sds
below the retirement reward. The thresholds are fitted backward from the horizon, as Andersen
(2000) does for Bermudan options; for the conjugate families the best rule is of this form. The
fitted index is optimistic. Scoring the rule on new paths, by their particles' own values, is not.
The cost is paths * horizon * tracked particles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesbandit.gittins.calibration import calibrate
from bayesbandit.gittins.particles.finite_arm import FiniteArm
from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

Singles = NDArray[np.float32]

_THRESHOLDS = 64
_GUIDES = 256


class Paths(NamedTuple):
    weights: Floats
    values: Floats
    """Of the particles that the paths were drawn from."""
    means: Floats
    """[checkpoints, paths]."""
    precisions: Floats
    """1 / sd, [checkpoints, paths]."""
    checkpoints: Ints


class Rule(NamedTuple):
    retirement: float
    """The fitted index."""
    thresholds: Ints
    """The last `_rank` that goes on, at each checkpoint."""


class _Tracker(NamedTuple):
    log_weights: Singles
    values: Singles
    log_chances: Singles
    """[outcomes, particles]."""


def checkpoints(horizon: int, growth: float) -> Ints:
    steps = growth ** np.arange(np.log(horizon) / np.log(growth))
    return np.unique(np.r_[steps, horizon].astype(np.int64))


def simulate_paths(
    arm: FiniteArm, tracked: FiniteArm, count: int, times: Ints, rng: np.random.Generator
) -> Paths:
    """Paths from the particles of `arm`, with posteriors over those of `tracked`."""
    particles, weights = arm.draw(count, rng)
    tracker = _Tracker(
        np.log(tracked.weights.clip(1e-300, 1)).astype(np.float32),
        tracked.values.astype(np.float32),
        np.log(tracked.chances.T.clip(1e-30, 1)).astype(np.float32, order="C"),
    )
    cumulative = arm.chances.cumsum(axis=1)
    cumulative[:, -1] = 1.0
    means, precisions = _track(tracker, cumulative, particles, times, rng.random())
    return Paths(weights, arm.values[particles], means, precisions, times)


def fit_rule(paths: Paths, discount: float) -> Rule:
    first, spans = _spans(paths.checkpoints, discount)
    thresholds = np.empty(len(spans), np.int64)

    def gains(_: object, retirement: Floats) -> tuple[Floats, Floats]:
        gain, time = _fit(paths, spans, retirement[0], thresholds)
        return gain - first * retirement, np.array([time + first])

    index = calibrate(gains, np.zeros(1), np.ones(1), discount, np.array([5e-3])).value
    gains(None, index)
    return Rule(float(index[0]), thresholds)


def score_rule(rule: Rule, paths: Paths, discount: float) -> tuple[float, float]:
    """The reward per unit of discounted time that `rule` earns on `paths`, and that time."""
    first, spans = _spans(paths.checkpoints, discount)
    ranks = _ranks(paths.means.ravel(), paths.precisions.ravel(), rule.retirement)
    going = np.logical_and.accumulate(ranks.reshape(len(spans), -1) <= rule.thresholds[:, None])
    later = paths.weights * (spans @ going)
    time = first + later.sum()
    return float(later @ paths.values / time), float(time)


def _spans(times: Ints, discount: float) -> tuple[float, Floats]:
    """The discounted time before the first checkpoint, and from each to the next or for ever."""
    spans = -np.diff(np.r_[1.0, discount**times, 0.0]) / (1 - discount)
    return spans[0], spans[1:]


@kernel(fastmath=True)
def _track(
    tracker: _Tracker, cumulative: Floats, particles: Ints, times: Ints, seed: float
) -> Floats:
    """The means and precisions, [2, checkpoints, paths]."""
    moments = np.empty((2, len(times), len(particles)))
    state, outcomes = variates.stream(seed), cumulative.shape[1]
    guide, counts = np.zeros(_GUIDES, np.uint32), np.zeros(outcomes, np.uint32)
    came = np.zeros(outcomes + 1, np.uint32)
    for path, particle in enumerate(particles):
        log_weights, own = tracker.log_weights.copy(), cumulative[particle]
        if path == 0 or particle != particles[path - 1]:
            _fill_guide(own, guide)
        for checkpoint in range(len(times)):
            distinct = 0
            for _ in range(times[checkpoint] - (times[checkpoint - 1] if checkpoint else 0)):
                state, uniform = variates.uniform(state)
                outcome = guide[np.uint32(uniform * _GUIDES)]
                while own[outcome] < uniform:
                    outcome = np.uint32(outcome + 1)
                came[distinct] = outcome
                distinct += counts[outcome] == 0
                counts[outcome] += 1
            for outcome in came[:distinct]:
                count, counts[outcome] = np.float32(counts[outcome]), 0
                for at in range(len(log_weights)):
                    log_weights[at] += count * tracker.log_chances[outcome, at]
            mean, variance = _moments(log_weights, tracker.values)
            moments[0, checkpoint, path] = mean
            moments[1, checkpoint, path] = 1 / np.sqrt(max(np.float64(variance), 1e-6))
    return moments


@kernel
def _fill_guide(cumulative: Floats, guide: NDArray[np.uint32]) -> None:
    """Where to start the search for a uniform number in each equal part of [0, 1]."""
    start = 0
    for outcome in range(len(cumulative)):
        end = min(int(cumulative[outcome] * _GUIDES) + 1, _GUIDES)
        for part in range(start, end):
            guide[part] = outcome
        start = end


@kernel(fastmath=True)
def _moments(log_weights: Singles, values: Singles) -> tuple[np.float32, np.float32]:
    """Also shifts `log_weights`, none of them positive, up to 0, which keeps their precision."""
    # Negative numbers are ordered as their bits are, and only the integer search is vectorised.
    least = np.uint32(2**32 - 1)
    for at in range(len(values)):
        least = min(least, np.float32(log_weights[at]).view(np.uint32))
    peak = np.uint32(least).view(np.float32)
    total = first = second = np.float32(0)
    for at in range(len(values)):
        log_weights[at] -= peak
        weight = _exp(log_weights[at])
        total += weight
        first += weight * values[at]
        second += weight * values[at] * values[at]
    return first / total, second / total - (first / total) ** 2


@kernel(fastmath=True, inline="always")
def _exp(x: np.float32) -> np.float32:
    """For x <= 0. Unlike the library's, this one is vectorised."""
    x = max(x, np.float32(-32)) * np.float32(1 / 64)
    power = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
    for _ in range(6):
        power *= power
    return power


@kernel(fastmath=True)
def _ranks(means: Floats, precisions: Floats, retirement: float) -> Ints:
    """0 for a mean above `retirement`, and more the more sds it is below. The start is halfway."""
    ranks = np.empty(len(means), np.int64)
    for path in range(len(means)):
        behind = max((retirement - means[path]) * precisions[path], 0.0)
        ranks[path] = int((_THRESHOLDS - 1) * behind / (behind + retirement + 1e-12))
    return ranks


@kernel(fastmath=True)
def _fit(paths: Paths, spans: Floats, retirement: float, thresholds: Ints) -> tuple[float, float]:
    """Fill in `thresholds`; the gain and the time that they give from the first checkpoint on."""
    gain, time = np.zeros(len(paths.weights)), np.zeros(len(paths.weights))
    for checkpoint in range(len(spans) - 1, -1, -1):
        means, span = paths.means[checkpoint], spans[checkpoint]
        ranks = _ranks(means, paths.precisions[checkpoint], retirement)
        by_rank = np.zeros(_THRESHOLDS)
        for path, weight in enumerate(paths.weights):
            gain[path] += weight * span * (means[path] - retirement)
            by_rank[ranks[path]] += gain[path]
        last = thresholds[checkpoint] = by_rank.cumsum().argmax()
        for path, weight in enumerate(paths.weights):
            going = ranks[path] <= last
            gain[path], time[path] = going * gain[path], going * (time[path] + weight * span)
    return gain.sum(), time.sum()
