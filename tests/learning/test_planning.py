import functools

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from scipy import stats

import bayesbandit as bb
from bayesbandit.planning import ThompsonPlanner, bayes_adaptive, policy_values
from tests.learning.programs import gamble, unsure_tiger, wearing, wearing_by_enumeration
from tests.pomdp.programs import coin, pomdp


def test_thompson_sampling_tries_a_policy_as_often_as_it_is_best():
    posterior = bb.learn(gamble, [[("play", 1), ("play", 1), ("play", 0)]], particles=256)
    planner = ThompsonPlanner(posterior, seed=0)
    plans = [planner.plan() for _ in range(100)]
    plays = [plan.action(plan.initial_belief()) == "play" for plan in plans]
    assert np.mean(plays) == pytest.approx(stats.beta(3, 2).sf(0.55), abs=0.13)


def test_thompson_sampling_approaches_the_known_models_return():
    world = bb.models.Tiger(0.85)
    planner = ThompsonPlanner(bb.learn(unsure_tiger), seed=0, time_limit=0.2)
    for _ in range(20):
        planner.play(world, 40)
    assert planner.posterior.n_steps == 800
    options = {"model": bb.tabulate(world), "episodes": 2000, "steps": 100, "seed": 0}
    known = bb.solve(world).evaluate(**options).mean
    assert planner.plan().solution.evaluate(**options).mean > known - 0.5


def test_a_refuted_model_is_learnt_from():
    def program():
        side = coin("side", 0.99)
        return pomdp(observation=lambda state, action: side)

    planner = ThompsonPlanner(bb.learn(program), seed=0)
    assert planner.play(pomdp(), 5) == [("go", 0, 0.0)]
    assert len(planner.play(pomdp(), 5)) == 5


@functools.cache
def bayes_optimal(wins=1, losses=1):
    """The value of `gamble` by dynamic programming over the Beta posterior."""
    mean = wins / (wins + losses)
    if wins + losses > 90:
        return max(mean, 0.55) / 0.1
    ahead = mean * bayes_optimal(wins + 1, losses) + (1 - mean) * bayes_optimal(wins, losses + 1)
    return max(5.5, mean + 0.9 * ahead)


def test_the_bayes_adaptive_policy_probes_and_beats_the_posterior_mean():
    prior = bb.learn(gamble)
    problem = bayes_adaptive(prior, 24)
    probing, plain = bb.solve(problem, precision=0.02, time_limit=3), bb.solve(prior.mean_model())
    belief = bb.initial_belief(problem)
    assert probing.action(belief) == "play"
    assert probing.lower == pytest.approx(bayes_optimal(), abs=0.1)
    assert policy_values(plain, prior, 20, 20).mean == pytest.approx(5.5, abs=0.01)
    assert policy_values(probing, prior, 100, 20).mean == pytest.approx(bayes_optimal(), abs=0.15)
    chances = problem.draws["chance"]
    after = problem.model_probs(belief.update("play", 1))
    np.testing.assert_allclose(after, chances / chances.sum())


def test_an_ensemble_has_its_members_evidence():
    prior, seen = bb.learn(wearing), {"y": 0.4, "odd": True}
    problem = bayes_adaptive(prior, 3)
    belief = bb.initial_belief(problem).update(1, seen).update(1, seen).update(0, done=True)
    each = []
    for rate, gain in zip(problem.draws["rate"], problem.draws["gain"], strict=True):
        each.append(wearing_by_enumeration([(1, seen, None)] * 2 + [(0, None, None)], rate, gain))
    assert belief.log_evidence == pytest.approx(np.log(np.exp(each).mean()))


def test_an_ensemble_merges_equal_models_and_takes_dict_states():
    def program():
        good = coin("good", 0.75)
        return pomdp(lambda: {"model": 0, "on": 1}, reward=lambda state, action: good * state["on"])

    problem = bayes_adaptive(bb.learn(program), 40)
    np.testing.assert_allclose(problem.weights, [0.25, 0.75], atol=0.06)
    assert bb.solve(problem).lower == pytest.approx(10 * problem.weights[1], abs=0.01)


def test_a_policys_values_show_doubt_about_the_model_and_not_simulation_noise():
    def program():
        chance = pyro.sample("chance", dist.Beta(1600.0, 400.0))
        return pomdp(
            lambda: coin("on", chance), lambda s, a: coin("on", chance), None, lambda s, a: s
        )

    posterior = bb.learn(program)
    values = policy_values(bb.solve(posterior.mean_model()), posterior, 400, 100, steps=30)
    exact = stats.beta(1600, 400, scale=(1 - 0.9**30) / 0.1)
    assert values.mean == pytest.approx(exact.mean(), abs=0.02)
    assert values.standard_error > exact.std()
    assert values.sd == pytest.approx(exact.std(), rel=0.15)
    assert np.corrcoef(values.values, values.parameters["chance"])[0, 1] > 0.6


def test_bad_arguments_are_named():
    prior = bb.learn(gamble)
    with pytest.raises(ValueError, match=r"learn\(program\) gives the prior"):
        bayes_adaptive(gamble)
    with pytest.raises(ValueError, match="models must be a whole number"):
        bayes_adaptive(prior, 0)
    with pytest.raises(ValueError, match="no option 'seconds'"):
        ThompsonPlanner(prior, seconds=1)
    with pytest.raises(ValueError, match="what solve returns"):
        policy_values(prior, prior)
