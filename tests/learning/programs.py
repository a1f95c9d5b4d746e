"""Programs with unknown parameters, and oracles that share no code with the library."""

import itertools

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import stats

import bayesbandit as bb
from tests.pomdp.programs import coin, pomdp


def unsure_tiger():
    return bb.models.Tiger(pyro.sample("accuracy", dist.Uniform(0.5, 1.0)))


def tiger_log(accuracy, episodes, seed, rewards=False):
    """Some listening, and then a door. Also each episode's side, listens and growls at right."""
    rng, log, facts = np.random.default_rng(seed), [], []
    for _ in range(episodes):
        side, listens = rng.integers(2), rng.integers(1, 7)
        heard = np.where(rng.random(listens) < accuracy, side, 1 - side)
        opening = "left", rng.integers(2), 10.0 if side else -100.0
        steps = [*(("listen", h, -1.0) for h in heard), opening]
        log.append([step[: 2 + rewards] for step in steps])
        facts.append((side, listens, heard.sum()))
    return log, np.array(facts)


def tiger_by_quadrature(facts, rewards=False):
    """The accuracy's posterior mean and sd, and the log evidence."""
    grid = 0.5 + (np.arange(4000) + 0.5) / 8000
    side, listens, right = facts.T[:, :, None]
    if_left = (1 - grid) ** right * grid ** (listens - right)
    if_right = grid**right * (1 - grid) ** (listens - right)
    each = np.where(side, if_right, if_left) if rewards else if_left + if_right
    logs = np.log(each / 4).sum(axis=0)
    weights = np.exp(logs - logs.max())
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    return mean, sd, logs.max() + np.log(weights.mean())


def wearing(number=lambda rate: rate):
    """Ways that meet, a terminal state, a hidden site, and evidence on both ends of a step."""
    rate = number(pyro.sample("rate", dist.Beta(2.0, 3.0)))
    gain = pyro.sample("gain", dist.Normal(1.0, 0.5))

    def transition(state, action):
        return state + torch.maximum(coin("a", rate), coin("b", rate * action))

    def observation(state, action, previous_state):
        level = gain * state + coin("glitch", rate) - previous_state
        return {"y": pyro.sample("y", dist.Normal(level, 1.0)), "odd": coin("odd", 0.3) == 0}

    def reward(state, action, next_state):
        return 5 * coin("paid", torch.tensor([rate, rate**2])[(next_state - state).long()])

    return pomdp(
        lambda: coin("used", rate),
        transition,
        observation,
        reward,
        actions=[0, 1],
        terminal=lambda state: state == 3,
    )


def wearing_by_enumeration(episode, rate, gain):
    total = 0.0
    for first, *rises in itertools.product((0, 1), repeat=len(episode) + 1):
        chance, state = rate if first else 1 - rate, first
        for (action, seen, paid), rise in zip(episode, rises, strict=True):
            stay = (1 - rate) * (1 - rate * action)
            chance *= (1 - stay if rise else stay) * ((state + rise == 3) == (seen is None))
            if paid is not None:
                chance *= rate ** (1 + rise) if paid else 1 - rate ** (1 + rise)
            if seen is not None:
                levels = gain * (state + rise) - state + np.arange(2)
                chance *= stats.norm.pdf(seen["y"], levels) @ [1 - rate, rate]
                chance *= 0.7 if seen["odd"] else 0.3
            state += rise
        total += chance
    return np.log(total)


def two_levels():
    """The model of posteriordb's hmm_example."""
    theta = torch.stack([pyro.sample(f"theta{k}", dist.Dirichlet(torch.ones(2))) for k in (1, 2)])
    mu = pyro.sample("mu", dist.Normal(torch.tensor([3.0, 10.0]), 1.0).to_event(1))
    pyro.factor("ordered", torch.where((mu[0] > 0) & (mu[0] < mu[1]), 0.0, -torch.inf))

    def transition(state, action):
        chances = torch.full([2], 0.5) if state == -1 else theta[state]
        return pyro.sample("next", dist.Categorical(chances))

    def observation(state, action):
        return pyro.sample("y", dist.Normal(mu[state], 1.0))

    return pomdp(lambda: torch.tensor(-1), transition, observation)


def gamble():
    """A sure 0.55 a step, or a machine that pays 1 with an unknown chance, on average 0.5."""
    chance = pyro.sample("chance", dist.Beta(1.0, 1.0))
    return pomdp(
        lambda: torch.tensor(0.0),
        lambda state, action: coin("won", chance) if action == "play" else 0 * state,
        lambda state, action: state,
        lambda state, action, next_state: next_state if action == "play" else 0.55,
        actions=["safe", "play"],
    )
