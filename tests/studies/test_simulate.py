import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesbandit as bb
from bayesbandit.models import BetaBernoulli, GammaPoisson, Linear, Normal
from bayesbandit.studies import (
    BernoulliArms,
    FunctionArms,
    LabelledTable,
    NormalArms,
    PoissonArms,
    PriorArms,
    players,
    simulation,
)

UNIFORM = bb.EpsilonGreedy(1.0)
MUSHROOM = {"e": [0, 5], "p": [0, [5, -35]]}


class FirstArm(bb.Policy):
    def scores(self, situation):
        return -np.arange(situation.n_arms)


@given(st.integers(1, 300), st.floats(0, 0.999))
def test_regret_of_a_fixed_choice(steps, discount):
    study = bb.simulate([0.25, 0.75], FirstArm(), steps=steps, runs=2, discount=discount)
    curve = study.curves
    assert curve["step"].iloc[[0, -1]].tolist() == [1, steps]
    time = (1 - discount ** curve["step"]) / (1 - discount)
    np.testing.assert_allclose(curve["regret"], 0.5 * curve["step"])
    np.testing.assert_allclose(curve["reward"], 0.25 * curve["step"])
    np.testing.assert_allclose(curve["discounted_regret"], 0.5 * time)
    np.testing.assert_allclose(curve["discounted_reward"], 0.25 * time)


def test_standard_errors_pool_unequal_blocks():
    study = bb.simulate([0, 1], UNIFORM, steps=100, runs=1100)
    summary, runs = study.summary().iloc[0], study.runs
    assert summary["regret"] == pytest.approx(runs["regret"].mean())
    assert summary["discounted_regret_se"] == pytest.approx(runs["discounted_regret"].sem())
    assert summary["regret_se"] == pytest.approx(5 / np.sqrt(1100), rel=0.07)
    assert runs["discounted_regret"].nunique() == 1100


def test_ten_uniform_arms_have_the_known_regrets():
    summary = bb.simulate(10, [bb.Thompson(), bb.UCB1()], runs=1000).summary()
    assert (abs(summary["regret"] - [28.2, 130.4]) < 3.5 * summary["regret_se"]).all()


def test_side_by_side_runs_behave_as_live_bandits(monkeypatch):
    arguments = NormalArms([0, 1, 3], 2), bb.Thompson(), Normal()
    together = bb.simulate(*arguments, steps=40, runs=2000).summary().iloc[0]
    for module in simulation, players:
        monkeypatch.setattr(module, "plays_side_by_side", lambda *_: False)
    live = bb.simulate(*arguments, steps=40, runs=300).summary().iloc[0]
    assert live["regret"] == pytest.approx(together["regret"], abs=3.5 * live["regret_se"])


@pytest.mark.parametrize("prior", [BetaBernoulli(3, 1), BetaBernoulli(0.01, 0.01)])
def test_the_kernel_for_beta_thompson_plays_as_the_policy_does(prior):
    class Plain(bb.Thompson):
        pass

    study = bb.simulate([0.5, 0.2, 0.4], [bb.Thompson(), Plain()], prior, steps=60, runs=4000)
    summary = study.summary()
    for measure in "regret", "discounted_regret", "simple_regret":
        assert np.ptp(summary[measure]) < 3.5 * np.hypot(*summary[f"{measure}_se"])


def test_a_seed_repeats_a_policy_whatever_its_company():
    alone = bb.simulate(3, bb.Thompson(), steps=30, runs=20).runs
    both = bb.simulate(3, {"other": bb.UCB1(), "Thompson": bb.Thompson()}, steps=30, runs=20).runs
    pd.testing.assert_frame_equal(both[20:].reset_index(drop=True), alone)
    assert not bb.simulate(3, steps=30, runs=20, seed=1).runs.equals(alone)
    best = (both["regret"] + both["reward"]).to_numpy()
    np.testing.assert_allclose(best[:20], best[20:])


@pytest.mark.parametrize(
    ("model", "mean", "variance", "noise"),
    [
        (BetaBernoulli(2, 6), 0.25, 1 / 48, 1 / 6),
        (GammaPoisson(8, 2), 4, 2, 4),
        (Normal(3, 2, 0.5), 3, 4, 0.25),
    ],
)
def test_arms_from_the_prior(model, mean, variance, noise):
    world = PriorArms(2).start(model, 40_000, np.random.default_rng(0))
    means, rewards = world.means[:, 1], world.pull(np.ones(40_000, int))["reward"]
    found = [means.mean(), means.var(), np.mean((rewards - means) ** 2)]
    np.testing.assert_allclose(found, [mean, variance, noise], rtol=0.03)


def test_lai_robbins_constants():
    divergence = 0.4 * np.log(0.4 / 0.5) + 0.6 * np.log(0.6 / 0.5)
    assert BernoulliArms([0.5, 0.4, 0.5]).lai_robbins() == pytest.approx(0.1 / divergence)
    assert BernoulliArms([1, 0.4]).lai_robbins() == 0
    assert NormalArms([0, 1, 3], [2, 1, 9]).lai_robbins() == pytest.approx(8 / 3 + 1)
    assert PoissonArms([1, 2]).lai_robbins() == pytest.approx(1 / (1 - np.log(2)))


def test_a_function_with_columns():
    def day(arm, rng):
        return {"reward": rng.binomial(500, [0.1, 0.2][arm]), "trials": 500}

    study = bb.simulate(FunctionArms(day, [0.1, 0.2]), bb.UCB1(), BetaBernoulli(), steps=20, runs=3)
    assert (study.runs["regret"] < 0.5).all()
    with pytest.raises(ValueError, match="no column 'trials'"):
        bb.simulate(FunctionArms(day, [0.1, 0.2]), model=Normal())


def test_a_contextual_function():
    arms = FunctionArms(
        lambda arm, x, rng: rng.normal(arm * x["size"], 0.1),
        lambda x: [0, x["size"]],
        features=lambda rng: {"size": rng.uniform(-1, 1)},
        n_arms=2,
    )
    seeing, blind = (
        bb.simulate(arms, model=m, steps=200, runs=3).runs for m in (Linear(0, 1), Normal())
    )
    assert seeing["regret"].mean() < 6
    assert blind["regret"].mean() == pytest.approx(200 / 4, rel=0.2)


def test_a_labelled_table_pays_for_the_right_label():
    table = pd.DataFrame({"colour": ["red", "green", "blue"] * 5, "fruit": ["b", "a", "c"] * 5})
    study = bb.simulate(LabelledTable(table, "fruit"), [bb.Thompson(), UNIFORM], steps=300, runs=2)
    learner, uniform = study.summary()["regret"]
    assert learner < 25
    assert uniform == pytest.approx(200, abs=20)


def test_mushroom(shared_data):
    table = pd.read_csv(shared_data / "logs" / "mushroom.csv.gz")
    mushroom, edible = (
        LabelledTable(table, "edibility", MUSHROOM),
        np.mean(table["edibility"] == "e"),
    )
    study = bb.simulate(mushroom, [bb.Thompson(), FirstArm()], steps=600, runs=1)
    learner, abstainer = study.summary()["regret"]
    assert abstainer == pytest.approx(600 * 5 * edible, rel=0.13)
    assert learner < 0.8 * abstainer


def test_the_plot_has_bands_and_the_bound():
    study = bb.simulate([0.3, 0.6], {"_a $b": bb.Thompson(), "UCB": bb.UCB1()}, steps=50, runs=10)
    ax = study.plot(log_steps=True)
    assert [text.get_text()[:11] for text in ax.get_legend().texts] == [
        r"_a \$b",
        "UCB",
        "Lai-Robbins",
    ]
    assert ax.lines[0].get_ydata()[-1] == study.summary()["regret"].iloc[0]
    assert ax.lines[2].get_ydata()[-1] == pytest.approx(study.lai_robbins * np.log(50))
    assert len(ax.collections) == 2
    assert len(bb.plots.plot_regret(study, measure="discounted_regret").lines) == 2


def test_progress_goes_to_stderr(capsys):
    bb.simulate(2, steps=5, progress=True)
    assert "100%" in capsys.readouterr().err
    bb.simulate(2, steps=5)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bb.simulate([0.5, 1.5]), "arm 1 has the mean 1.5"),
        (lambda: bb.simulate([]), "at least one arm"),
        (lambda: bb.simulate(2, steps=0), "steps must be"),
        (lambda: bb.simulate(2, runs=10**9), "limit"),
        (lambda: bb.simulate(2, discount=2), "from 0 to 1"),
        (lambda: bb.simulate(2, jobs=0), "jobs must be"),
        (lambda: bb.simulate(2, "thompson"), "must be a Policy"),
        (lambda: bb.simulate(2, bb.Thompson), "must be a Policy"),
        (lambda: bb.simulate(2, []), "at least one policy"),
        (lambda: bb.simulate(2, [bb.UCB1(), bb.UCB1()]), "same name"),
        (lambda: bb.simulate(NormalArms([0, 1]), model=BetaBernoulli()), "outside the support"),
        (lambda: bb.simulate(lambda arm, rng: 0), "true means"),
        (lambda: bb.simulate(FunctionArms(lambda arm, rng: 0, [0])), "pass model="),
        (lambda: bb.simulate(FunctionArms(lambda *_: np.nan, [0]), model=Normal()), "not NaN"),
        (lambda: LabelledTable(np.eye(2), ["e", "x"], MUSHROOM), "lacks the label 'x'"),
        (lambda: LabelledTable(np.eye(2), ["e", None]), "row 1 has no label"),
        (lambda: LabelledTable(np.eye(2), ["e"]), "2 rows and 1 labels"),
        (lambda: LabelledTable(pd.DataFrame({"a": [1]}), "b"), "no column 'b'"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
