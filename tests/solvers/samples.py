"""Random models, and oracles that use nothing but their plain tables."""

import numpy as np

from bayesbandit import TabularPOMDP
from tests.formats.samples import dense, random_rows


def noisy_model(seed, states=8, actions=3, observations=3, discount=0.95):
    """A model whose beliefs never repeat, so that no solver finishes."""
    rng = np.random.default_rng(seed)
    moves = 0.7 * np.eye(states) + 0.3 * rng.dirichlet(np.full(states, 0.2), (actions, states))
    sensors = rng.dirichlet(np.ones(observations), (actions, states))
    return TabularPOMDP(moves, sensors, rng.normal(size=(actions, states)), discount=discount)


def rooms_model(seed, rooms=12, hidden=4, discount=0.3):
    """The agent always knows its room, which nothing declares: states come in random order."""
    rng, n = np.random.default_rng(seed), rooms * hidden
    doors = [np.roll(np.eye(rooms), 1, axis=1), np.eye(rooms)[rng.integers(rooms, size=rooms)]]
    moves = np.array([np.kron(door, rng.dirichlet(np.ones(hidden), hidden)) for door in doors])
    initial = np.kron(np.eye(rooms)[0], rng.dirichlet(np.ones(hidden)))
    order = rng.permutation(n)
    return TabularPOMDP(
        moves[:, order][:, :, order],
        rng.dirichlet(np.ones(2), (2, n)),
        rng.normal(size=(2, n)),
        discount=discount,
        initial=initial[order],
    )


def labelled_model(seed, n=40, discount=0.3):
    """Each state emits one label, save one that emits any. No state emits label 0."""
    rng = np.random.default_rng(seed)
    labels = np.eye(4)[1 + np.arange(n) % 3]
    labels[0, 1:] = 1 / 3
    moves = 0.9 * random_rows(rng, 2, n, n) + 0.1 * np.eye(n)[0]
    return TabularPOMDP(moves, [labels, labels], rng.normal(size=(2, n)), discount=discount)


def lock_model(length=60):
    """Only one sequence of `length` actions pays, and any other action ends all hope."""
    rng, states = np.random.default_rng(0), np.arange(length)
    moves, rewards = np.zeros((3, length + 1, length + 1)), np.zeros((3, length + 1))
    code = rng.integers(3, size=length)
    moves[:, :, length] = 1
    moves[code, states] = np.eye(length + 1)[states + 1]
    rewards[code[-1], length - 1] = 1
    silence = np.ones((3, length + 1, 1))
    return TabularPOMDP(moves, silence, rewards, discount=0.99, initial=np.eye(length + 1)[0])


def joint_tables(model):
    """[A, Z, S, S']: the chance of each next state together with all that is then seen."""
    moves, sensors = dense(model.transitions), dense(model.emissions)
    parts = np.array([model.seen == label for label in np.unique(model.seen)])
    joint = np.einsum("ast,ato,kt->akost", moves, sensors, parts)
    return joint.reshape(model.n_actions, -1, model.n_states, model.n_states)


def q_interval(model, beliefs, leaves=30_000):
    """Bounds [beliefs, A] on the optimal Q-values, from every history up to some depth."""
    joint, discount = joint_tables(model), model.discount
    tails = np.array([model.rewards.min(), model.rewards.max()]) / (1 - discount)

    def q_values(weights, depth):
        after = np.einsum("bs,azst->bazt", weights, joint, optimize=True)
        flat = after.reshape(-1, model.n_states)
        values, live = tails[:, None] * flat.sum(axis=1), flat.any(axis=1)
        if live.sum() < leaves and depth < 40:
            values[:, live] = q_values(flat[live], depth + 1).max(axis=-1)
        onward = values.reshape(2, *after.shape[:3]).sum(axis=-1)
        return weights @ model.rewards.T + discount * onward

    return q_values(np.atleast_2d(beliefs), 0)


def value_interval(model):
    starts = [model.initial * (model.seen == label) for label in np.unique(model.seen)]
    return q_interval(model, np.array(starts)).max(axis=-1).sum(axis=-1)


def broken_promise(model, solution, beliefs):
    """The most by which a value exceeds its action's reward plus the values that follow.

    If that is nowhere positive, then by induction the policy earns its values.
    """
    joint, alphas = joint_tables(model), solution.alphas
    excesses = []
    for belief in beliefs:
        a = model.action_index(solution.action(belief))
        onward = (belief @ joint[a] @ alphas.T).max(axis=1).sum()
        excesses.append(
            solution.value(belief) - belief @ model.rewards[a] - model.discount * onward
        )
    return max(excesses)


def wandering_beliefs(model, count, seed=0):
    """Beliefs that random actions lead to, and as many that nothing need lead to."""
    rng, joint = np.random.default_rng(seed), joint_tables(model)
    beliefs = list(rng.dirichlet(np.full(model.n_states, 0.2), count))
    for step in range(count):
        belief = model.initial if step % 10 == 0 else beliefs[-1]
        after = belief @ joint[rng.integers(model.n_actions)]
        chances = after.sum(axis=1)
        signal = rng.choice(len(chances), p=chances / chances.sum())
        beliefs.append(after[signal] / chances[signal])
    return np.array(beliefs)
