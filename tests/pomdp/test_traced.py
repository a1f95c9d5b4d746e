"""Programs that run from tapes do what they do in Pyro, and need no further run of it."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.pomdp import simulator
from tests.pomdp.programs import coin, pomdp, uniform

STATES = np.arange(40.0)[:, None]


def test_a_branch_that_the_first_states_did_not_take_needs_no_new_run():
    runs = []

    def transition(state, action):
        runs.append(1)
        jump = pyro.sample("jump", dist.Categorical(torch.tensor([0.0, 0.0, 1.0])))
        return state + jump if state < 30 else state / 4

    world, rng = simulator(pomdp(transition=transition)), np.random.default_rng(0)
    world.step(STATES[:3], 0, rng)
    world.step(STATES[:3], 0, rng)  # the state has turned out to be a float
    runs.clear()
    after = world.step(STATES, 0, rng).states
    np.testing.assert_array_equal(after, np.where(STATES < 30, STATES + 2, STATES / 4))
    assert not runs


def test_a_site_that_only_some_branches_return_is_summed_over():
    def observation(state, action):
        heads = coin("heads", 0.2)
        return heads if state < 30 else 1 - heads

    world = simulator(pomdp(observation=observation))
    world.log_likelihood(1, STATES[:3], 0, STATES[:3])
    found = world.log_likelihood(1, STATES, 0, STATES)
    np.testing.assert_allclose(np.exp(found), np.where(STATES[:, 0] < 30, 0.2, 0.8))


@pytest.mark.parametrize(("seen", "chance"), [(1, 0.7), (0.5, 0), (2, 0), (-1, 0)])
def test_an_index_has_a_chance_only_at_whole_numbers(seen, chance):
    def observation(state, action):
        face = pyro.sample("face", dist.Categorical(torch.tensor([0.3, 0.7])))
        return {"face": face, "y": pyro.sample("y", dist.Normal(1.0 * state + face, 9.0))}

    world = simulator(pomdp(observation=observation))
    found = world.log_likelihood({"face": seen, "y": 2.0}, STATES, 0, STATES)
    np.testing.assert_allclose(np.exp(found), chance * stats.norm.pdf(2, STATES[:, 0] + 1, 9))


@pytest.mark.parametrize(
    "reward",
    [
        lambda s: torch.arange(30.0)[s] > 3,
        lambda s: [1.0][0 if s < 30 else 1],
        lambda s: [*range(30)][s],
        lambda s: coin("paid", s / 30),
        lambda s: pyro.sample("paid", dist.Normal(0.0, 30.0 - s)),
        lambda s: pyro.sample("paid", dist.Poisson(30.0 - s)),
        lambda s: (30.0 - s).sqrt(),
    ],
)
def test_a_fault_in_later_states_is_still_raised(reward):
    world, rng = simulator(pomdp(reward=lambda s, a: reward(s))), np.random.default_rng(0)
    world.step(STATES[:20], 0, rng)
    with pytest.raises((ValueError, IndexError, RuntimeError)):
        world.step(STATES, 0, rng)


@pytest.mark.parametrize("noise", [dist.Normal, dist.Laplace])
def test_the_first_update_of_a_model_draws_what_later_ones_do(noise):
    def transition(state, action):
        return state + pyro.sample("a", noise(0.0, 1.0)) * pyro.sample("b", noise(0.0, 1.0))

    belief = bb.initial_belief(pomdp(uniform(2), transition), particles=300, seed=0)
    assert belief.update("go", 0).mean() == belief.update("go", 0).mean()
