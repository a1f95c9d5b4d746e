"""The particle filter: a bootstrap filter that notices collapse, and repairs it.

A step draws each particle's next state and weighs it by the observation. If that leaves few
distinct particles, the step is done again with more care, by whichever of these applies:

- discrete transitions are summed over, not drawn, so that a rare event cannot be missed;
- the step, or the episode so far, is rerun with up to a thousand times the particles;
- continuous draws are tempered and moved (see `tempering`).

If few remain even so, a `ParticleCollapseWarning` says so.
"""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.inference.pomdp.beliefs import clouds
from bayesbandit.inference.pomdp.beliefs.base import (
    Belief,
    Sighting,
    Sparse,
    check_same_states,
    impossible,
)
from bayesbandit.inference.pomdp.beliefs.clouds import Cloud, Seen
from bayesbandit.inference.pomdp.beliefs.tempering import swap_rate, temper
from bayesbandit.inference.pomdp.errors import (
    ImpossibleObservation,
    NotFinite,
    ParticleCollapseWarning,
)
from bayesbandit.inference.pomdp.labels import label
from bayesbandit.inference.pomdp.simulation import Batch, Simulator
from bayesbandit.inference.pomdp.simulators import Model, simulator
from bayesbandit.inference.pomdp.states import States, distinct_rows, sums_by
from bayesbandit.inference.weights import effective_size, resample
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tabular import TabularPOMDP

_FEW = 25
"""Distinct particles, below which a step is done again."""
_LEAST_CHAINS = 200
"""For tempering, whose moves learn their steps from the other particles."""
_PATIENCE = 1.0
"""CPU seconds, after which no attempt with ten times the particles is begun."""
_MAX_PARTICLES, _MAX_PARTICLE_STEPS = 1_000_000, 10_000_000
"""In such an attempt; and its particles times the steps that it replays or keeps."""
_ENOUGH_AHEAD = 500
"""Distinct particles in one of many successors, whose sampling is the larger error by then."""
_READY_SWAPS = 0.3
"""The share of particles that must accept another's ancestor, for ancestors not to matter."""


class ParticleBelief(Belief):
    """`states` are the particles, which may repeat, and `probs` their weights."""

    def __init__(self, model: Model, cloud: Cloud, entropy: Any) -> None:
        self.model, self._cloud, self._entropy = model, cloud, entropy
        self.log_evidence = cloud.log_evidence
        self.steps, self.done = cloud.seen.time, cloud.seen.done

    @classmethod
    def at_start(cls, model: Model, count: int, seed: Any, visible: Any) -> "ParticleBelief":
        rng = np.random.default_rng(seed)
        first = Seen(0, 0, None, False, visible, None)
        cloud = clouds.start(simulator(model), count, first, rng)
        if visible is not None:  # draw enough that about `count` of them show it
            wanted = count * count // max(int(np.count_nonzero(cloud.weights)), 1)
            cloud = clouds.start(
                simulator(model), max(count, min(wanted, _MAX_PARTICLES)), first, rng
            )
            if not cloud.weights.any():
                raise ImpossibleObservation(f"no particle starts with the visible part {visible!r}")
            cloud = cloud.resampled(count, rng)
        return cls(model, cloud, int(rng.integers(2**63)))

    def __repr__(self) -> str:
        return (
            f"ParticleBelief({len(self._cloud)} particles, effective size "
            f"{self.effective_size:.0f}, {self.steps} steps, log evidence {self.log_evidence:.4g})"
        )

    def update(
        self, action: Any, observation: Any = None, done: bool = False, visible: Any = None
    ) -> "ParticleBelief":
        return self._after(self._filter(action), action, Sighting(observation, done, visible))

    def update_each(self, action: Any, sightings: Sequence[Sighting]) -> list["ParticleBelief"]:
        shared = self._filter(action)
        shared.healthy = min(shared.healthy, _ENOUGH_AHEAD)
        return [self._after(shared, action, sighting) for sighting in sightings]

    def _filter(self, action: Any) -> "_Filter":
        rng = np.random.default_rng(self._entropy + self.steps + 1)
        return _Filter(simulator(self.model), self._cloud, self.model.action_index(action), rng)

    def _after(self, step: "_Filter", action: Any, sighting: Sighting) -> "ParticleBelief":
        cloud, count, rng = step.take_in(sighting), step.count, step.rng
        if cloud.log_evidence == -np.inf:
            why = "for every particle, and for many more that were tried"
            if cloud.ended.all() and not sighting.done:
                why = "as the episode has ended for every particle: pass done=True"
            raise impossible(action, sighting, why)
        if cloud.diversity < min(count / 2, max(1.5, count / 20), _FEW / 2):
            warnings.warn(
                f"after action {action!r} and observation {cloud.seen.observation!r}, the belief "
                f"rests on about {cloud.diversity:.0f} distinct particles: use more than "
                f"{count:,}",
                ParticleCollapseWarning,
                stacklevel=3,
            )
            cloud = replace(cloud.resampled(count, rng), family=None)  # so it is said once
        if len(cloud) != count:
            cloud = cloud.resampled(count, rng)
        return ParticleBelief(self.model, cloud, self._entropy)

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, with copies of a particle counted as one."""
        return self._cloud.diversity

    @property
    def states(self) -> Any:
        return simulator(self.model).state_values(self._cloud.states)

    @property
    def probs(self) -> Floats:
        return self._cloud.weights.copy()

    def mean(self) -> Any:
        return simulator(self.model).mean(self._cloud.states, self._cloud.weights)

    def weighted(self) -> tuple[Batch, Floats]:
        possible = self._cloud.weights > 0
        states, names = self._cloud.states[possible], getattr(self.model, "states", None)
        rows = names.rows[states] if isinstance(names, States) else states
        return rows, self._cloud.weights[possible]

    def sparse(self, table: TabularPOMDP) -> Sparse:
        if isinstance(self.model, TabularPOMDP) and not isinstance(self.model.states, States):
            check_same_states(self.model, table)
        return super().sparse(table)


class _Move(NamedTuple):
    """A cloud before and after an action, not yet weighed."""

    before: Cloud
    after: Cloud
    is_random: bool


class _Filter:
    """The work of updating `cloud` after one action. It is drawn once, whatever is then seen."""

    def __init__(
        self, simulator: Simulator, cloud: Cloud, action: int, rng: np.random.Generator
    ) -> None:
        self.simulator, self.cloud, self.rng, self.count = simulator, cloud, rng, len(cloud)
        self.healthy = min(self.count / 2, max(self.count / 10, 4))
        unseen = Seen(cloud.seen.time + 1, action, None, False, None, cloud.seen)
        self.move = self._advance(cloud, unseen)

    def take_in(self, sighting: Sighting) -> Cloud:
        """The cloud once this is seen. It may have more particles than `count`."""
        began, size = time.thread_time(), self.count
        observation, done, visible = sighting
        seen = self.move.after.seen._replace(
            observation=label(observation), done=bool(done), visible=visible
        )
        moved, scores, weighed = self._weigh(self.move, seen)
        if weighed.diversity >= self._enough(weighed):
            return weighed
        most = min(1000 * self.count, _MAX_PARTICLES)
        while self._survivors(moved, scores, weighed) < min(self.healthy, _FEW):
            if size >= most or time.thread_time() - began > _PATIENCE:
                break
            if not (wider := self._enlarged(self.cloud, size := min(10 * size, most))):
                break
            moved, scores, weighed = self._weigh(self._advance(wider, seen), seen)
        if not moved.window or weighed.log_evidence == -np.inf:
            return weighed
        return self._tempered(moved, scores)

    def _enough(self, cloud: Cloud) -> float:
        """Discrete states can be few by nature, so there only a handful counts as too few."""
        return self.healthy if cloud.window else min(self.healthy, _FEW)

    def _survivors(self, moved: Cloud, scores: Floats, weighed: Cloud) -> float:
        """Tempering can start from any particles that are possible at all."""
        if moved.window:
            return replace(moved, weights=moved.weights * (scores > -np.inf)).diversity
        return weighed.diversity

    def _advance(self, cloud: Cloud, seen: Seen) -> _Move:
        if effective_size(cloud.weights) < len(cloud) / 2:
            cloud = cloud.resampled(len(cloud), self.rng)
        return _Move(cloud, *clouds.propagate(self.simulator, cloud, seen, self.rng))

    def _weigh(self, move: _Move, seen: Seen) -> tuple[Cloud, Floats, Cloud]:
        """The cloud after the action, the observation's log likelihoods, and the two together."""
        cloud, moved, is_random = move.before, replace(move.after, seen=seen), move.is_random
        scores = clouds.score(self.simulator, seen, moved.states, moved.ended, cloud.states)
        weighed = moved.weighed(scores)
        # An outcome too rare to have been drawn can matter only if the observation is as rare.
        is_rare = weighed.log_evidence - cloud.log_evidence < np.log(4 * _FEW / len(cloud))
        if is_random and not moved.window and (is_rare or weighed.diversity < len(cloud) / 10):
            weighed = self._summed_step(cloud, seen) or weighed
        return moved, scores, weighed

    def _summed_step(self, cloud: Cloud, seen: Seen) -> Cloud | None:
        """The exact step from the particles, or None if they have too many successors."""
        going = np.flatnonzero(~cloud.ended & (cloud.weights > 0))
        if not len(going):
            return None
        _, kind = distinct_rows(cloud.states[going].reshape(len(going), -1).astype(float))
        sources = cloud.states[going[np.unique(kind, return_index=True)[1]]]
        limit = min(100 * len(cloud), _MAX_PARTICLES)
        try:
            parent, states, chances = self.simulator.list_next(sources, seen.action, limit)
        except NotFinite:
            return None
        masses = np.bincount(kind, cloud.weights[going])
        previous, weights = sources[parent], masses[parent] * chances
        states, previous = (
            np.concatenate([x, cloud.states[cloud.ended]]) for x in (states, previous)
        )
        weights = np.concatenate([weights, cloud.weights[cloud.ended]])
        ended = self.simulator.is_terminal(states)
        scores = clouds.score(self.simulator, seen, states, ended, previous)
        summed = Cloud(states, ended, weights, cloud.log_evidence, seen).weighed(scores)
        if summed.log_evidence == -np.inf:
            return summed
        # What was summed is exact, but the particles that it came from may still be few.
        shares = sums_by(parent, summed.weights[: len(parent)], len(sources)) / masses
        support = np.zeros(len(cloud))
        support[going] = cloud.weights[going] * shares[kind]
        draws = max(1, round(replace(cloud, weights=support).diversity))
        family = np.arange(len(cloud)) % draws if support.any() else None
        return replace(summed.resampled(len(cloud), self.rng), family=family)

    def _enlarged(self, cloud: Cloud, size: int) -> Cloud | None:
        """The same belief in `size` particles, as different as can be afforded."""
        replayed = cloud.seen.time - (cloud.window[0].time if cloud.window else 0) + 1
        if cloud.window and 10 * size * replayed <= _MAX_PARTICLE_STEPS:
            return self._moved(cloud.resampled(size, self.rng))
        if cloud.window or size * replayed > _MAX_PARTICLE_STEPS:
            fits = size * len(cloud.window) <= _MAX_PARTICLE_STEPS
            return cloud.resampled(size, self.rng) if fits else None
        first, *steps = cloud.seen.since(0)
        again = clouds.start(self.simulator, size, first, self.rng)
        for seen in steps:
            again = self._weigh(self._advance(again, seen), seen)[2]
            if again.log_evidence == -np.inf:
                return cloud.resampled(size, self.rng)
        return again

    def _moved(self, cloud: Cloud) -> Cloud:
        return temper(self.simulator, cloud, np.zeros(len(cloud)), len(cloud), self.rng)

    def _tempered(self, moved: Cloud, scores: Floats) -> Cloud:
        """Moving the last draw alone is cheap, and will do if its ancestor hardly matters."""
        count = max(self.count, _LEAST_CHAINS)
        last = replace(moved, window=moved.window[-1:])
        if len(moved.window) > 1 and last.window[0].dimensions and not np.any(moved.static):
            which = self.rng.permutation(resample(moved.weights, count, self.rng))
            strangers = last.window[0].before[which]
            if swap_rate(self.simulator, last.resampled(count, self.rng), strangers) > _READY_SWAPS:
                result = temper(self.simulator, last, scores, count, self.rng)
                if swap_rate(self.simulator, result, strangers) > _READY_SWAPS:
                    return result
        return temper(self.simulator, moved, scores, count, self.rng)
