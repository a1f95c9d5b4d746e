import io

import numpy as np


def play(bandit, reward_of, steps, contexts=None):
    """The arms chosen. `reward_of` takes the arm and the step."""
    arms = []
    for step in range(steps):
        decision = bandit.choose(None if contexts is None else contexts[step])
        bandit.update(decision, reward_of(decision.arm, step))
        arms.append(decision.arm)
    return arms


def shares(decisions, bandit):
    arms = [decision.arm for decision in decisions]
    return np.array([arms.count(arm) for arm in bandit.arms]) / len(arms)


def saved_state(bandit):
    """Everything that a bandit would continue from."""
    bandit.save(file := io.BytesIO())
    file.seek(0)
    return {name: array.tobytes() for name, array in np.load(file).items()}
