"""Learning a POMDP from episodes, and planning under the posterior.

    python benchmarks/learning.py [accuracy] [speed] [peer] [thompson] [adaptive]

Times are CPU seconds on one thread, after the kernels are compiled.
"""

import argparse
import functools
import json
import os
import time
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import torch

import bayesbandit as bb

STATES, EPISODES, STEPS = 10, 1000, 50
DATA = Path(os.environ.get("BAYESBANDIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def from_tables(first, moves, reading):
    return bb.POMDP(
        lambda: pyro.sample("first", dist.Categorical(first)),
        lambda state, action: pyro.sample("next", dist.Categorical(moves[action, state])),
        lambda state, action: pyro.sample("seen", reading(state)),
        lambda state, action: 0.0,
        actions=range(len(moves)),
        discount=0.95,
    )


def ring(slip):
    """Two actions, a step either way. A slip leads anywhere."""
    steps = torch.stack([torch.eye(STATES).roll(shift, 1) for shift in (1, -1)])
    return (1 - slip) * steps + slip / STATES


def few_parameters():
    slip = pyro.sample("slip", dist.Beta(2.0, 5.0))
    accuracy = pyro.sample("accuracy", dist.Beta(5.0, 2.0))
    sensor = accuracy * torch.eye(STATES) + (1 - accuracy) / STATES
    return from_tables(torch.ones(STATES), ring(slip), lambda s: dist.Categorical(sensor[s]))


def gaussian_readings():
    slip = pyro.sample("slip", dist.Beta(2.0, 5.0))
    levels = pyro.sample("levels", dist.Normal(torch.arange(float(STATES)), 0.5).to_event(1))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 0.3))
    return from_tables(torch.ones(STATES), ring(slip), lambda s: dist.Normal(levels[s], noise))


def free_transitions():
    moves = pyro.sample("moves", dist.Dirichlet(torch.ones(2, STATES, STATES)).to_event(2))
    accuracy = pyro.sample("accuracy", dist.Beta(16.0, 4.0))
    sensor = accuracy * torch.eye(STATES) + (1 - accuracy) / STATES
    return from_tables(torch.ones(STATES), moves, lambda s: dist.Categorical(sensor[s]))


def free_tables():
    moves = pyro.sample("moves", dist.Dirichlet(1 + 10 * ring(0.0)).to_event(2))
    sensor = pyro.sample("sensor", dist.Dirichlet(1 + 20 * torch.eye(STATES)).to_event(1))
    return from_tables(torch.ones(STATES), moves, lambda s: dist.Categorical(sensor[s]))


def free_and_gaussian():
    moves = pyro.sample("moves", dist.Dirichlet(torch.ones(2, STATES, STATES)).to_event(2))
    levels = pyro.sample("levels", dist.Normal(3.0 * torch.arange(STATES), 0.5).to_event(1))
    return from_tables(torch.ones(STATES), moves, lambda s: dist.Normal(levels[s], 1.0))


def random_log(world, episodes, steps, rng):
    """Episodes of uniformly random actions."""
    simulated = bb.inference.pomdp.simulator(world)
    states, log = simulated.initial(episodes, rng), [[] for _ in range(episodes)]
    for _ in range(steps):
        chosen = rng.integers(world.n_actions, size=episodes)
        for action, name in enumerate(world.actions):
            which = np.flatnonzero(chosen == action)
            states[which], seen, _, _ = simulated.step(states[which], action, rng)
            for episode, observation in zip(which, seen[:, 0].tolist(), strict=True):
                log[episode].append((name, observation))
    return log


def from_prior(program, episodes=EPISODES):
    prior = bb.learn(program)
    log = random_log(prior.models(1, seed=1)[0], episodes, STEPS, np.random.default_rng(0))
    return prior.draws(1, seed=1), log


def speed():
    print(f"{EPISODES:,} episodes of {STEPS} steps, {STATES} states; truth drawn from the prior")
    print("model              parameters  learn s  + 1,000 draws s  rms z of the truth")
    for program in (
        few_parameters,
        gaussian_readings,
        free_transitions,
        free_and_gaussian,
        free_tables,
    ):
        truth, log = from_prior(program)
        began = time.process_time()
        posterior = bb.learn(program, log)
        learnt = time.process_time()
        draws = posterior.draws(1000)
        drawn = time.process_time()
        z = np.concatenate(
            [((truth[n][0] - x.mean(0)) / x.std(0)).ravel() for n, x in draws.items()]
        )
        print(
            f"{program.__name__:18} {posterior.target.dim:10} {learnt - began:8.1f} "
            f"{drawn - learnt:16.1f} {np.sqrt(np.mean(z**2)):19.2f}",
            flush=True,
        )


def peer():
    """Pyro's NUTS on its DiscreteHMM: what a user would otherwise write by hand."""
    _, log = from_prior(few_parameters, 20)
    actions, seen = torch.tensor(log).long().unbind(-1)

    def by_hand():
        slip = pyro.sample("slip", dist.Beta(2.0, 5.0))
        accuracy = pyro.sample("accuracy", dist.Beta(5.0, 2.0))
        sensor = dist.Categorical(accuracy * torch.eye(STATES) + (1 - accuracy) / STATES)
        chain = dist.DiscreteHMM(torch.zeros(STATES), ring(slip).log()[actions], sensor)
        pyro.sample("seen", chain.to_event(1), obs=seen)

    began = time.process_time()
    ours = bb.learn(few_parameters, log).draws(500)
    middle = time.process_time()
    pyro.set_rng_seed(0)
    run = pyro.infer.MCMC(pyro.infer.NUTS(by_hand), 500, 200, disable_progbar=True)
    run.run()
    seconds = middle - began, time.process_time() - middle
    print(f"few_parameters, {len(log)} episodes, 500 draws")
    rows = zip(("bayesbandit", "Pyro NUTS"), (ours, run.get_samples()), seconds, strict=True)
    for name, draws, took in rows:
        found = "  ".join(f"{n} {draws[n].mean():.3f} +- {draws[n].std():.3f}" for n in ours)
        print(f"{name:12} {took:6.2f} s  {took / seconds[0]:5.0f}x  {found}")


def unsure_tiger():
    return bb.models.Tiger(pyro.sample("accuracy", dist.Uniform(0.5, 1.0)))


def two_levels():
    theta = torch.stack([pyro.sample(f"theta{k}", dist.Dirichlet(torch.ones(2))) for k in (1, 2)])
    mu = pyro.sample("mu", dist.Normal(torch.tensor([3.0, 10.0]), 1.0).to_event(1))
    pyro.factor("ordered", torch.where((mu[0] > 0) & (mu[0] < mu[1]), 0.0, -torch.inf))
    # The reference starts uniformly at the first reading, so a third state comes before it.
    moves = torch.nn.functional.pad(torch.vstack([theta, torch.full([2], 0.5)]), (0, 1))
    return from_tables(torch.eye(3)[2], moves[None], lambda state: dist.Normal(mu[state], 1.0))


def accuracy():
    right = (np.random.default_rng(0).random((200, 5)) < 0.85) * 1
    draws = bb.learn(unsure_tiger, [[("listen", h) for h in row] for row in right]).draws(4000)
    grid, count = np.linspace(0.5, 1, 10_001)[:-1], right.sum(1)[:, None]
    logs = np.log(sum(p**count * (1 - p) ** (5 - count) for p in (grid, 1 - grid))).sum(0)
    mean = np.average(grid, weights=(weights := np.exp(logs - logs.max())))
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    found = draws["accuracy"]
    print(f"Tiger: {found.mean():.4f} +- {found.std():.4f}; quadrature {mean:.4f} +- {sd:.4f}")
    if (path := DATA / "posteriors" / "hmm_example.json").exists():
        example = json.loads(path.read_text())
        summary = bb.learn(two_levels, [[(0, y) for y in example["data"]["y"]]]).summary(4000)
        known = np.array([[each["mean"], each["sd"]] for each in example["reference"].values()])
        errors = np.abs(summary[["mean", "sd"]].to_numpy() - known).max(axis=1) / known[:, 1]
        print(f"hmm_example: means and sds within {errors.max():.3f} sd of the reference")


def unsure_machine():
    return bb.models.MachineMaintenance(2, pyro.sample("failure_rate", dist.Beta(1.0, 2.0)))


def thompson(runs=6, marks=(1, 3, 10, 100)):
    print(f"The value of each episode's policy in the true model, mean of {runs} runs")
    print(
        "problem      known  " + "".join(f"episode {mark:<4}" for mark in marks) + "ms an episode"
    )
    cases = (
        (unsure_tiger, bb.models.Tiger()),
        (unsure_machine, bb.models.MachineMaintenance(2, 0.05)),
    )
    for program, world in cases:
        value = functools.partial(
            bb.Solution.evaluate, model=bb.tabulate(world), episodes=2000, steps=150, seed=0
        )
        values, seconds = [], 0.0
        for run in range(runs):
            planner = bb.ThompsonPlanner(bb.learn(program, seed=run), seed=run, trials=50)
            for episode in range(1, marks[-1] + 1):
                if episode in marks:
                    values.append(value(planner.plan().solution).mean)
                began = time.process_time()
                planner.play(world, 30)
                seconds += time.process_time() - began
        means = "".join(f"{x:<12.2f}" for x in np.reshape(values, (runs, -1)).mean(axis=0))
        known = value(bb.solve(world, time_limit=2, progress=False)).mean
        each = 1000 * seconds / runs / marks[-1]
        print(f"{program.__name__[7:]:10} {known:7.2f}  {means}{each:.0f}")


def gamble():
    """A sure 0.55 a step, or a machine that pays 1 with an unknown chance."""
    chance = pyro.sample("chance", dist.Beta(1.0, 1.0))
    return bb.POMDP(
        lambda: 0.0,
        lambda state, action: pyro.sample("won", dist.Bernoulli(chance * (action == "play"))),
        lambda state, action: state,
        lambda state, action, next_state: next_state if action == "play" else 0.55,
        actions=["safe", "play"],
        discount=0.95,
    )


def adaptive():
    print("Mean value over 200 fresh draws from the prior")
    print("problem        posterior mean  Bayes-adaptive  its bounds on 16 models")
    for program in gamble, unsure_tiger:
        prior = bb.learn(program)
        models = prior.mean_model(), bb.bayes_adaptive(prior, 16)
        solutions = [bb.solve(model, time_limit=2, progress=False) for model in models]
        plain, probing = (bb.policy_values(s, prior, 200, 50, seed=1).mean for s in solutions)
        bounds = f"[{solutions[1].lower:.2f}, {solutions[1].upper:.2f}]"
        print(f"{program.__name__:14} {plain:14.2f} {probing:15.2f}  {bounds}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, peer, thompson, adaptive)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *parts])
    torch.set_num_threads(1)
    bb.learn(few_parameters, [[(0, 0)] * 20] * 20).draws()  # compiles
    for name in parser.parse_args().parts or parts:
        parts[name]()
        print(flush=True)
