import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from bayesbandit.inference.archive import read_archive, write_archive
from tests.bandit.helpers import play, saved_state

ARMS = ["007", 7, ("red", 2.5)]
LUCK = np.random.default_rng(0).random(60)
PEOPLE = [{"x": luck, "town": "abc"[step % 2 + step // 59]} for step, luck in enumerate(LUCK[::-1])]


def reward_of(arm, step):
    return LUCK[step] < 0.3 + 0.2 * ARMS.index(arm)


class TakingTurns(bb.Policy):
    def scores(self, situation):
        turn = situation.cache.setdefault("turn", np.zeros(1))
        turn += 1
        return np.arange(situation.n_arms) == turn % situation.n_arms


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": bb.models.GammaPoisson(), "policy": bb.UCB1(0.3), "half_life": 7},
        {"model": bb.models.Normal(), "policy": bb.EpsilonGreedy(1, 20), "propensities": True},
        {"model": bb.models.Linear(), "categories": {"town": ["b"]}},
        {"model": bb.models.Linear(), "arm_features": [{"k": "u"}, {"k": "v"}, {"k": "u"}]},
    ],
)
@pytest.mark.parametrize("steps_before", [0, 40])
def test_a_loaded_bandit_continues_exactly(options, steps_before, tmp_path):
    bandit = bb.Bandit(ARMS, seed=0, **options)
    contexts = PEOPLE if bandit.posterior.contextual else None
    play(bandit, reward_of, steps_before, contexts)
    bandit.retire_arm(7)
    bandit.save(tmp_path / "bandit")
    copies = [bb.Bandit.load(tmp_path / "bandit"), pickle.loads(pickle.dumps(bandit))]
    assert saved_state(copies[0]) == saved_state(bandit)
    expected = play(bandit, reward_of, 60, contexts)
    for other in copies:
        assert play(other, reward_of, 60, contexts) == expected
        summaries = (each.summary(contexts and contexts[0]) for each in (other, bandit))
        pd.testing.assert_frame_equal(*summaries, check_exact=True)


def test_a_users_policy_is_passed_again_and_keeps_its_cache(tmp_path):
    bandit = bb.Bandit(5, policy=TakingTurns())
    bandit.choose(), bandit.probabilities(), bandit.save(tmp_path / "bandit")
    with pytest.raises(ValueError, match="TakingTurns, as policy="):
        bb.Bandit.load(tmp_path / "bandit")
    assert bb.Bandit.load(tmp_path / "bandit", policy=TakingTurns()).choose().arm == 2


def test_reseeded_copies_part_ways():
    bandit = bb.Bandit(10, seed=0)
    twin = copy.deepcopy(bandit)
    assert twin.choose_many(20) == bandit.choose_many(20)
    twin.reseed(1)
    assert [twin.choose() for _ in range(20)] != [bandit.choose() for _ in range(20)]


@pytest.mark.parametrize(
    "model", [bb.models.BetaBernoulli(2, 1), bb.models.Normal(), bb.models.Linear()]
)
def test_another_model_is_refused(model, tmp_path):
    bb.Bandit(2).save(tmp_path / "bandit")
    bb.Bandit.load(tmp_path / "bandit", model=bb.models.BetaBernoulli(1, 1))
    with pytest.raises(ValueError, match="different model"):
        bb.Bandit.load(tmp_path / "bandit", model=model)


def test_cut_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "bandit"
    bb.Bandit(2).save(path)
    whole, (header, arrays) = path.read_bytes(), read_archive(path, "bandit", 1)
    for content in b"", whole[:-30], pickle.dumps({}):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved bandit"):
            bb.Bandit.load(path)
    for change, kept, message in ({"version": 99}, arrays, "upgrade"), ({}, {}, "damaged"):
        with path.open("wb") as file:
            write_archive(file, "bandit", 1, {**header, **change}, kept)
        with pytest.raises(ValueError, match=message):
            bb.Bandit.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    bb.Bandit(2).save(tmp_path / "bandit")
    with pytest.raises(ValueError, match="cannot save the arm"):
        bb.Bandit([object()]).save(tmp_path / "bandit")
    assert bb.Bandit.load(tmp_path / "bandit").arms == [0, 1]
