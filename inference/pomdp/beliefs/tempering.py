"""Take in a sharp observation gradually, moving the particles as it narrows.

The likelihood is raised to powers from 0 to 1, each chosen to halve the effective sample size (Del
Moral, Doucet and Jasra 2006). Between them, Metropolis-Hastings changes the continuous values that
a particle drew lately and replays the programs from there (Gilks and Berzuini 2001). Nothing is
jittered, so supports and constraints hold. A sweep costs one filter step per step replayed.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.beliefs.clouds import Cloud, Draws, recent, score
from bayesbandit.inference.weights import effective_size, normalise, resample
from bayesbandit.models.arrays import Bools, Floats, Ints

_MAX_STAGES, _MAX_SWEEPS = 200, 20
_MOVED, _TRAVEL = 0.9, 1.6
"""Sweeps end when this share has moved, by this many variances: independent draws travel 2."""


def temper(
    simulator: Any, cloud: Cloud, scores: Floats, count: int, rng: np.random.Generator
) -> Cloud:
    """`count` particles from `cloud` weighed by `scores`. All of its window may change."""
    power, renewed = 0.0, None
    for stage in range(_MAX_STAGES):
        step = 1 - power if stage == _MAX_STAGES - 1 else _step(cloud.weights, scores, 1 - power)
        power = 1.0 if step == 1 - power else power + step
        cloud = cloud.weighed(step * scores)
        which = resample(cloud.weights, count, rng)
        if renewed is None:
            renewed = np.arange(len(cloud)) if cloud.family is None else cloud.family
        chains = _Chains(simulator, cloud.take(which), power)
        moved = chains.mix(rng)
        cloud, scores = chains.cloud(), chains.scores
        renewed = np.where(moved, renewed.max() + 1 + np.arange(count), renewed[which])
        if power == 1:
            break
    # Moves make no new values of a constant that was drawn before the window.
    stuck = cloud.window[0].time > 0 and np.any(cloud.static)
    return cloud if stuck else replace(cloud, family=renewed)


def swap_rate(simulator: Any, cloud: Cloud, ancestors: Floats) -> float:
    """How readily a one-step window would accept these ancestors in place of its own."""
    swapped = replace(cloud, window=(cloud.window[0]._replace(before=ancestors),))
    own, other = (_Chains(simulator, each, 1.0).past for each in (cloud, swapped))
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.exp(np.minimum(other - own, 0))).mean())


def _step(weights: Floats, scores: Floats, most: float) -> float:
    """The rise in power that halves the effective size of the particles that remain possible."""
    possible = (scores > -np.inf) & (weights > 0)
    log_weights, scores = np.log(weights[possible]), scores[possible]
    target = effective_size(weights[possible]) / 2

    def is_gentle(step: float) -> bool:
        return effective_size(normalise(log_weights + step * scores)[0]) >= target

    if is_gentle(most):
        return most
    low, high = np.log(most) - 100, np.log(most)
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if is_gentle(np.exp(middle)) else (low, middle)
    return float(np.exp(low))


class _Chains:
    """A Markov chain for each particle, over the continuous values in its window."""

    def __init__(self, simulator: Any, cloud: Cloud, power: float) -> None:
        self.simulator, self.start, self.power = simulator, cloud, power
        self.steps = cloud.seen.since(cloud.window[0].time)
        times = {0} | {draws.time for draws in recent(cloud.window)}
        movable = [
            (draws.time, key, values.reshape(len(cloud), -1))
            for draws in cloud.window
            for key, values in draws.sites.items()
            if draws.time in times and not key.discrete
        ]
        self.points = np.column_stack([np.empty((len(cloud), 0)), *(x for _, _, x in movable)])
        ends = np.cumsum([values.shape[1] for _, _, values in movable])
        self.columns = {
            (time, key): slice(end - values.shape[1], end)
            for (time, key, values), end in zip(movable, ends, strict=True)
        }
        self.past, self.scores, self.trail = self._replay(self.points)

    def mix(self, rng: np.random.Generator) -> Bools:
        """Sweep until the particles have left where they were. Returns which have moved."""
        moved, origin = np.zeros(len(self.points), np.bool_), self.points.copy()
        met = ~np.isnan(origin)  # a site on a branch that a particle did not take is NaN
        for sweep in range(_MAX_SWEEPS):
            use_fit = met.all() and sweep % 3 != 2
            proposal, correction = (_from_fit if use_fit else _from_pairs)(self.points, rng)
            past, scores, trail = self._replay(proposal)
            with np.errstate(invalid="ignore"):
                gain = past - self.past + self.power * (scores - self.scores) + correction
            accepted = gain > -rng.exponential(size=len(gain))
            ours = self.points, self.past, self.scores, *self.trail
            for current, new in zip(ours, (proposal, past, scores, *trail), strict=True):
                current[accepted] = new[accepted]
            moved |= accepted
            travel = np.nansum((self.points - origin) ** 2, axis=0)
            spread = np.nansum((origin - np.nanmean(origin, axis=0)) ** 2, axis=0)
            if moved.mean() > _MOVED and (travel >= _TRAVEL * spread).all():
                break
        return moved

    def cloud(self) -> Cloud:
        """The particles now. The trail holds the state before each draw, and then the last."""
        window = tuple(
            Draws(draws.time, before, self._sites(draws, self.points))
            for draws, before in zip(self.start.window, self.trail[:-1], strict=True)
        )
        ended = np.full(len(self.points), self.start.seen.done)
        return replace(self.start, states=self.trail[-1], ended=ended, window=window)

    def _sites(self, draws: Draws, points: Floats) -> dict[Any, Floats]:
        return {
            key: points[:, self.columns[draws.time, key]].reshape(values.shape)
            if (draws.time, key) in self.columns
            else values
            for key, values in draws.sites.items()
        }

    def _replay(self, points: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """The log density of all but the last observation, that of the last, and the trail."""
        window = {draws.time: draws for draws in self.start.window}
        states, trail = self.start.window[0].before, []
        past, scores = np.zeros(len(points)), np.zeros(len(points))
        ended = np.zeros(len(points), np.bool_)
        for seen in self.steps:
            past, previous, sites = past + scores, states, {}
            if seen.time in window:
                trail.append(previous.copy())
                sites = self._sites(window[seen.time], points)
            going: Ints = np.flatnonzero((past > -np.inf) & ~ended)
            states = previous.copy()
            states[going], densities = self.simulator.redo(
                previous[going],
                seen.action if seen.time else None,
                {key: values[going] for key, values in sites.items()},
            )
            past[going] += densities
            alive = np.flatnonzero(past > -np.inf)
            ended[alive] = self.simulator.is_terminal(states[alive])
            if seen.time:
                scores = np.full(len(points), -np.inf)
                scores[alive] = score(
                    self.simulator, seen, states[alive], ended[alive], previous[alive]
                )
        return past, scores, [*trail, states]


def _from_fit(points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """An autoregressive step towards a fresh draw from a fitted Gaussian, and its correction.

    Each half of the points uses the other's fit: a fit that knows the point biases the evidence.
    """
    proposal, correction = np.empty_like(points), np.empty(len(points))
    first = np.arange(len(points)) < len(points) // 2
    for ours in first, ~first:
        centre, scale = points[~ours].mean(axis=0), points[~ours].std(axis=0) + 1e-100
        others = (points[~ours] - centre) / scale
        widened = 1.2 * others.T @ others / len(others)  # too wide is safer than too narrow
        root = np.linalg.cholesky(widened + 1e-12 * np.eye(len(scale)))
        white = np.linalg.solve(root, ((points[ours] - centre) / scale).T).T
        noise = np.minimum(rng.uniform(0.2, 3.0, (len(white), 1)), 1.0)
        moved = np.sqrt(1 - noise**2) * white + noise * rng.standard_normal(white.shape)
        proposal[ours] = centre + moved @ root.T * scale
        correction[ours] = 0.5 * (moved**2 - white**2).sum(axis=1)
    return proposal, correction


def _from_pairs(points: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
    """A step along the gap between two other points (ter Braak 2006): it suits separate modes."""
    first, second = rng.integers(len(points), size=(2, len(points)))
    length = 1.7 / np.sqrt(max(1, points.shape[1])) * 10 ** rng.uniform(-1, 0, (len(points), 1))
    return points + length * np.nan_to_num(points[first] - points[second]), 0.0
