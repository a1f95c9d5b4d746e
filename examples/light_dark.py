"""Light-Dark: a robot that must stop at 0 first walks away from it, to the light at 5.

The position is continuous, so beliefs are particles. The solved policy is set against one that
heads for the goal as if the belief's mean were the truth.
"""

import argparse

import numpy as np
from matplotlib import pyplot

import bayesbandit as bb
from bayesbandit.gym import BeliefEnv

MAX_STEPS = 40


def act_on_the_mean(belief):
    position = belief.mean()["position"]
    return "stop" if abs(position) < 0.5 else "left" if position > 0 else "right"


def play(policy, world, seed):
    """One episode's discounted return, and the true positions along it."""
    world.reset(seed=seed)
    positions = []
    for step in range(MAX_STEPS):
        positions.append(world.state["position"])
        action = world.model.action_index(policy(world.belief))
        _, reward, stopped, _, _ = world.step(action)
        if stopped:
            return world.model.discount**step * reward, positions
    return 0.0, positions


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a rough policy, and few episodes")
parser.add_argument("--plot", metavar="PATH", help="save the plot instead of showing it")
options = parser.parse_args()

problem = bb.models.LightDark()
solution = bb.solve(problem, trials=10) if options.quick else bb.solve(problem, time_limit=15)
print(solution)

world = BeliefEnv(problem, particles=200 if options.quick else 1000)
episodes = {}
for name, policy in ("solved", solution.action), ("acting on the mean", act_on_the_mean):
    episodes[name] = [play(policy, world, seed) for seed in range(10 if options.quick else 300)]
    returns = np.array([earned for earned, _ in episodes[name]])
    print(
        f"{name:>18}: return {returns.mean():5.2f} +- {returns.std() / len(returns) ** 0.5:.2f}, "
        f"on target in {np.mean(returns > 0):.0%} of {len(returns)} episodes"
    )

figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (name, played) in zip(axes, episodes.items(), strict=True):
    ax.axhspan(4.5, 5.5, color="gold", alpha=0.4, lw=0, label="light")
    ax.axhspan(-1, 1, color="tab:green", alpha=0.2, lw=0, label="target")
    for earned, positions in played[:20]:
        colour = "tab:blue" if earned > 0 else "tab:red"
        ax.plot(positions, "-o", color=colour, lw=1, ms=4, markevery=[-1])
    ax.set(title=f"{name} (red: a miss)", xlabel="step")
    ax.locator_params(axis="x", integer=True)
axes[0].set_ylabel("true position")
axes[0].legend()
figure.savefig(options.plot, dpi=120) if options.plot else pyplot.show()
