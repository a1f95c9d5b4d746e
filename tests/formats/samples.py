"""Small models for the tests of files, the exact solver and policies in use."""

import numpy as np

from bayesbandit import TabularPOMDP

TIGER = """\
# Listen, or open the door that hides no tiger.
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right
start: uniform
T: * uniform
T: listen identity
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""


def tiger(accuracy=0.85, discount=0.95, **options):
    even, wrong = np.full((2, 2), 0.5), round(1 - accuracy, 6)
    heard = [[accuracy, wrong], [wrong, accuracy]]
    names = {
        "states": ["left", "right"],
        "actions": ["listen", "open-left", "open-right"],
        "observations": ["hear-left", "hear-right"],
    }
    rewards = [[-1, -1], [-100, 10], [10, -100]]
    tables = [np.eye(2), even, even], [heard, even, even], rewards
    return TabularPOMDP(*tables, discount=discount, **names | options)


def random_rows(rng, *shape):
    """Distributions along the last axis, with zeros."""
    weights = rng.random(shape) * (rng.random(shape) < 0.6)
    weights += 0.3 * np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
    return weights / weights.sum(axis=-1, keepdims=True)


def random_model(seed, discount=0.6, seen=True):
    """With `seen`, some of these models have terminal states or visible labels."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, n_observations = rng.integers([2, 1, 1], [6, 4, 4])
    return TabularPOMDP(
        random_rows(rng, n_actions, n_states, n_states),
        random_rows(rng, n_actions, n_states, n_observations),
        rng.normal(size=(n_actions, n_states)) * 10.0 ** rng.integers(-6, 7),
        discount=discount,
        initial=random_rows(rng, n_states),
        terminal=rng.random(n_states) < 0.1 * seen,
        visible=rng.random(n_states) < 0.15 * seen,
    )


def dense(matrices):
    return np.array([matrix.toarray() for matrix in matrices])


def assert_same(one, other, tolerance=0.0):
    for what in ("transitions", "emissions"):
        found, expected = dense(getattr(one, what)), dense(getattr(other, what))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    for what in ("rewards", "initial", "terminal", "visible", "discount"):
        np.testing.assert_allclose(getattr(one, what), getattr(other, what), rtol=0, atol=tolerance)
    for what in ("states", "actions", "observations", "visible_names"):
        assert list(getattr(one, what)) == list(getattr(other, what))
