"""Microseconds for choose + update under the closed forms, against other bandit libraries.

    python benchmarks/closed_forms.py

Needs river, mabwiser, bayesianbandits and vowpalwabbit; one that is absent is left out. Each figure
is CPU time averaged over 5,000 steps from a new bandit, the best of several interleaved rounds. A
peer stops early after two seconds, and sits out later rounds if it is far behind the best peer.
"""

import importlib.util
import time

import numpy as np
from threadpoolctl import threadpool_limits

import bayesbandit as bb

STEPS, ROUNDS, PATIENCE, FEATURES = 5000, 7, 2.0, 20
EPSILON = 0.1
TARGETS = {
    ("Thompson", 10): 0.5,
    ("Thompson", 1000): 0.1,
    ("UCB1", 10): 1.0,
    ("UCB1", 1000): 0.2,
    ("epsilon-greedy", 10): 1.0,
    ("epsilon-greedy", 1000): 0.2,
    ("linear", 10): 0.25,
}

# Each library's function returns step(context, rewards), or None if it lacks the policy.


def bayesbandit(policy, arms):
    policies = {"UCB1": bb.UCB1(), "epsilon-greedy": bb.EpsilonGreedy(EPSILON)}
    model = bb.models.Linear() if policy == "linear" else bb.models.BetaBernoulli()
    bandit = bb.Bandit(arms, model, policies.get(policy, bb.Thompson()), seed=0)

    def step(context, rewards):
        decision = bandit.choose(context)
        bandit.update(decision, rewards[decision.arm])

    return step


def river(policy, arms):
    from river import bandit, proba

    agent = {
        "Thompson": bandit.ThompsonSampling(reward_obj=proba.Beta(), seed=0),
        "UCB1": bandit.UCB(delta=1.0, seed=0),
        "epsilon-greedy": bandit.EpsilonGreedy(EPSILON, seed=0),
        "linear": bandit.LinUCBDisjoint(seed=0),
    }[policy]
    names = list(range(arms))

    def step(context, rewards):
        arm = agent.pull(names)
        agent.update(arm, rewards[arm])

    def contextual_step(context, rewards):
        named = dict(enumerate(context.tolist()))
        arm = agent.pull(names, context=named)
        agent.update(arm, named, rewards[arm])

    return contextual_step if policy == "linear" else step


def mabwiser(policy, arms):
    from mabwiser.mab import MAB, LearningPolicy

    rule = {
        "Thompson": LearningPolicy.ThompsonSampling(),
        "UCB1": LearningPolicy.UCB1(alpha=1.0),
        "epsilon-greedy": LearningPolicy.EpsilonGreedy(EPSILON),
        "linear": LearningPolicy.LinTS(),
    }[policy]
    agent = MAB(list(range(arms)), rule, seed=0)
    agent.fit([0], [0], np.zeros((1, FEATURES)) if policy == "linear" else None)

    def step(context, rewards):
        contexts = None if context is None else context[None]
        arm = agent.predict(contexts)
        agent.partial_fit([arm], [rewards[arm]], contexts)

    return step


def bayesianbandits(policy, arms):
    import bayesianbandits as peer

    rule = {"UCB1": peer.UpperConfidenceBound(), "epsilon-greedy": peer.EpsilonGreedy(EPSILON)}
    rule = rule.get(policy, peer.ThompsonSampling())
    if policy == "linear":
        options = [peer.Arm(arm, learner=peer.NormalInverseGammaRegressor()) for arm in range(arms)]
    else:
        options = [
            peer.Arm(arm, lambda p: p[..., 0], peer.DirichletClassifier({1: 1.0, 0: 1.0}))
            for arm in range(arms)
        ]
    agent, constant = peer.ContextualAgent(options, rule, random_seed=0), np.ones((1, 1))

    def step(context, rewards):
        contexts = constant if context is None else context[None]
        (arm,) = agent.pull(contexts)
        agent.update(contexts, np.array([rewards[arm]]))

    return step


def vowpalwabbit(policy, arms):
    from vowpalwabbit import Workspace

    if policy not in ("epsilon-greedy", "linear"):
        return None
    rng = np.random.default_rng(0)
    linear = policy == "linear"
    options = "_adf --squarecb -q sa" if linear else f" {arms} --epsilon {EPSILON}"
    workspace = Workspace(f"--cb_explore{options} --quiet")
    actions = [f"|a arm{arm}" for arm in range(arms)]

    def draw(chances):
        left = rng.random()
        for arm, chance in enumerate(chances):
            left -= chance
            if left < 0:
                return arm, chance
        return arms - 1, chances[-1]

    def step(context, rewards):
        arm, chance = draw(workspace.predict("| constant"))
        workspace.learn(f"{arm + 1}:{-rewards[arm]}:{chance} | constant")

    def contextual_step(context, rewards):
        shared = " ".join(f"x{i}:{x:.4f}" for i, x in enumerate(context.tolist()))
        lines = [f"shared |s {shared}", *actions]
        arm, chance = draw(workspace.predict(lines))
        lines[arm + 1] = f"0:{-rewards[arm]:.4f}:{chance} {actions[arm]}"
        workspace.learn(lines)

    return contextual_step if linear else step


def world(policy, arms):
    """Each step's context and the reward of every arm, made ahead so that they are not timed."""
    rng = np.random.default_rng(1)
    if policy != "linear":
        rewards = rng.random((STEPS, arms)) < rng.random(arms)
        return [(None, row.tobytes()) for row in rewards]
    contexts = rng.normal(size=(STEPS, FEATURES))
    means = contexts @ rng.normal(size=(FEATURES, arms)) / np.sqrt(FEATURES)
    return list(zip(contexts, rng.normal(means, 0.5).tolist(), strict=True))


def microseconds(step, steps):
    start = time.process_time()
    for done in range(50, STEPS + 1, 50):
        for context, rewards in steps[done - 50 : done]:
            step(context, rewards)
        if time.process_time() - start > PATIENCE:
            break
    return (time.process_time() - start) / done * 1e6


def race(libraries, policy, arms):
    steps, times = world(policy, arms), {}
    for _ in range(ROUNDS):
        fastest = min((times[peer] for peer in times if peer is not bayesbandit), default=np.inf)
        for library in libraries:
            behind = library is not bayesbandit and times.get(library, 0) > min(2 * fastest, 300)
            if not behind and (step := library(policy, arms)):
                times[library] = min(times.get(library, np.inf), microseconds(step, steps))
    return times


def main():
    peers = [river, mabwiser, bayesianbandits, vowpalwabbit]
    peers = [peer for peer in peers if importlib.util.find_spec(peer.__name__)]
    libraries = [bayesbandit, *peers]
    names = "".join(f"{library.__name__:>17}" for library in libraries)
    print(f"{'policy':15}{'arms':>5}{names}{'ratio':>8}{'target':>8}")
    for (policy, arms), target in TARGETS.items():
        times = race(libraries, policy, arms)
        cells = "".join(f"{times[lib]:17.1f}" if lib in times else " " * 17 for lib in libraries)
        ratio = times.pop(bayesbandit) / min(times.values(), default=np.nan)
        print(f"{policy:15}{arms:5}{cells}{ratio:8.3f}{target:8.2f}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
