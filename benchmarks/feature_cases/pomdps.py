"""Beliefs, solvers, policies in use, files and learning."""

from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
from scipy import sparse

import bayesbandit as bb
from bayesbandit import gym, models, plots
from feature_cases import Case, command, drawn


class Solved:
    """A model with a policy, its first belief, and a step that can be taken from there."""

    def __init__(self, model, particles=None, move=0, **options):
        self.model, self.solution = model, bb.solve(model, **options)
        self.belief = bb.initial_belief(model, particles, 0)
        self.move, self.action = move, model.actions[move]
        self.mdp = bb.BeliefMDP(model)
        self.seen = self.mdp.successors(self.belief, self.action)[0].observation
        self.state_env, self.belief_env = gym.POMDPEnv(model), gym.BeliefEnv(model, particles)
        for env in self.state_env, self.belief_env:
            env.reset(seed=0)
            self.step(env)  # the first step records the programs

    def step(self, env):
        _, _, ended, _, _ = env.step(self.move)
        if ended:
            env.reset()

    def save_and_load(self):
        self.solution.save("solution.npz")
        bb.Solution.load("solution.npz", self.model)


def chances(rng, rows, columns, each=3):
    cells = np.repeat(np.arange(rows), each), rng.integers(columns, size=rows * each)
    return sparse.csr_array((rng.dirichlet(np.ones(each), rows).ravel(), cells), (rows, columns))


def table(states):
    """A random sparse POMDP with 4 actions and 6 observations, which is also written to a file."""
    rng = np.random.default_rng(states)
    moves, signs = ([chances(rng, states, width) for _ in range(4)] for width in (states, 6))
    model = bb.TabularPOMDP(moves, signs, rng.normal(size=(4, states)), discount=0.9)
    bb.write_pomdp(model, "model.pomdp")
    return Solved(model, trials=5)


def rocks(states):
    return models.RockSample(round((states / 2**4) ** 0.5), 4)


def unsure_tiger():
    return models.Tiger(pyro.sample("accuracy", dist.Uniform(0.5, 1.0)))


class Learnt:
    def __init__(self, count):
        rng = np.random.default_rng(count)
        heard = (rng.random((count, 10)) < 0.8) ^ (rng.random((count, 1)) < 0.5)
        self.episodes = [[("listen", int(side)) for side in row] for row in heard]
        self.posterior = self.learn()

    def learn(self):
        return bb.learn(unsure_tiger, self.episodes)

    def save_and_load(self):
        self.posterior.save("learnt.npz")
        bb.POMDPPosterior.load("learnt.npz", unsure_tiger)

    def play(self):
        bb.ThompsonPlanner(self.posterior, 0).play(models.Tiger(), 20)


def solver(method, **options):
    return lambda x: bb.solve(x.model, method, **options)


def exact_tiger(horizon):
    drawn(plots.plot_alphas(bb.solve(models.Tiger(), horizon=horizon)))


STEPS = {
    "Belief.update": lambda x: x.belief.update(x.action, x.seen),
    "BeliefMDP.successors": lambda x: x.mdp.successors(x.belief, x.action),
    "Solution.action": lambda x: x.solution.action(x.belief),
    "Solution.value": lambda x: x.solution.value(x.belief),
    "Solution.run": lambda x: x.solution.run(steps=50, seed=0),
    "Solution.evaluate": lambda x: x.solution.evaluate(episodes=100, steps=50, seed=0),
    "Solution.save + load": Solved.save_and_load,
    "POMDPEnv.step": lambda x: x.step(x.state_env),
    "BeliefEnv.step": lambda x: x.step(x.belief_env),
}
TABLES = {
    "read_pomdp": lambda _: bb.read_pomdp("model.pomdp"),
    "write_pomdp": lambda x: bb.write_pomdp(x.model, "copy.pomdp"),
    "initial_belief": lambda x: bb.initial_belief(x.model),
    "BeliefMDP.observation_probs": lambda x: x.mdp.observation_probs(x.belief, x.action),
    "BeliefMDP.q_values": lambda x: x.mdp.q_values(x.belief, x.solution),
    "solve, sarsop, 5 trials": solver("sarsop", trials=5),
    "solve, pbvi, 5 trials": solver("pbvi", trials=5),
    "solve, perseus, 5 trials": solver("perseus", trials=5),
    "Solution.vectors": lambda x: x.solution.vectors(),
    "Solution.rollout": lambda x: x.solution.rollout(),
    "Solution.write_alpha": lambda x: x.solution.write_alpha("solution.alpha"),
    "Solution.write_policy_xml": lambda x: x.solution.write_policy_xml("solution.policy"),
    "Solution.to_dot, write_dot": lambda x: x.solution.write_dot("solution.dot"),
    "plot_bounds": lambda x: drawn(plots.plot_bounds(x.solution)),
    "plot_beliefs": lambda x: drawn(plots.plot_beliefs([x.belief] * 20)),
    "$ solve --precision 10": lambda _: command("solve model.pomdp --precision 10"),
}
LEARNING = {
    "learn": Learnt.learn,
    "POMDPPosterior.summary": lambda x: x.posterior.summary(),
    "POMDPPosterior.draws": lambda x: x.posterior.draws(),
    "POMDPPosterior.mean_model": lambda x: x.posterior.mean_model(),
    "POMDPPosterior.models(100)": lambda x: x.posterior.models(100),
    "POMDPPosterior.log_evidence": lambda x: x.posterior.log_evidence(),
    "POMDPPosterior.save + load": Learnt.save_and_load,
    "POMDPPosterior.diagnose": lambda x: x.posterior.diagnose(),
    "POMDPPosterior.to_arviz": lambda x: x.posterior.to_arviz(),
    "ThompsonPlanner.plan": lambda x: bb.ThompsonPlanner(x.posterior, 0).plan(),
    "ThompsonPlanner.play": Learnt.play,
    "POMDPPosterior.update": lambda x: x.posterior.update(x.episodes[:1]),
}
PLANNING = {
    "bayes_adaptive": lambda given: bb.bayes_adaptive(*given),
    "policy_values": lambda given: bb.policy_values(bb.solve(models.Tiger()), *given),
}
MAINTENANCE = partial(Solved, models.MachineMaintenance(), trials=5)
LIGHT_DARK = partial(Solved, models.LightDark(), time_limit=1)
CASES = [
    Case("table states", 10, 1000, STEPS | TABLES, table),
    Case("table states", 10, 100, {"solve, exact, horizon 2": solver("exact", horizon=2)}, table),
    Case("RockSample states or so", 100, 2500, {"tabulate": lambda n: bb.tabulate(rocks(n))}),
    Case("RockSample states or so", 100, 1000, STEPS, lambda n: Solved(rocks(n), move=4, trials=5)),
    Case("MachineMaintenance particles", 100, 10_000, STEPS, MAINTENANCE),
    Case("LightDark particles", 100, 10_000, STEPS, LIGHT_DARK),
    Case("horizon", 2, 10, {"solve, exact Tiger + plot_alphas": exact_tiger}),
    Case("episodes", 10, 1000, LEARNING, Learnt),
    Case("posterior draws", 2, 10, PLANNING, lambda draws: (Learnt(10).posterior, draws)),
]
