import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesbandit as bb
from tests.pomdp.programs import as_table, coin, linear_gaussian, pomdp, random_arrays, uniform


@given(st.integers(0, 10**6))
def test_matches_dense_algebra(seed):
    belief, moves, sensors, rewards = arrays = random_arrays(seed)
    mdp, vectors = bb.BeliefMDP(as_table(*arrays)), np.random.default_rng(seed).normal(size=(3, 4))
    q = mdp.q_values(belief, lambda b: (vectors @ b.probs).max())
    for action in range(2):
        joint = (belief @ moves[action])[:, None] * sensors[action]
        chances = {o: chance for o, chance in enumerate(joint.sum(axis=0)) if chance}
        assert mdp.observation_probs(belief, action) == pytest.approx(chances)
        for successor in mdp.successors(belief, action):
            found = successor.probability * successor.belief.probs
            np.testing.assert_allclose(found, joint[:, successor.observation], atol=1e-12)
        future = (vectors @ joint).max(axis=0).sum()
        assert q[action] == pytest.approx(rewards[action] @ belief + 0.9 * future)


def test_a_solution_satisfies_the_bellman_equation():
    tiger = bb.models.Tiger()
    mdp, solution = bb.BeliefMDP(tiger), bb.solve(tiger, precision=1e-4)
    belief = mdp.initial(particles=1000).update("listen", 1).update("listen", 1)
    q = mdp.q_values(belief, solution)
    assert max(q, key=q.get) == solution.action(belief) == "left"
    assert q["left"] == pytest.approx(solution.value(belief), abs=1e-3)


def test_the_end_is_a_successor_worth_nothing():
    mdp = bb.BeliefMDP(pomdp(uniform(2), lambda s, a: s + coin("on"), terminal=lambda s: s == 2))
    assert mdp.observation_probs(mdp.initial(), "go") == {0: 0.75, None: 0.25}
    assert mdp.q_values(mdp.initial(), lambda belief: 1.0)["go"] == pytest.approx(0.9 * 0.75)


def test_sampled_successors_are_what_updates_give():
    mdp = bb.BeliefMDP(linear_gaussian(1, 1.0, 2.0, 1.0), samples=5)
    belief = mdp.initial(2000)
    for successor in mdp.successors(belief, "go"):
        alone = belief.update("go", successor.observation)
        np.testing.assert_array_equal(successor.belief.probs, alone.probs)
        assert successor.belief.log_evidence == alone.log_evidence


def test_continuous_models_are_sampled():
    mdp = bb.BeliefMDP(bb.models.Tiger(noise_sd=1.0))
    successors = mdp.successors([0.2, 0.8], "listen")
    assert sum(s.probability * s.belief.probs[1] for s in successors) == pytest.approx(
        0.8, abs=0.06
    )
    mdp = bb.BeliefMDP(bb.models.LightDark())
    on_target = np.diff(stats.norm.cdf([-1, 1], 2, 3))[0]
    assert mdp.reward(mdp.initial(20_000), "stop") == pytest.approx(20 * on_target - 10, abs=0.25)
