import numpy as np
import pytest
from scipy import sparse

from bayesbandit import TabularPOMDP
from tests.formats.samples import dense, random_rows, tiger

EVEN = np.full((2, 2), 0.5)
VALID = {"transitions": [EVEN], "emissions": [EVEN], "rewards": [[0, 1]], "discount": 0.9}


def test_rewards_over_next_states_are_averaged():
    rng = np.random.default_rng(0)
    moves, rewards = random_rows(rng, 2, 4, 4), rng.normal(size=(2, 4, 4))
    for form in (np.array, lambda matrices: list(map(sparse.coo_matrix, matrices))):
        model = TabularPOMDP(form(moves), np.ones((2, 4, 1)), form(rewards), discount=0.9)
        np.testing.assert_allclose(model.rewards, (moves * rewards).sum(axis=2))
        np.testing.assert_array_equal(dense(model.transitions), moves)


def test_a_million_states_stay_sparse_and_shared():
    stay, silent = sparse.eye_array(10**6), sparse.csr_array(np.ones((10**6, 1)))
    model = TabularPOMDP([stay] * 3, [silent] * 3, np.zeros((3, 10**6)), discount=0.9)
    assert model.transitions[0] is model.transitions[2]
    assert model.transitions[0].indices.dtype == np.int32


def test_the_users_arrays_are_left_alone():
    rounded, rewards = sparse.csr_array([[0.3333, 0.6666], [0, 1]]), np.ones((1, 2))
    model = TabularPOMDP([rounded], [rounded], rewards, discount=0.9, terminal=[False, True])
    assert model.emissions[0][0, 0] == pytest.approx(1 / 3, abs=1e-12)
    assert (rounded[0, 0], rewards[0, 1], model.rewards[0, 1]) == (0.3333, 1, 0)


@pytest.mark.parametrize("label", [1, 10**7])
def test_what_is_seen_splits_the_signals_and_the_start(label):
    model = TabularPOMDP(
        [np.full((4, 4), 0.25)],
        [np.tile([0.3, 0.7], (4, 1))],
        np.ones((1, 4)),
        discount=0.9,
        initial=[0.1, 0.3, 0.4, 0.2],
        visible=[0, 0, label, label],
        terminal=[False, False, False, True],
    )
    assert model.transitions[0].toarray()[3].tolist() == [0, 0, 0, 1]
    signals = model.signals
    for state, row in enumerate(signals.matrices[0].toarray()):
        fits = (signals.visible == model.visible[state]) & (signals.done == (state == 3))
        np.testing.assert_allclose(row, fits * np.array([0.3, 0.7])[signals.observation])
    chances, beliefs = model.starts
    np.testing.assert_allclose(chances, [0.4, 0.4, 0.2])
    np.testing.assert_allclose(beliefs.toarray(), [[0.25, 0.75, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def test_only_unreached_states_may_emit_nothing():
    mute = [[[0, 1], [0, 0]]]
    model = TabularPOMDP(**VALID | {"transitions": [[[1, 0], [1, 0]]], "emissions": mute})
    assert model.emissions[0].sum() == 2
    with pytest.raises(ValueError, match="emissions for action 0 and state 1 sums to 0"):
        TabularPOMDP(**VALID | {"emissions": mute})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[[0.5, 0.5], [0.5, 0.6]]]}, "state 1 sums to 1.1"),
        ({"transitions": [[[1.5, -0.5], [0, 1]]]}, "-0.5, which is not a probability"),
        ({"emissions": [[[np.nan, 1], [0, 1]]]}, "nan, which is not a probability"),
        ({"transitions": EVEN}, "a matrix of numbers per action"),
        ({"transitions": []}, "empty"),
        ({"emissions": [EVEN, EVEN]}, r"emissions must have shape \(1, 2, 2\)"),
        ({"rewards": [[0], [1]]}, r"rewards must have shape \(1, 2\)"),
        ({"rewards": [[0, np.inf]]}, "finite"),
        ({"discount": 1.1}, "discount"),
        ({"discount": np.nan}, "discount"),
        ({"initial": [0.5, 0.4]}, "initial sums to 0.9"),
        ({"terminal": [0, 1]}, "True or False"),
        ({"visible": [0, -1]}, "whole number"),
        ({"states": ["one"]}, "1 names"),
        ({"observations": ["x", "x"]}, "differ"),
    ],
)
def test_bad_tables_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        TabularPOMDP(**VALID | change)


def test_names_and_positions():
    model = tiger()
    assert (model.action_index("open-left"), model.observation_index(1)) == (1, 1)
    with pytest.raises(ValueError, match="unknown action 'run': expected one of 'listen'"):
        model.action_index("run")
