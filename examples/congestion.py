"""Switching a collective's chunk size as congestion comes and goes. The network is simulated.

Large chunks are fastest on a clear link and slowest on a congested one. The link's state is hidden,
and small chunks say little about it, so the policy must now and then pay to find out.
"""

import argparse

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from matplotlib import pyplot

import bayesbandit as bb

# Invented figures, each for a clear link and then a congested one.
MILLISECONDS = {"small": [14.0, 18.0], "large": [8.0, 30.0]}
P_STALL = {"small": [0.05, 0.10], "large": [0.10, 0.70]}
P_CONGESTED_NEXT, SWITCH_MILLISECONDS = [0.03, 0.95], 2.0
SETTINGS = list(MILLISECONDS)


def initial():
    return {"congested": pyro.sample("congested", dist.Categorical(torch.ones(2))), "setting": 0}


def transition(state, setting):
    chance = torch.tensor(P_CONGESTED_NEXT)[state["congested"]]
    congested = pyro.sample("congested", dist.Bernoulli(chance)).long()
    return {"congested": congested, "setting": SETTINGS.index(setting)}


def observation(state, setting):
    return pyro.sample("stall", dist.Bernoulli(torch.tensor(P_STALL[setting])[state["congested"]]))


def reward(state, setting, next_state):
    switching = SWITCH_MILLISECONDS * (state["setting"] != next_state["setting"])
    return -torch.tensor(MILLISECONDS[setting])[next_state["congested"]] - switching


def play(policy, belief, steps, seed):
    """Each step's congestion, belief, setting and time. A seed fixes the congestion."""
    rng = np.random.default_rng(seed)
    congested, previous, trail = rng.integers(2), SETTINGS[0], []
    for _ in range(steps):
        setting = policy(belief)
        congested = int(rng.random() < P_CONGESTED_NEXT[congested])
        cost = MILLISECONDS[setting][congested] + SWITCH_MILLISECONDS * (setting != previous)
        trail.append((congested, belief, setting, cost))
        stalled = rng.random() < P_STALL[setting][congested]
        belief, previous = belief.update(setting, stalled), setting
    return list(zip(*trail, strict=True))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer episodes")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

link = bb.POMDP(initial, transition, observation, reward, actions=SETTINGS, discount=0.98)
solution = bb.solve(link, precision=0.01)
print(solution)

policies = {
    "the POMDP's policy": solution.action,
    "always small": lambda belief: "small",
    "always large": lambda belief: "large",
}
start, steps, episodes = bb.initial_belief(link), 200, 5 if options.quick else 100
print(f"Simulated milliseconds a step, with standard errors over {episodes} episodes:")
for name, policy in policies.items():
    times = [np.mean(play(policy, start, steps, seed)[-1]) for seed in range(episodes)]
    print(f"{name:>19}: {np.mean(times):.1f} +- {np.std(times, ddof=1) / episodes**0.5:.1f}")

congested, beliefs, settings, _ = play(solution.action, start, steps, seed=0)
figure, (top, bottom) = pyplot.subplots(
    2, sharex=True, figsize=(10, 4.4), height_ratios=[3, 1], layout="constrained"
)
for ax in top, bottom:
    ax.fill_between(range(steps), congested, step="mid", color="tab:red", alpha=0.15, lw=0)
top.plot([belief.mean()["congested"] for belief in beliefs])
top.set(title="A simulated link (shaded: congested)", ylabel="belief in congestion")
bottom.step(range(steps), [SETTINGS.index(name) for name in settings], "k", where="mid")
bottom.set(xlabel="step", ylabel="chunks", yticks=[0, 1], yticklabels=SETTINGS)
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
