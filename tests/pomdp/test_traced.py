"""Programs that run from tapes do what they do in Pyro, and need no further run of it."""

import random

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.isolation import isolated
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
        lambda s: torch.stack([s, s + 1, s + 2])[s // 10] > 0,
        lambda s: 10 // (s - 30) > 0,
        lambda s: ([1.0] * 30)[s],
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


SINGLES = torch.tensor([0.1, 0.2, 0.7], dtype=torch.float32)


@pytest.mark.parametrize(
    "reward",
    [
        lambda s: ((s + 20) / 49).long(),
        lambda s: s / 10 <= 0.3,
        lambda s: s * 0.1 - 0.5 > 0,
        lambda s: 10 ** (s % 8),
        lambda s: (-1) ** s > 0,
        lambda s: torch.log2(s + 1.0).floor(),
        lambda s: (s * 6364136223846793 + 1) % 1000,
        lambda s: {7: 5.0}.get(s.item(), 0.0),
        lambda s: (s > 3).item() + (s > 5).item(),
        lambda s: SINGLES[s % 3] == 0.2,
        lambda s: s.to(torch.uint8) * 10,
    ],
)
def test_whole_numbers_come_out_as_in_torch(reward):
    world, rng = simulator(pomdp(reward=lambda s, a: reward(s))), np.random.default_rng(0)
    with isolated():
        expected = [float(reward(state)) for state in torch.arange(40)]
    assert [world.step(state[None], 0, rng).rewards[0] for state in STATES] == expected


def test_a_state_stays_a_fraction_once_a_later_branch_makes_it_one():
    world = simulator(pomdp(transition=lambda s, a: s + 1 if s < 3 else s + 0.5))
    states, rng = STATES[:1], np.random.default_rng(0)
    for _ in range(8):
        states = world.step(states, 0, rng).states
    assert states.item() == 5.5


def test_a_draw_that_the_tape_cannot_finish_is_not_drawn_again():
    def transition(state, action):
        return 10 ** pyro.sample("digits", dist.Categorical(torch.tensor([0.6, 0, 0, 0, 0.4])))

    world, rng = simulator(pomdp(transition=transition)), np.random.default_rng(0)
    after = np.array([world.step(STATES[:1], 0, rng).states.item() for _ in range(400)])
    assert np.mean(after == 10_000) == pytest.approx(0.4, abs=4 * np.sqrt(0.24 / 400))


def test_a_lookup_by_a_later_site_does_not_depend_on_unwritten_memory():
    runs = []

    def transition(state, action):
        runs.append(1)
        return torch.tensor([5, 7, 9])[pyro.sample("k", dist.Categorical(torch.ones(3)))]

    world, rng = simulator(pomdp(transition=transition)), np.random.default_rng(0)
    world.step(STATES, 0, rng)
    runs.clear()
    np.full((2, len(STATES)), 99.0)  # NumPy hands this memory out again
    world.draw_next(STATES, 0, rng)
    assert not runs


def test_a_stray_random_number_in_a_later_branch_is_not_frozen():
    world = simulator(pomdp(reward=lambda s, a: 0.0 if s < 30 else random.random()))
    rng = np.random.default_rng(0)
    world.step(STATES[:1], 0, rng)
    assert len({world.step(STATES[-1:], 0, rng).rewards[0] for _ in range(3)}) == 3


@pytest.mark.parametrize("family", [dist.Beta, dist.Gamma])
def test_a_draw_at_the_very_edge_keeps_a_finite_density(family):
    model = pomdp(transition=lambda s, a: pyro.sample("x", family(1e-3, 1e-3)))
    world = simulator(model)
    drawn = world.draw_next(STATES, 0, np.random.default_rng(0))
    assert np.isfinite(world.redo(STATES, 0, drawn.sites)[1]).all()
