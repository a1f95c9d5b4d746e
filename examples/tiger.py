"""The tiger problem: write it as Pyro programs, solve it, act on beliefs, and draw the policy."""

import argparse

import pyro
import pyro.distributions as dist
import torch
from matplotlib import pyplot
from numpy.random import default_rng

import bayesbandit as bb

DOORS = ["left", "right"]


def initial():
    return pyro.sample("tiger", dist.Categorical(torch.ones(2)))


def transition(state, action):
    return state if action == "listen" else initial()


def observation(state, action):
    p_right = torch.tensor([0.15, 0.85])[state] if action == "listen" else 0.5
    return pyro.sample("heard", dist.Bernoulli(p_right))


def reward(state, action):
    if action == "listen":
        return -1.0
    return torch.where(state == DOORS.index(action), -100.0, 10.0)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a shorter episode")
parser.add_argument("--plot", metavar="PATH", help="save the plot here")
options = parser.parse_args()

tiger = bb.POMDP(
    initial, transition, observation, reward, actions=["listen", *DOORS], discount=0.95
)
solution = bb.solve(tiger)
print(solution)

# The world, which the agent sees only through what it hears.
rng = default_rng(4)
side, belief, trail = rng.integers(2), bb.initial_belief(tiger), []
print("\nP(right)  action  outcome")
for _ in range(8 if options.quick else 16):
    action = solution.action(belief)
    trail.append((belief.probs[1], action))
    if action == "listen":
        heard = side if rng.random() < 0.85 else 1 - side
        outcome = f"a growl from the {DOORS[heard]}"
    else:
        outcome = "the tiger" if action == DOORS[side] else "the treasure"
        side, heard = rng.integers(2, size=2)
    print(f"{belief.probs[1]:8.3f}  {action:6}  {outcome}")
    belief = belief.update(action, heard)

print(f"\nSimulated return: {solution.evaluate(episodes=500 if options.quick else 4000, seed=0)}")
print(f"\nThe policy graph, for Graphviz:\n{solution.to_dot()}")

if options.plot:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    bb.plots.plot_alphas(solution, left).set_title("The value of each belief")
    right.plot([chance for chance, _ in trail], color="0.7", zorder=0)
    for name in tiger.actions:
        points = [(step, chance) for step, (chance, action) in enumerate(trail) if action == name]
        right.scatter([x for x, _ in points], [y for _, y in points], label=name)
    right.set(xlabel="step", ylabel="probability that the tiger is right", title="One episode")
    right.legend(title="action")
    figure.savefig(options.plot)
