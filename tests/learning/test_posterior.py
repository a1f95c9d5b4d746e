import json

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import bayesbandit as bb
from tests.learning.programs import (
    tiger_by_quadrature,
    tiger_log,
    two_levels,
    unsure_tiger,
    wearing,
)
from tests.pomdp.programs import coin, pomdp, uniform


def assert_close(draws, mean, sd):
    assert abs(draws.mean() - mean) < 0.08 * sd
    assert draws.std() == pytest.approx(sd, rel=0.07)


@pytest.mark.parametrize("rewards", [False, True])
def test_tigers_accuracy_agrees_with_quadrature(rewards):
    log, facts = tiger_log(0.7, 40, seed=1, rewards=rewards)
    posterior = bb.learn(unsure_tiger, log)
    mean, sd, log_evidence = tiger_by_quadrature(facts, rewards)
    assert_close(posterior.draws(4000)["accuracy"], mean, sd)
    assert posterior.log_evidence() == pytest.approx(log_evidence, abs=0.1)


def test_episodes_taken_as_they_come_give_the_same_posterior():
    log, facts = tiger_log(0.85, 600, seed=2)
    posterior = bb.learn(unsure_tiger)
    for episode in log[:50]:
        posterior.update([episode, []])
    posterior.update(iter(log[50:]))
    assert_close(posterior.draws(4000)["accuracy"], *tiger_by_quadrature(facts)[:2])


def test_reads_do_not_change_a_seeded_run():
    log, _ = tiger_log(0.85, 20, seed=3)
    read, unread = (bb.learn(unsure_tiger, log[:10], seed=5) for _ in range(2))
    assert list(read.summary().index) == ["accuracy"]
    read.update(log[10:])
    unread.update(log[10:])
    np.testing.assert_array_equal(read.draws(9)["accuracy"], unread.draws(9)["accuracy"])


@pytest.mark.parametrize("first", [0, 10])
def test_a_saved_posterior_goes_on_as_the_original_does(tmp_path, first):
    log, _ = tiger_log(0.85, 40, seed=3, rewards=True)
    original = bb.learn(unsure_tiger, log[:first], seed=None)
    original.update(log[first : first + first // 10])
    original.save(tmp_path / "tiger")
    loaded = bb.POMDPPosterior.load(tmp_path / "tiger", unsure_tiger)
    for each in original, loaded:
        each.update(log[20:])
    assert repr(loaded) == repr(original)
    np.testing.assert_array_equal(loaded.draws(9)["accuracy"], original.draws(9)["accuracy"])


@pytest.mark.parametrize(
    "program",
    [
        wearing,
        lambda: bb.models.Tiger(pyro.sample("accuracy", dist.Beta(2.0, 1.0))),
        lambda: bb.models.Tiger(pyro.sample("accuracy", dist.Uniform(0.5, 1.0)) ** 0.5),
    ],
)
def test_a_posterior_of_another_program_is_not_loaded(tmp_path, program):
    bb.learn(unsure_tiger, [[("listen", 1), ("listen", 1)]]).save(tmp_path / "tiger")
    with pytest.raises(ValueError, match=r"tiger is of a (different )?program"):
        bb.POMDPPosterior.load(tmp_path / "tiger", program)


def test_hmm_example_agrees_with_stan(shared_data):
    example = json.loads((shared_data / "posteriors" / "hmm_example.json").read_text())
    summary = bb.learn(two_levels, [[("go", y) for y in example["data"]["y"]]]).summary(4000)
    for known, (_, found) in zip(example["reference"].values(), summary.iterrows(), strict=True):
        assert abs(found["mean"] - known["mean"]) < 0.15 * known["sd"]
        assert found["sd"] == pytest.approx(known["sd"], rel=0.1)


def test_a_hazard_is_learnt_from_the_ends_of_episodes():
    def program():
        value = pyro.sample("value", dist.Beta(1.0, 1.0))
        return pomdp(
            lambda: coin("dead", value), lambda s, a: coin("dies", value), terminal=lambda s: s == 1
        )

    going, ends = [("go", 0)], [[("go", None)], [("go", 0, 0.0, True)], [("go", None, 0, False)]]
    posterior = bb.learn(program, [going * 4 + end for end in ends] * 3)
    exact = stats.beta(1 + 6, 1 + 39)
    assert_close(posterior.draws(4000)["value"], exact.mean(), exact.std())


def test_a_finite_parameter():
    def program():
        kind = pyro.sample("kind", dist.Categorical(torch.tensor([0.5, 0.3, 0.2])))
        chance = torch.tensor([0.0, 0.5, 0.9])[kind]
        return pomdp(observation=lambda state, action: coin("heads", chance))

    posterior = bb.learn(program, [[("go", 1), ("go", 1), ("go", 0)]])
    weights = np.array([0, 0.3 * 0.125, 0.2 * 0.081])
    shares = np.bincount(posterior.draws(4000)["kind"].astype(int)) / 4000
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.03)
    assert bb.tabulate(posterior.mean_model()).emissions[0][0, 1] == 0.5


def test_many_parameters_agree_with_the_closed_form():
    """Seen states make the rows Dirichlet; some of their counts are tiny."""

    def program():
        moves = pyro.sample("moves", dist.Dirichlet(torch.ones(6, 6)).to_event(1))
        return pomdp(
            None, lambda s, a: pyro.sample("s", dist.Categorical(moves[s])), lambda s, a: s
        )

    rng, counts, log = np.random.default_rng(0), np.ones((6, 6)), []
    truth = rng.dirichlet(np.full(6, 0.5), 6)
    for _ in range(40):
        states = [0]
        for _ in range(20):
            states.append(rng.choice(6, p=truth[states[-1]]))
        np.add.at(counts, (states[:-1], states[1:]), 1)
        log.append([("go", state) for state in states[1:]])
    posterior, totals = bb.learn(program, log), counts.sum(axis=1, keepdims=True)
    draws, exact = posterior.draws(2000)["moves"], stats.beta(counts, totals - counts)
    assert np.abs((draws.mean(axis=0) - exact.mean()) / exact.std()).max() < 0.15
    np.testing.assert_allclose(draws.std(axis=0), exact.std(), rtol=0.2)
    evidence = special.gammaln(counts).sum() - (special.gammaln(totals) - special.gammaln(6)).sum()
    assert posterior.log_evidence() == pytest.approx(evidence, abs=0.7)


GOOD = [("listen", 1), ("left", 0)]


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ([("listen", 1), ("shout", 1)], "episode 1, step 1: unknown action 'shout'"),
        ([("listen", 1), ("listen", 2)], "episode 1, step 1: observation 2 after action 'listen'"),
        ([("listen", 0.5)], "episode 1, step 0: observation 0.5 .* impossible"),
        ([("listen", 1), ("left", 1, 7.0)], "episode 1, step 1: reward 7 after action 'left'"),
        ([("listen", float("nan"))], "episode 1, step 0: .*missing"),
        ([("listen", float("inf"))], "episode 1, step 0: .*finite"),
        ([("listen", "left")], "episode 1, step 0: .*single number"),
        ([("listen", 1, -1, True)], "episode 1, step 0: .*no terminal states"),
        (("listen", 1), "episode 1, step 0: a step must be"),
        (3, "episode 1 must be a list"),
    ],
)
def test_a_bad_episode_is_named_and_nothing_is_lost(episode, message):
    posterior = bb.learn(unsure_tiger, [GOOD])
    with pytest.raises(ValueError, match=message):
        posterior.update([GOOD, episode])
    assert (posterior.n_episodes, posterior.n_steps) == (1, 2)
    posterior.update([[("listen", 1)] * 2])
    assert posterior.log_evidence() == pytest.approx(np.log(1 / 4 * 1 / 3), abs=0.02)


def test_an_impossible_end_is_named():
    posterior, seen = bb.learn(wearing), {"y": 0.0, "odd": True}
    with pytest.raises(ValueError, match="episode 0, step 0: the end of the episode"):
        posterior.update([[(0, None)]])
    with pytest.raises(ValueError, match="episode 0, step 1: the episode ends here, but more"):
        posterior.update([[(0, seen), (0, None), (0, seen)]])


def jumping():
    far = coin("far", 0.001)
    return pomdp(lambda: 0.0, lambda state, action: (state + 1 + far) % 4)


def ending_somewhere():
    goal = pyro.sample("goal", dist.Categorical(torch.ones(3)))
    return pomdp(uniform(3), terminal=lambda state: state == goal)


def drifting():
    sd = pyro.sample("sd", dist.HalfNormal(1.0))
    return pomdp(lambda: pyro.sample("x", dist.Normal(0.0, sd)))


def overconfident():
    return bb.models.Tiger(pyro.sample("accuracy", dist.Normal(0.85, 0.2)))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (jumping, "transition .* has other outcomes at far = "),
        (ending_somewhere, "terminal has other outcomes"),
        (drifting, "finitely many hidden states"),
        (overconfident, "no probability distribution at accuracy = "),
        (bb.models.Tiger, "nothing to learn"),
        (bb.models.Tiger(), "must be a function without arguments"),
        (lambda: coin("heads"), "must return a POMDP"),
    ],
)
def test_a_program_outside_the_contract_is_refused(program, message):
    with pytest.raises(ValueError, match=message):
        bb.learn(program, [GOOD])


def test_diagnostics_pass_a_right_model_and_flag_a_wrong_one():
    log, _ = tiger_log(0.85, 60, seed=4)
    posterior = bb.learn(unsure_tiger, log)
    assert posterior.diagnose().ok
    data = posterior.to_arviz(100, chains=2)
    assert data["posterior"]["accuracy"].shape == (2, 100)
    assert data["log_likelihood"]["episodes"].shape == (2, 100, 60)
    steps = [step for episode in log for step in episode]
    assert data["observed_data"]["observation"].values.tolist() == [seen for _, seen in steps]
    assert data["constant_data"]["action"].values.tolist() == [action for action, _ in steps]

    def too_sure():
        level = pyro.sample("level", dist.Normal(0.0, 0.1))
        return pomdp(observation=lambda state, action: pyro.sample("y", dist.Normal(level, 1.0)))

    readings = np.random.default_rng(0).normal(2, 3, (10, 20))
    diagnosis = bb.learn(too_sure, [[("go", y) for y in row] for row in readings]).diagnose()
    assert [check.name for check in diagnosis.problems] == ["prior", "fit"]
