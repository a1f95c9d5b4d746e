import copy

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from tests.bandit.helpers import play, saved_state, shares

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, 200),
        "device": RNG.choice(["phone", "desk", "tv"], 200, p=[0.6, 0.35, 0.05]),
        "member": RNG.random(200) < 0.5,
    }
)
ARMS = RNG.integers(2, size=200)
REWARDS = RNG.normal(PEOPLE["age"] / 20 + 2 * ARMS * (PEOPLE["device"] == "tv"), 0.3)
PERSON = {"member": True, "device": "tv", "age": 30}


def linear(arms=2, **options):
    return bb.Bandit(arms, bb.models.Linear(), seed=0, **options)


def means_by_hand():
    bandit, coded = linear(), pd.get_dummies(PEOPLE).to_numpy(float)
    bandit.observe(ARMS, REWARDS, coded)
    return bandit.summary([30, 1, 0, 0, 1])["mean"]


@pytest.mark.parametrize(
    "rows",
    [
        PEOPLE.to_dict("records"),
        [
            dict(reversed(row.items())) if row["member"] else row
            for row in PEOPLE.to_dict("records")
        ],
        [row for _, row in PEOPLE.iterrows()],
        list(PEOPLE.itertuples()),
        [PEOPLE.iloc[[row]] for row in range(200)],
    ],
    ids=["dicts", "reordered", "series", "tuples", "frames"],
)
@pytest.mark.parametrize("streamed", [True, False])
def test_named_features_and_late_categories_equal_coding_by_hand(rows, streamed):
    bandit = linear()
    if streamed:
        for arm, reward, row in zip(ARMS, REWARDS, rows, strict=True):
            bandit.update(bandit.choose(row, among=[arm]), reward)
    else:
        bandit.observe(ARMS, REWARDS, rows)
    np.testing.assert_allclose(bandit.summary(PERSON)["mean"], means_by_hand(), rtol=1e-8)


def test_a_decision_outlives_new_categories_and_a_reused_buffer():
    bandit, person = linear(), dict(PERSON)
    decision = bandit.choose(person)
    person["age"] = 99
    bandit.observe(ARMS, REWARDS, PEOPLE)
    bandit.update(decision, 1.0)
    last = dict(zip(bandit.feature_names, bandit.rows().columns["features"][-1], strict=True))
    assert last == {"member": 1, "device=tv": 1, "age": 30, "device=desk": 0, "device=phone": 0}


def test_numbers_can_be_declared_as_categories():
    declared, typed = linear(categories={"zip": [10115, 75001]}), linear()
    declared.choose({"zip": 75001})
    typed.choose_many(pd.DataFrame({"zip": pd.Categorical([75001, 10115])}))
    assert declared.feature_names == typed.feature_names == ["zip=10115", "zip=75001"]


@pytest.mark.parametrize("propensities", [False, True])
@pytest.mark.parametrize("policy", [bb.Thompson(), bb.EpsilonGreedy(0.0), bb.UCB1(0.1)])
def test_each_context_of_a_batch_gets_its_own_best_arm(policy, propensities):
    bandit, x = linear(policy=policy, propensities=propensities), RNG.normal(size=(200, 1))
    bandit.observe(ARMS, RNG.normal((2 * ARMS - 1) * x[:, 0], 0.1), x)
    decisions = bandit.choose_many([[1.0], [-1.0], [2.0]])
    assert [(each.arm, *each.features) for each in decisions] == [(1, 1), (0, -1), (1, 2)]
    assert shares(bandit.choose_many(20, [-1.0]), bandit)[0] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.choose(), "needs features"),
        (lambda b: b.summary(), "needs features"),
        (lambda b: b.choose([1.0, 2.0]), "length 3, not 2"),
        (lambda b: b.choose(np.ones((2, 3))), "one context"),
        (lambda b: b.choose({"age": 1, "device": "tv"}), "missing 'member'"),
        (lambda b: b.choose({**PERSON, "height": 2}), "unknown 'height'"),
        (lambda b: b.choose({**PERSON, "age": np.nan}), "'age'.*finite"),
        (lambda b: b.choose({**PERSON, "age": 1e300}), "'age' must be below"),
        (lambda b: b.observe([0], [1e300], [PERSON]), "1e.300 is outside the support"),
        (lambda b: b.choose({**PERSON, "age": "old"}), "'age'.*'old'"),
        (lambda b: b.choose({**PERSON, "device": None}), "'device' is a category"),
        (lambda b: b.choose({**PERSON, "device": "new"}, among=[7]), "unknown arm"),
        (lambda b: b.update(0, 1e200, features={**PERSON, "device": "new"}), "must be below"),
        (lambda b: b.observe([0], [1.0], PEOPLE), "200 rows for 1"),
        (
            lambda b: b.choose_many([{**PERSON, "device": str(id)} for id in range(3000)]),
            "identifier",
        ),
    ],
)
def test_bad_features_are_named_and_change_nothing(call, message):
    bandit = linear()
    bandit.observe(ARMS, REWARDS, PEOPLE)
    before = saved_state(bandit)
    with pytest.raises(ValueError, match=message):
        call(bandit)
    assert saved_state(bandit) == before


def test_a_single_feature_may_be_a_plain_column():
    column, table = linear(arm_features=[1, 2]), linear(arm_features=[[1], [2]])
    column.observe(ARMS, REWARDS, PEOPLE["age"])
    table.observe(ARMS, REWARDS, PEOPLE[["age"]])
    pd.testing.assert_frame_equal(column.summary(30), table.summary({"age": 30}))


def test_a_series_of_arm_features_is_matched_by_name():
    prices = pd.Series({"large": 9.0, "small": 5.0})
    bandit = bb.Bandit(["small", "large"], bb.models.Linear(), arm_features=prices)
    assert bandit.arm_features.tolist() == [[5.0], [9.0]]


def test_a_frames_categoricals_are_categories_from_its_first_row_on():
    frame = pd.DataFrame({"zip": pd.Categorical([3, 1]), "age": pd.cut([25, 50], [0, 40, 99])})
    bandit = bb.Bandit(2, bb.models.Linear(), seed=0)
    bandit.update(bandit.choose(frame[:1]), 1.0)
    bandit = copy.copy(bandit)
    bandit.update(bandit.choose(frame.iloc[1]), 2.0)
    assert bandit.feature_names == ["zip=1", "zip=3", "age=(0, 40]", "age=(40, 99]"]
    assert bandit.rows().columns["features"].tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]


def test_numpys_numbers_may_name_features_and_arms():
    bandit = bb.Bandit(2, bb.models.Linear())
    bandit.update(np.array(1), 1.0, features=dict(zip(np.arange(2), [0.5, 2.0], strict=True)))
    assert copy.copy(bandit).feature_names == ["0", "1"]
    assert bandit.tries.tolist() == [0, 1]


def test_a_read_fixes_no_features():
    bandit = linear()
    before = saved_state(bandit)
    bandit.summary([1.0, 2.0]), bandit.probabilities(PERSON), bandit.draws(5, [1.0])
    assert saved_state(bandit) == before


def test_a_prior_follows_new_arms_and_any_width():
    bandit = linear()
    assert bandit.draws(5, [1.0])["slopes"].shape == (5, 2, 1)
    bandit.add_arm()
    assert bandit.draws(5, [1.0])["slopes"].shape == (5, 3, 1)
    bandit.update(2, 1.0, features=[1.0, 2.0])
    assert bandit.draws(5, [1.0, 2.0])["slopes"].shape == (5, 3, 2)


def test_a_new_arm_starts_from_what_its_features_say():
    prices = pd.DataFrame({"price": [3.0, 1.0, 2.0], "kind": "book"}, index=["c", "a", "b"])
    bandit, noise = linear(["a", "b", "c"], arm_features=prices), RNG.normal(0, 0.1, 90)
    bandit.observe(["a", "b", "c"] * 30, np.tile([2.0, 4.0, 6.0], 30) + noise)
    bandit.add_arm("d", {"price": 2.5, "kind": "book"})
    bandit.add_arm("e", {"price": 2.5, "kind": "film"})
    summary = bandit.summary()
    assert summary.loc["d", "mean"] == pytest.approx(5.0, abs=0.05)
    assert summary.loc["e", "sd"] > 10 * summary.loc["d", "sd"]


@pytest.mark.parametrize("shared", [False, True])
def test_logistic_against_a_grid(shared):
    rng = np.random.default_rng(2)
    income = rng.uniform(0, 90_000, (120, 1))
    clicked = rng.random(120) < income[:, 0] / 100_000
    arm_features = [[0.0]] if shared else None
    bandit = bb.Bandit(1, bb.models.Logistic(), seed=0, arm_features=arm_features)
    bandit.observe(0, clicked, income)
    intercept, weight = np.mgrid[-8:4:200j, -4:14:200j]
    logits = intercept + weight * (income[:, :, None] - income.min()) / np.ptp(income)
    log_density = (clicked[:, None, None] * logits - np.logaddexp(0, logits)).sum(0)
    density = np.exp(log_density - (intercept / 3) ** 2 / 2 - (weight / 2.5) ** 2 / 2)
    rate = 1 / (1 + np.exp(-logits[0]))
    mean = np.average(rate, weights=density)
    sd = np.average((rate - mean) ** 2, weights=density) ** 0.5
    found = bandit.summary(income[0]).iloc[0]
    assert found["mean"] == pytest.approx(mean, abs=0.15 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.15)


def test_linear_learns_which_mushrooms_to_eat(shared_data):
    table = pd.read_csv(shared_data / "logs" / "mushroom.csv.gz").sample(1500, random_state=0)
    edible, unlucky = (table.pop("edibility") == "e").to_numpy(), RNG.random(1500) < 0.5
    payoff = np.where(~edible & unlucky, -35, 5)
    eaten = play(linear(), lambda arm, step: arm * payoff[step], 1500, table.to_dict("records"))
    assert np.mean(np.equal(eaten, edible)[1000:]) > 0.93
