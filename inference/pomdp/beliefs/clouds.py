"""A weighted cloud of particles, and the bootstrap filter's step (Gordon et al. 1993)."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.inference.pomdp.simulation import Batch, Drawn, Simulator, SiteKey
from bayesbandit.inference.pomdp.states import sums_by
from bayesbandit.inference.weights import effective_size, normalise, resample
from bayesbandit.models.arrays import Bools, Floats, Ints

_WINDOW_DIMENSIONS = 12
"""How many continuous numbers a move changes at once: with more, few moves are accepted."""
_MAX_WINDOW, _MAX_WINDOW_NUMBERS = 256, 30_000_000
"""The steps that are kept for replaying, and the numbers in their states."""


class Seen(NamedTuple):
    """One step of an episode, linked to the one before. Time 0, the start, has no action."""

    time: int
    action: int
    observation: Any
    done: bool
    visible: Any
    before: "Seen | None"

    def since(self, time: int) -> list["Seen"]:
        steps = [self]
        while steps[-1].time > time and steps[-1].before:
            steps.append(steps[-1].before)
        return steps[::-1]


class Draws(NamedTuple):
    """The site values that each particle drew at one time, and the state it drew them in."""

    time: int
    before: Batch
    sites: dict[SiteKey, Floats]

    def take(self, which: Ints) -> "Draws":
        sites = {key: values[which] for key, values in self.sites.items()}
        return Draws(self.time, self.before[which], sites)

    @property
    def dimensions(self) -> int:
        return sum(values[0].size for key, values in self.sites.items() if not key.discrete)


@dataclass(frozen=True)
class Cloud:
    states: Batch
    ended: Bools
    weights: Floats
    log_evidence: float
    seen: Seen
    family: Ints | None = None
    """Particles of one family are copies of one draw. None if all are different draws."""
    window: tuple[Draws, ...] = ()
    """The recent draws, if any was continuous: what moves can change."""
    static: Any = False
    """The columns of the state that were drawn from a continuum and have never changed."""

    def __len__(self) -> int:
        return len(self.weights)

    @functools.cached_property
    def diversity(self) -> float:
        """The effective sample size, with copies of a particle counted as one."""
        if self.family is None:
            return effective_size(self.weights)
        return effective_size(sums_by(self.family, self.weights))

    def take(self, which: Ints) -> "Cloud":
        """These particles, with equal weights."""
        return replace(
            self,
            states=self.states[which],
            ended=self.ended[which],
            weights=np.full(len(which), 1 / len(which)),
            family=which if self.family is None else self.family[which],
            window=tuple(draws.take(which) for draws in self.window),
        )

    def resampled(self, count: int, rng: np.random.Generator) -> "Cloud":
        return self.take(resample(self.weights, count, rng))

    def weighed(self, scores: Floats) -> "Cloud":
        """The cloud after an observation with these log likelihoods."""
        with np.errstate(divide="ignore"):
            weights, log_chance = normalise(np.log(self.weights) + scores)
        return replace(self, weights=weights, log_evidence=self.log_evidence + log_chance)


def start(simulator: Simulator, count: int, seen: Seen, rng: np.random.Generator) -> Cloud:
    states, sites, _ = simulator.draw_initial(count, rng)
    cloud = Cloud(states, simulator.is_terminal(states), np.full(count, 1 / count), 0.0, seen)
    if (draws := Draws(0, states, sites)).dimensions:
        static = (states % 1 != 0).any(axis=0) & (np.ptp(states, axis=0) > 0)
        cloud = replace(cloud, window=(draws,), static=static)
    if seen.visible is not None:
        cloud = cloud.weighed(np.where(simulator.shows(states, seen.visible), 0.0, -np.inf))
    return replace(cloud, log_evidence=0.0)


def propagate(
    simulator: Simulator, cloud: Cloud, seen: Seen, rng: np.random.Generator
) -> tuple[Cloud, bool]:
    """The cloud after the action, not yet weighed, and whether the transition was random."""
    states, sites, is_random = _draw_next(simulator, cloud, seen.action, rng)
    unchanged = states is cloud.states
    ended = cloud.ended if unchanged else simulator.is_terminal(states)
    static, window = cloud.static, cloud.window
    if window and np.any(static):
        columns = zip(static, states.T, cloud.states.T, strict=True)
        static = np.array([was and np.array_equal(new, old) for was, new, old in columns])
    draws = Draws(seen.time, cloud.states, sites)
    if sites and (window or draws.dimensions):
        window = _trimmed((*window, draws), keep_start=np.any(static))
    renewed = draws.dimensions and not np.any(static) if window else is_random
    family = None if renewed else cloud.family
    moved = Cloud(states, ended, cloud.weights, cloud.log_evidence, seen, family, window, static)
    return moved, is_random


def score(simulator: Simulator, seen: Seen, states: Batch, ended: Bools, previous: Batch) -> Floats:
    """The log likelihood of all that was seen at one step."""
    fits = ended == seen.done
    if seen.visible is not None:
        fits &= simulator.shows(states, seen.visible)
    if fits.all():
        return simulator.log_likelihood(seen.observation, states, seen.action, previous, seen.done)
    scores = np.full(len(states), -np.inf)
    scores[fits] = simulator.log_likelihood(
        seen.observation, states[fits], seen.action, previous[fits], seen.done
    )
    return scores


def _draw_next(simulator: Simulator, cloud: Cloud, action: int, rng: np.random.Generator) -> Drawn:
    if not cloud.ended.any():
        return simulator.draw_next(cloud.states, action, rng)
    going = ~cloud.ended
    drawn = simulator.draw_next(cloud.states[going], action, rng)
    states, sites = cloud.states.copy(), {}
    states[going] = drawn.states
    for key, values in drawn.sites.items():
        sites[key] = np.full((len(cloud), *key.shape), np.nan)
        sites[key][going] = values
    return Drawn(states, sites, drawn.is_random)


def _trimmed(window: tuple[Draws, ...], keep_start: Any) -> tuple[Draws, ...]:
    """A constant in the state can be moved only by replaying the episode from its start."""
    if len(window) > min(_MAX_WINDOW, max(2, _MAX_WINDOW_NUMBERS // window[-1].before.size)):
        window = window[1:]
    if not (keep_start and window[0].time == 0):
        window = recent(window)
    return window if any(draws.dimensions for draws in window) else ()


def recent(window: tuple[Draws, ...]) -> tuple[Draws, ...]:
    """The last draws, up to `_WINDOW_DIMENSIONS` continuous numbers but at least two times."""
    totals = np.cumsum([draws.dimensions for draws in reversed(window)])
    return window[-max(2, int((totals <= _WINDOW_DIMENSIONS).sum())) :]
