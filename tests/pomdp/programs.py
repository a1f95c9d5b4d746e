"""Small POMDPs for the tests, and dense oracles that share no code with the library."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch

import bayesbandit as bb


def pomdp(initial=None, transition=None, observation=None, reward=None, **options):
    """A POMDP in which whatever is left out does nothing."""
    return bb.POMDP(
        initial or (lambda: torch.tensor(0)),
        transition or (lambda state, action: state),
        observation or (lambda state, action: 0),
        reward or (lambda state, action: 0.0),
        **{"actions": ["go"], "discount": 0.9, **options},
    )


def uniform(count):
    return lambda: pyro.sample("first", dist.Categorical(torch.ones(count)))


def coin(name, chance=0.5):
    return pyro.sample(name, dist.Bernoulli(chance))


def random_arrays(seed, states=4, actions=2, observations=3):
    """Initial [S], transitions [A, S, S], emissions [A, S, O] and rewards [A, S], with zeros."""
    rng = np.random.default_rng(seed)

    def rows(*shape):
        weights = rng.random(shape) + 0.1
        weights *= (rng.random(shape) < 0.7) | (weights == weights.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    moves, sensors = rows(actions, states, states), rows(actions, states, observations)
    return rng.dirichlet(np.ones(states)), moves, sensors, rng.normal(size=(actions, states))


def from_arrays(*arrays):
    initial, moves, sensors, rewards = map(torch.as_tensor, arrays)
    return pomdp(
        lambda: pyro.sample("s", dist.Categorical(initial)),
        lambda state, action: pyro.sample("s", dist.Categorical(moves[action, state])),
        lambda state, action: pyro.sample("o", dist.Categorical(sensors[action, state])),
        lambda state, action: rewards[action, state],
        actions=range(len(moves)),
    )


def as_table(initial, moves, sensors, rewards, **options):
    return bb.TabularPOMDP(moves, sensors, rewards, discount=0.9, initial=initial, **options)


def dense_filter(initial, moves, sensors, seed, steps):
    """A random episode: each step's action and observation, the belief, and the log evidence."""
    rng, belief, log_evidence = np.random.default_rng(seed), initial, 0.0
    for _ in range(steps):
        action = int(rng.integers(len(moves)))
        joint = (belief @ moves[action])[:, None] * sensors[action]
        observation = int(rng.choice(joint.shape[1], p=joint.sum(0)))
        chance = joint[:, observation].sum()
        belief, log_evidence = joint[:, observation] / chance, log_evidence + np.log(chance)
        yield action, observation, belief, log_evidence


def linear_gaussian(size, motion_sd, noise_sd, prior_sd=10.0):
    def normal(name, mean, sd):
        return pyro.sample(name, dist.Normal(mean, sd).to_event(1)) if sd else mean

    return pomdp(
        lambda: normal("x", torch.zeros(size), prior_sd),
        lambda state, action: normal("x", 0.9 * state + 1, motion_sd),
        lambda state, action: normal("y", state, noise_sd),
    )


def kalman_filter(size, motion_sd, noise_sd, steps, prior_sd=10.0):
    """An episode of `linear_gaussian`: each reading, the mean and sd, and the log evidence."""
    rng = np.random.default_rng(0)
    state, mean, variance, log_evidence = rng.normal(0, prior_sd, size), 0.0, prior_sd**2, 0.0
    for _ in range(steps):
        state = rng.normal(0.9 * state + 1, motion_sd)
        reading = rng.normal(state, noise_sd)
        mean, variance = 0.9 * mean + 1, 0.81 * variance + motion_sd**2
        total = variance + noise_sd**2
        log_evidence -= 0.5 * ((reading - mean) ** 2 / total + np.log(2 * np.pi * total)).sum()
        mean, variance = mean + variance / total * (reading - mean), variance * noise_sd**2 / total
        yield reading, mean, np.sqrt(variance), log_evidence
