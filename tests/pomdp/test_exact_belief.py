import pickle
import subprocess
import sys

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import bayesbandit as bb
from bayesbandit.inference.pomdp import ImpossibleObservation
from tests.pomdp.programs import (
    as_table,
    coin,
    dense_filter,
    from_arrays,
    pomdp,
    random_arrays,
    uniform,
)


@given(st.integers(0, 10**6), st.booleans())
def test_matches_the_dense_filter(seed, as_programs):
    arrays = random_arrays(seed)
    belief = bb.initial_belief((from_arrays if as_programs else as_table)(*arrays))
    for action, observation, probs, log_evidence in dense_filter(*arrays[:3], seed, 8):
        belief = belief.update(action, observation)
        np.testing.assert_allclose(belief.probs, probs, atol=1e-12)
        assert belief.log_evidence == pytest.approx(log_evidence)
        assert float(belief.mean()) == pytest.approx(probs @ np.arange(4))


def test_successors_that_lie_far_apart_are_merged():
    count, rng = 5000, np.random.default_rng(0)
    targets = 100 * rng.integers(50, size=2 * count)
    moves = sparse.coo_array(
        (np.full(2 * count, 0.5), (np.arange(2 * count) // 2, targets)), (count, count)
    )
    probs = np.eye(1, count)[0]
    belief = bb.initial_belief(
        as_table(probs, [moves], [np.ones((count, 1))], np.zeros((1, count)))
    )
    for _ in range(6):
        belief, probs = belief.update(0, 0), probs @ moves
        np.testing.assert_allclose(belief.probs, probs)


def test_tables_need_no_torch():
    script = """
import sys, numpy as np, bayesbandit as bb
from bayesbandit.inference.pomdp import simulator
table = bb.TabularPOMDP([np.eye(2)], [[[.8, .2], [.2, .8]]], [[0., 1.]], discount=.9)
for particles in None, 100:
    belief = bb.initial_belief(table, particles).update(0, 1)
    bb.BeliefMDP(table).q_values(belief, lambda b: b.mean())
simulator(table).step(np.zeros(3, int), 0, np.random.default_rng(0))
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("particles", [None, 4000])
class TestEitherFilter:
    def check(self, belief, mean, chance, particles):
        tolerance = 0.04 if particles else 1e-7
        assert float(belief.mean()) == pytest.approx(mean, abs=tolerance)
        assert belief.log_evidence == pytest.approx(np.log(chance), abs=2 * tolerance)

    def test_an_impossible_observation_is_named_and_harms_nothing(self, particles):
        model = pomdp(uniform(2), observation=lambda state, action: coin("o", 1.0 * state))
        belief = bb.initial_belief(model, particles, seed=0).update("go", 1)
        for observation in 0, 7, 0.5:
            with pytest.raises(ImpossibleObservation, match=f"observation {observation}"):
                belief.update("go", observation)
        with pytest.raises(ValueError, match="unknown action 'stop'"):
            belief.update("stop", 1)
        self.check(belief.update("go", 1), 1, 0.5, particles)

    def test_termination_is_seen(self, particles):
        model = pomdp(uniform(2), lambda s, a: s + coin("on"), terminal=lambda s: s == 2)
        belief = bb.initial_belief(model, particles, seed=0)
        self.check(belief.update("go", 0), 2 / 3, 0.75, particles)
        ended = belief.update("go", done=True)
        self.check(ended.update("go", done=True), 2, 0.25, particles)
        with pytest.raises(ImpossibleObservation, match="done=True"):
            ended.update("go", 0)

    @pytest.mark.parametrize("continuous", [False, True])
    def test_an_observation_of_the_previous_state(self, particles, continuous):
        def observation(state, action, previous_state):
            moved = 1.0 * (state != previous_state)
            return pyro.sample("y", dist.Normal(moved, 1.0)) if continuous else coin("o", moved)

        model = pomdp(lambda: coin("s", 0.2), lambda s, a: coin("s", 0.6), observation)
        stay, move = stats.norm.pdf([1, 0]) if continuous else (0, 1)
        joint = np.outer([0.8, 0.2], [0.4, 0.6]) * [[stay, move], [move, stay]]
        belief = bb.initial_belief(model, particles, seed=0).update("go", 1)
        self.check(belief, joint[:, 1].sum() / joint.sum(), joint.sum(), particles)

    @pytest.mark.parametrize(
        ("program", "seen", "likelihoods"),
        [
            (lambda s: coin("a", 0.1 + 0.5 * s) + coin("b"), torch.tensor(2), [0.05, 0.3]),
            (lambda s: 0.1 * (2 + coin("a", 0.1 + 0.5 * s)), 0.3, [0.1, 0.6]),
            (lambda s: coin("a", (0.1 + 0.5 * s).expand(2)), np.array([1, 0]), [0.09, 0.24]),
            (lambda s: x if (x := coin("a", 0.1 + 0.5 * s)) else coin("b"), True, [0.55, 0.8]),
            (lambda s: pyro.sample("n", dist.Poisson(1.0 + s)), 3, stats.poisson.pmf(3, [1, 2])),
            (lambda s: pyro.sample("u", dist.Uniform(0.0, 1.0 + s)), 1.5, [0, 0.5]),
            (lambda s: pyro.sample("y", dist.Normal(0.0, 1.0)) if s else -1.0, -1, [1, 0]),
            (
                lambda s: pyro.sample("y", dist.Normal(1.0 * s, 1 + 9 * coin("wild", 0.1))),
                2.0,
                0.9 * stats.norm.pdf(2, [0, 1]) + 0.1 * stats.norm.pdf(2, [0, 1], 10),
            ),
            (
                lambda s: {
                    "y": pyro.sample("z", dist.Normal(1.0 * s, 1.0)),
                    "no": 1 - coin("a", 0.2),
                },
                {"no": 1, "y": 0.2},
                0.8 * stats.norm.pdf(0.2, [0, 1]),
            ),
            (lambda s: {"a": coin("a", 0.1 + 0.5 * s), "b": 2}, {"b": 2, "a": 1.0}, [0.1, 0.6]),
        ],
    )
    def test_kinds_of_observation(self, particles, program, seen, likelihoods):
        model = pomdp(uniform(2), observation=lambda state, action: program(state))
        belief = bb.initial_belief(model, particles, seed=0).update("go", seen)
        self.check(belief, likelihoods[1] / sum(likelihoods), np.mean(likelihoods), particles)

    def test_a_changed_continuous_observation_is_refused(self, particles):
        model = pomdp(observation=lambda s, a: s + pyro.sample("noise", dist.Normal(0.0, 1.0)))
        with pytest.raises(ValueError, match=r"'noise'.*returned unchanged"):
            bb.initial_belief(model, particles).update("go", 0.3)

    @pytest.mark.parametrize("seen", [[0.1, 0.2], "loud", None, float("nan"), {"y": 1.0}])
    def test_a_malformed_reading_is_refused(self, particles, seen):
        with pytest.raises(ValueError, match="must be a single number"):
            bb.initial_belief(bb.models.Tiger(noise_sd=1.0), particles).update("listen", seen)

    def test_the_visible_part_is_conditioned_on(self, particles):
        initial, moves, sensors, _ = arrays = random_arrays(3)
        table = as_table(*arrays, visible=[0, 0, 1, 1], visible_names=["in", "out"])
        belief = bb.initial_belief(table, particles, 0, visible="in").update(0, 1, visible="out")
        joint = (initial[:2] / initial[:2].sum()) @ moves[0, :2, 2:] * sensors[0, 2:, 1]
        self.check(belief, joint @ [2, 3] / joint.sum(), joint.sum(), particles)

    def test_a_belief_over_other_states_is_refused(self, particles):
        names = [*"abcd"], [*"abcd"], [*"abdc"]
        own, alike, other = (as_table(*random_arrays(k), states=n) for k, n in enumerate(names))
        belief = bb.initial_belief(own, particles, seed=0)
        np.testing.assert_allclose(belief.sparse(alike)[1], own.initial, atol=0.03)
        with pytest.raises(ValueError, match="state 'c' where the model has 'd'"):
            belief.sparse(other)
        with pytest.raises(ValueError, match="over 4 states, and the model has 5"):
            belief.sparse(as_table(*random_arrays(0, states=5)))

    def test_a_belief_in_a_table_can_be_pickled(self, particles):
        belief = bb.initial_belief(as_table(*random_arrays(0)), particles, seed=0).update(0, 1)
        again = pickle.loads(pickle.dumps(belief))
        np.testing.assert_array_equal(again.update(1, 0).probs, belief.update(1, 0).probs)
