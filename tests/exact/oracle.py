"""Values by enumerating every history, from the plain tables."""

import numpy as np

from tests.formats.samples import dense


def tree_value(model, horizon, policy=None):
    """The optimal value, or that of `policy(belief, step)`, over `horizon` steps."""
    moves, sensors = dense(model.transitions), dense(model.emissions)
    sights = set(zip(model.visible, model.terminal, strict=True))
    parts = [(model.visible == label) & (model.terminal == done) for label, done in sights]

    def value(weights, step):
        if step == horizon or not weights.any():
            return 0.0
        if policy is None:
            return max(q_value(weights, a, step) for a in range(model.n_actions))
        return q_value(weights, model.action_index(policy(weights / weights.sum(), step)), step)

    def q_value(weights, a, step):
        joint = (weights @ moves[a]) * sensors[a].T
        onward = sum(value(row * part, step + 1) for row in joint for part in parts)
        return weights @ model.rewards[a] + model.discount * onward

    return sum(value(model.initial * part, 0) for part in parts)


def scale(model):
    return np.abs(model.rewards).max() or 1.0
