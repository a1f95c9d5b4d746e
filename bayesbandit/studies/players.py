"""A policy playing a block of runs: side by side under a closed form, or else as a live bandit."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.inference.closed_forms import variates
from bayesbandit.inference.closed_forms.many_betas import draw_betas
from bayesbandit.inference.engines import CLOSED_FORMS
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.values import listed
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.conjugate import BetaBernoulli
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.selection import as_scores, best, best_by_lot
from bayesbandit.policies.situation import Situation
from bayesbandit.policies.thompson import Thompson
from bayesbandit.studies.environment import Environment, Model, World
from bayesbandit.studies.fixed_arms import SteadyWorld, bernoulli
from bayesbandit.studies.measures import add_step


class Player(ABC):
    @abstractmethod
    def play(self, weights: Floats, totals: Floats) -> None:
        """A step for each of the discount's `weights`, added to the `totals` of the measures."""

    @abstractmethod
    def believed(self) -> Floats | None:
        """The posterior means, [runs, arms]; None if they depend on a context."""


def plays_side_by_side(model: Model, environment: Environment) -> bool:
    plain = not environment.contextual and environment.arm_features is None
    return plain and type(model) in CLOSED_FORMS


def make_player(
    model: Model, policy: Policy, environment: Environment, world: World, rng: np.random.Generator
) -> Player:
    if not plays_side_by_side(model, environment):
        return _Live(model, policy, environment, world, rng)
    is_classic = type(model) is BetaBernoulli and type(policy) is Thompson
    if is_classic and isinstance(world, SteadyWorld) and world.sampler is bernoulli:
        return _BetaThompson(model, world, rng)
    return _SideBySide(model, policy, world, rng)


class _Live(Player):
    """One run, played by a `Bandit`. A model that takes no features is not shown any."""

    def __init__(
        self,
        model: Model,
        policy: Policy,
        environment: Environment,
        world: World,
        rng: np.random.Generator,
    ) -> None:
        self._world, self._has_contexts = world, environment.contextual
        self._bandit = Bandit(
            environment.n_arms, model, policy, seed=rng, arm_features=environment.arm_features
        )

    def play(self, weights: Floats, totals: Floats) -> None:
        bandit, world = self._bandit, self._world
        for weight in weights:
            features = world.next_features()
            decision = bandit.choose(features if bandit.posterior.contextual else None)
            add_step(world.means, arms := np.array([decision.arm]), weight, totals)
            bandit.update(decision, **{name: at.item() for name, at in world.pull(arms).items()})

    def believed(self) -> Floats | None:
        posterior = self._bandit.posterior
        is_contextual = self._has_contexts or posterior.contextual
        return None if is_contextual else posterior.mean_values(None)[None]


class _SideBySide(Player):
    """All runs in one posterior, so that a step of them all is a few array operations."""

    def __init__(self, model: Any, policy: Policy, world: World, rng: np.random.Generator) -> None:
        self._policy, self._world, (runs, n_arms) = policy, world, world.means.shape
        self._posterior = CLOSED_FORMS[type(model)](model, runs * n_arms, runs=runs)
        self._situation = Situation(self._posterior, np.zeros((runs, n_arms)), rng)
        self._ones = np.ones(runs)

    def play(self, weights: Floats, totals: Floats) -> None:
        world, situation, ones = self._world, self._situation, self._ones
        known = {"reward", *self._posterior.optional_columns}
        for weight in weights:
            world.next_features()
            scores = as_scores(self._policy.scores(situation), situation.counts.shape)
            add_step(world.means, arms := best(scores, situation.rng), weight, totals)
            columns = world.pull(arms)
            if len(columns) > 1 and (unknown := columns.keys() - known):
                raise ValueError(f"the model has no column {listed(unknown)}")
            played = _count(situation.counts, arms, columns.get("trials", ones))
            self._posterior.update(Rows(played, columns, ones, ones))

    def believed(self) -> Floats:
        return self._posterior.mean_values(None).reshape(self._situation.counts.shape)


class _BetaThompson(Player):
    """The commonest study, whose step costs less than the calls that `_SideBySide` makes for it."""

    def __init__(self, model: Any, world: SteadyWorld, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self._parameters = np.empty((2, world.means.size))
        self._parameters.T[:] = model.alpha, model.beta

    def play(self, weights: Floats, totals: Floats) -> None:
        means = self._world.means
        luck = self._world.rng.random((len(weights), len(means)))  # as `pull` would draw it
        _play_thompson(self._parameters, means, luck, weights, self._rng.random(), totals)

    def believed(self) -> Floats:
        alpha, beta = self._parameters
        return (alpha / (alpha + beta)).reshape(self._world.means.shape)


@kernel
def _count(counts: Floats, arms: Ints, trials: Floats) -> Ints:
    """Add each run's `trials` to its arm; the places of those arms in the posterior."""
    places = np.empty_like(arms)
    for run, arm in enumerate(arms):
        counts[run, arm] += trials[run]
        places[run] = run * counts.shape[1] + arm
    return places


@kernel
def _play_thompson(
    parameters: Floats, means: Floats, luck: Floats, weights: Floats, seed: float, totals: Floats
) -> None:
    alpha, beta, (runs, n_arms) = parameters[0], parameters[1], means.shape
    state, draws, arms = variates.stream(seed), np.empty(means.size), np.empty(runs, np.int64)
    for step, weight in enumerate(weights):
        state, seed = variates.uniform(state)
        if not draw_betas(alpha, beta, seed, draws):
            for at in range(len(draws)):
                state, draws[at] = variates.beta(state, alpha[at], beta[at])
        for run in range(runs):
            first = run * n_arms
            state, lot = variates.uniform(state)
            arm = best_by_lot(draws[first : first + n_arms], None, lot)
            won = luck[step, run] < means[run, arm]
            alpha[first + arm] += won
            beta[first + arm] += not won
            arms[run] = arm
        add_step(means, arms, weight, totals)
