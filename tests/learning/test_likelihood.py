import functools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayesbandit as bb
from bayesbandit.inference.pomdp.learning import tables
from bayesbandit.inference.pomdp.learning.chances import Traced, Untraced
from bayesbandit.inference.pomdp.learning.episodes import encode
from tests.learning.programs import wearing, wearing_by_enumeration
from tests.pomdp.programs import coin, pomdp, uniform

POSITION = np.random.default_rng(0).normal(size=(2, 19))
ENDING = [
    (1, {"y": 0.3, "odd": True}, 5),
    (0, {"y": 1.3, "odd": False}, None),
    (1, {"y": -1.0, "odd": True}, 0),
    (1, None, 0),
]
SEEN = st.fixed_dictionaries({"y": st.floats(-5, 5), "odd": st.booleans()})
STEPS = st.tuples(st.sampled_from([0, 1]), SEEN, st.sampled_from([0, 5, None]))


@pytest.fixture(scope="module")
def prior():
    return bb.learn(wearing)


def rows_of(posterior, episodes):
    return posterior.target.rows_of(encode(posterior.target.tables, episodes))


def assert_enumerated(posterior, episodes, position):
    found = posterior.target.log_likelihood(position, rows_of(posterior, episodes))
    pairs = list(zip(special.expit(position[0]), position[1], strict=True))
    expected = [[wearing_by_enumeration(each, *pair) for pair in pairs] for each in episodes]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def assert_gradient(posterior, episodes):
    rows = rows_of(posterior, episodes)
    density = posterior.target.given(rows, 1.0 + np.arange(len(rows)))
    nudges = 1e-5 * np.eye(2)[:, :, None]
    ups, downs = ([density(POSITION + s * n, False)[0] for n in nudges] for s in (1, -1))
    expected = (np.array(ups) - downs) / 2e-5
    np.testing.assert_allclose(density(POSITION, True).gradient, expected, rtol=1e-5, atol=1e-4)


@given(episodes=st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=1, max_size=2))
def test_hidden_states_are_summed_out_as_by_enumeration(prior, episodes):
    assert_enumerated(prior, episodes, POSITION[:, :2].copy())


def test_the_end_of_an_episode_is_evidence(prior):
    assert all(isinstance(part, Traced) for part in prior.target.tables.parts)
    assert_enumerated(prior, [ENDING], POSITION)


def test_the_gradient_holds_across_blocks_of_episodes(prior):
    readings = np.random.default_rng(0).normal(size=(300, 3))
    episodes = [[(k % 2, {"y": y, "odd": y > 0}, 0) for k, y in enumerate(r)] for r in readings]
    assert_gradient(prior, [ENDING, *episodes])


def test_a_model_too_large_to_trace_gives_the_same(monkeypatch):
    monkeypatch.setattr(tables, "batched", lambda *arguments: Untraced(*arguments[:3]))
    posterior = bb.learn(wearing)
    assert_enumerated(posterior, [ENDING], POSITION[:, :3].copy())
    assert_gradient(posterior, [ENDING])


def test_a_program_that_takes_numbers_out_of_tensors_gives_the_same():
    posterior = bb.learn(functools.partial(wearing, float))
    assert posterior.target.costly
    assert_enumerated(posterior, [ENDING], POSITION[:, :2].copy())


def test_a_reading_that_only_an_unreachable_state_explains_does_not_underflow():
    def program():
        sd = pyro.sample("sd", dist.LogNormal(0.0, 1.0))
        return pomdp(
            transition=lambda state, action: (state + 1).clamp(max=2),
            observation=lambda state, action: pyro.sample("y", dist.Normal(100.0 * state, sd)),
        )

    posterior = bb.learn(program)
    found = posterior.target.log_likelihood(np.zeros((1, 1)), rows_of(posterior, [[("go", 200)]]))
    assert found[0, 0] == pytest.approx(stats.norm.logpdf(100))


def test_a_mass_outweighs_a_density_and_counts_are_scored():
    def program():
        rate = pyro.sample("rate", dist.LogNormal(0.0, 1.0))

        def observation(state, action):
            if coin("silent", 0.25):
                return 0.0
            return pyro.sample("y", dist.Normal(rate * state, 1.0))

        def reward(state, action):
            return pyro.sample("sold", dist.Poisson(rate + state))

        return pomdp(uniform(2), None, observation, reward)

    posterior = bb.learn(program)
    rows = rows_of(posterior, [[("go", 0.0), ("go", None, 70), ("go", 0.5)]])
    by_state = 0.25 * stats.poisson.pmf(70, [1, 2]) * 0.75 * stats.norm.pdf(0.5, [0, 1])
    found = posterior.target.log_likelihood(np.zeros((1, 1)), rows)
    assert found[0, 0] == pytest.approx(np.log(by_state.mean()))


@pytest.mark.parametrize("idiom", ["in place", "one hot", "branch"])
def test_common_ways_to_write_a_transition_are_traced(idiom):
    def program():
        move = pyro.sample("move", dist.Beta(1.0, 1.0))

        def transition(state, action):
            if idiom == "branch":
                return (state + 1) % 3 if coin("moves", move) else state
            chances = torch.zeros(3)
            if idiom == "in place":
                chances[state] = 1 - move
                chances[(state + 1) % 3] += move
            else:
                here = torch.nn.functional.one_hot(state, 3)
                chances = (1 - move) * here + move * here.roll(1)
            return pyro.sample("next", dist.Categorical(chances))

        return pomdp(None, transition, lambda state, action: state)

    posterior = bb.learn(program)
    assert isinstance(posterior.target.tables.dynamics, Traced)
    rows = rows_of(posterior, [[("go", 1), ("go", 1), ("go", 2), ("go", 0)]])
    found = posterior.target.log_likelihood(special.logit([[0.2]]), rows)
    assert found[0, 0] == pytest.approx(np.log(0.2**3 * 0.8))


def test_a_finite_parameter_that_a_tape_would_misread_is_learnt():
    def program():
        k = pyro.sample("k", dist.Categorical(torch.ones(6)))
        return pomdp(observation=lambda state, action: coin("o", 0.1 + 0.7 * (k / 10 <= 0.3)))

    draws = bb.learn(program, [[("go", 1)] * 3], particles=500).draws(2000)["k"]
    assert np.mean(draws == 3) == pytest.approx(0.8**3 / (4 * 0.8**3 + 2 * 0.1**3), abs=0.06)
