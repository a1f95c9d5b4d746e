import math
import random
import tracemalloc

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.pomdp import NotFinite, ObservationsNotFinite
from tests.pomdp.programs import coin, from_arrays, pomdp, random_arrays, uniform


def dense(matrices):
    return np.array([matrix.toarray() for matrix in matrices])


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_programs_over_arrays_give_those_arrays(seed, states):
    initial, moves, sensors, rewards = arrays = random_arrays(seed, states)
    table = bb.tabulate(from_arrays(*arrays))
    np.testing.assert_allclose(table.initial, initial)
    np.testing.assert_allclose(dense(table.transitions), moves, atol=0)
    np.testing.assert_allclose(table.rewards, rewards)
    reached = moves.any(axis=1)
    expected = sensors[reached][:, list(table.observations)]
    np.testing.assert_allclose(dense(table.emissions)[reached], expected, atol=0)


def test_tiger_is_worth_its_published_value():
    solution = bb.solve(bb.models.Tiger(), precision=1e-4)
    assert solution.lower == pytest.approx(19.3714, abs=3e-4)


@pytest.mark.parametrize(
    ("size", "name"), [((4, 4), "RockSample_4_4.pomdp"), ((7, 8), "RockSample_7_8.pomdp.gz")]
)
def test_rock_sample_agrees_with_its_file(shared_data, size, name):
    ours, theirs = (
        bb.tabulate(bb.models.RockSample(*size)),
        bb.read_pomdp(shared_data / "pomdp" / name),
    )
    np.testing.assert_allclose(ours.initial, theirs.initial, atol=1e-9)
    np.testing.assert_array_equal(ours.rewards, theirs.rewards)
    for action, name in enumerate(ours.actions):
        assert abs(ours.transitions[action] - theirs.transitions[action]).max() == 0
        if name.startswith("check"):  # the file's observation 0 is "good"
            chances = ours.emissions[action].toarray()[:-1, ::-1]
            np.testing.assert_allclose(chances, theirs.emissions[action].toarray()[:-1], atol=1e-6)


def test_machine_maintenance_has_smallwood_and_sondiks_numbers():
    table = bb.tabulate(bb.models.MachineMaintenance())
    np.testing.assert_allclose(
        table.transitions[0].toarray(), [[0.81, 0.18, 0.01], [0, 0.9, 0.1], [0, 0, 1]], atol=0
    )
    np.testing.assert_allclose(table.rewards[:2], [[0.9025, 0.475, 0.25], [0.6525, 0.225, 0]])


def in_place(state):
    state += 1
    return state % 5


def by_assignment(state):
    out = torch.zeros(2, dtype=torch.long)
    out[0] = state
    return (out.sum() + 1) % 5


def by_loop(state):
    count = 0
    while count <= state:
        count += 1
    return count % 5


@pytest.mark.parametrize(
    "successor",
    [
        lambda s: 0 if s == 4 else s + 1,
        lambda s: [1, 2, 3, 4, 0][s],
        lambda s: {0: 1, 1: 2, 2: 3, 3: 4, 4: 0}[s.item()],
        lambda s: (s.sum() + 1) % 5,
        lambda s: (torch.tensor([s, 1]).sum()) % 5,
        lambda s: math.floor(float(s) + 1.5) % 5,
        lambda s: np.roll(np.arange(5), -1)[s.numpy()],
        lambda s: torch.arange(5)[torch.arange(5) == (s + 1) % 5][0],
        lambda s: torch.eye(5, dtype=torch.float32)[s] @ torch.tensor([1.0, 2, 3, 4, 0]),
        lambda s: len(torch.zeros(s + 1)) % 5,
        in_place,
        by_assignment,
        by_loop,
    ],
)
def test_any_way_of_writing_for_one_state_gives_the_same_table(successor):
    table = bb.tabulate(pomdp(uniform(5), lambda state, action: successor(state)))
    np.testing.assert_array_equal(table.transitions[0].toarray(), np.roll(np.eye(5), 1, axis=1))


def test_sites_on_branches_in_plates_and_under_one_name():
    def transition(state, action):
        if coin("stay", 0.25):
            return state
        with pyro.plate("pair", 2):
            pair = coin("pair", 0.1)
        return pyro.deterministic("count", pair.sum() + coin("one") * coin("one"))

    row = np.convolve([0.81, 0.18, 0.01], [0.75, 0.25])
    table = bb.tabulate(pomdp(transition=transition))
    np.testing.assert_allclose(table.transitions[0].toarray(), 0.25 * np.eye(4) + 0.75 * row)


@pytest.mark.parametrize(
    "chance", [lambda s: torch.tensor([0.3, 0.3])[s], lambda s: torch.full_like(s, 0.3)]
)
def test_a_state_that_is_now_an_index_and_now_a_float(chance):
    model = pomdp(None, lambda state, action: coin("s"), lambda s, action: coin("o", chance(s)))
    np.testing.assert_allclose(bb.tabulate(model).emissions[0].toarray(), [[0.7, 0.3]] * 2)


def test_a_zero_chance_in_float32_leads_nowhere():
    chances = torch.tensor([0.3, 0.0, 0.7], dtype=torch.float32)
    table = bb.tabulate(pomdp(lambda: pyro.sample("s", dist.Categorical(chances))))
    assert list(table.states) == [0, 2]


def test_a_clamped_poisson_is_finite():
    def transition(stock, action):
        return (stock - pyro.sample("demand", dist.Poisson(2.0))).clamp(min=0)

    row = bb.tabulate(pomdp(lambda: 3, transition)).transitions[0].toarray()[3]
    np.testing.assert_allclose(row, [stats.poisson.sf(2, 2), *stats.poisson.pmf([2, 1, 0], 2)])


@pytest.mark.parametrize(
    ("reward", "means", "tolerance"),
    [
        (lambda s: 10 * coin("win", 0.2 + 0.1 * s), [2, 3], 1e-12),
        (lambda s: 3 - 2 * pyro.sample("cost", dist.Gamma(s + 1.0, 2.0)), [2, 1], 1e-12),
        (lambda s: pyro.sample("x", dist.StudentT(1.5, 1.0 * s, 1.0)), [0, 1], 1e-12),
        (lambda s: pyro.sample("x", dist.Normal(1.0 * s, 2.0)) ** 2, [4, 5], 1e-9),
        (lambda s: pyro.sample("x", dist.Beta(s + 2.0, 2.0)).log(), [-5 / 6, -7 / 12], 1e-8),
        (lambda s: pyro.sample("x", dist.Normal(1.0 * s, 1.0)).relu(), [0.398942, 1.083315], 1e-4),
    ],
)
def test_random_rewards_are_averaged(reward, means, tolerance):
    table = bb.tabulate(pomdp(uniform(2), reward=lambda state, action: reward(state)))
    np.testing.assert_allclose(table.rewards[0], means, atol=tolerance, rtol=0)


def test_the_step_into_a_terminal_state_pays_and_nothing_runs_on_it():
    def alive(state):
        assert state < 2
        return state

    table = bb.tabulate(
        pomdp(
            transition=lambda state, action: alive(state) + coin("on"),
            observation=lambda state, action: alive(state),
            reward=lambda state, action, next_state: 8.0 * (next_state == 2) + 0 * alive(state),
            terminal=lambda state: state == 2,
        )
    )
    np.testing.assert_allclose(table.rewards, [[0, 4, 0]])
    np.testing.assert_allclose(table.transitions[0].toarray()[2], [0, 0, 1])


def test_a_long_chain_and_a_wide_start_stay_sparse():
    count = 50_000
    tracemalloc.start()
    chain = bb.tabulate(pomdp(transition=lambda s, a: (s + coin("on")).clamp(max=count - 1)))
    wide = bb.tabulate(pomdp(uniform(count), lambda s, a: (s + 1) % count))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (chain.transitions[0].nnz, wide.transitions[0].nnz) == (2 * count - 1, count)
    assert peak < 200e6


def test_guessing_ahead_adds_no_unreachable_state():
    steps = torch.cat([torch.ones(100), torch.full([200], 2.0), torch.zeros(1)]).long()
    table = bb.tabulate(pomdp(transition=lambda state, action: state + steps[state]))
    assert list(table.states) == [*range(100), *range(100, 301, 2)]


def test_a_growing_field_is_named():
    growing = pomdp(
        lambda: {"side": coin("side"), "clock": 0},
        lambda state, action: {"side": coin("side"), "clock": state["clock"] + 1},
    )
    with pytest.raises(NotFinite, match=r"max_states=20,000 .* 'clock'"):
        bb.tabulate(growing, max_states=20_000)


def test_limits_hold_for_a_kept_table_too():
    model = pomdp(uniform(5), observation=lambda state, action: state)
    assert bb.tabulate(model) is bb.tabulate(model, max_states=5)
    with pytest.raises(NotFinite, match="max_states=4"):
        bb.tabulate(model, max_states=4)
    with pytest.raises(ObservationsNotFinite, match="max_observations=4"):
        bb.tabulate(model, max_observations=4)


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({"initial": lambda: pyro.sample("x", dist.Normal(0.0, 1.0))}, "'x' of initial is contin"),
        ({"transition": lambda s, a: s + 0.5}, "0.5.*whole numbers"),
        ({"initial": lambda: 1, "transition": lambda s, a: 2 * s}, "grows past"),
        ({"initial": lambda: coin("bits", torch.full([40], 0.5))}, "'bits'.*too many"),
        ({"transition": lambda s, a: {"x": s}}, "dict of 'x', but the state is a single number"),
        ({"transition": lambda s, a: None}, "transition .* must return a tensor"),
        ({"transition": lambda s, a: coin("c", 1.2)}, "'c'.*no probability distribution"),
        ({"transition": lambda s, a: random.randrange(2)}, "without pyro.sample"),
        ({"transition": lambda s, a: torch.randint(2, ())}, "without pyro.sample"),
        ({"reward": lambda s, a: torch.ones(2)}, r"shape \[2\], but a reward is a single number"),
        ({"reward": lambda s, a: s / s}, "reward .* NaN"),
        ({"reward": lambda s, a: pyro.sample("r", dist.Normal(0, 1), obs=s)}, "observes site 'r'"),
        ({"terminal": lambda s: coin("end")}, "terminal may not sample"),
        ({"observation": lambda state: 0}, r"observation must take \(state, action\)"),
        ({"actions": ["a", "a"]}, "'a' twice"),
        ({"actions": "ab"}, "list of values"),
        ({"discount": 1.5}, "between 0 and 1"),
    ],
)
def test_faulty_programs_are_refused_by_cause(programs, message):
    with pytest.raises(ValueError, match=message):
        bb.tabulate(pomdp(**programs))


def test_global_state_is_left_alone_even_by_a_failing_program():
    torch.manual_seed(1)
    before = torch.get_rng_state()
    with pyro.poutine.trace() as outer:
        bb.tabulate(bb.models.Tiger())
        with pytest.raises(IndexError):
            bb.tabulate(pomdp(uniform(3), lambda state, action: [0, 1][state]))
    assert not outer.trace.nodes
    assert torch.equal(before, torch.get_rng_state())
    assert torch.rand(()).dtype == torch.float32


def test_a_torch_distribution_is_named_as_the_mistake():
    tiger = bb.models.Tiger()

    def observation(state, action):
        return pyro.sample("heard", torch.distributions.Bernoulli(0.5))

    programs = tiger.initial, tiger.transition, observation, tiger.reward
    with pytest.raises(ValueError, match=r"'heard'.*take it from pyro\.distributions"):
        bb.tabulate(bb.POMDP(*programs, actions=tiger.actions, discount=0.9))
