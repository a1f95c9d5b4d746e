import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit.studies import PriorArms
from tests.gittins import programs
from tests.gittins.test_programs import joint


@pytest.mark.parametrize(
    ("program", "mean", "sd", "noise", "correlation"),
    [(joint, 0, 2**0.5, 1, 0.5), (programs.jackpot, 12.2, 16.6, 78, 0)],
)
def test_arms_from_a_programs_prior(program, mean, sd, noise, correlation):
    world = PriorArms(2).start(program, 1000, np.random.default_rng(0))
    assert world.means.mean() == pytest.approx(mean, abs=0.1 * sd)
    assert world.means.std() == pytest.approx(sd, rel=0.1)
    assert np.corrcoef(world.means.T)[0, 1] == pytest.approx(correlation, abs=0.1)
    arms = np.arange(1000) % 2
    rewards = np.array([world.pull(arms)["reward"] for _ in range(200)])
    misses = rewards.mean(axis=0) - world.means[np.arange(1000), arms]
    assert np.sqrt(200 * np.mean(misses**2)) == pytest.approx(noise, rel=0.15)


def test_every_policy_learns_under_a_program():
    policies = [bb.Gittins(0.9), bb.BayesUCB(), bb.TopTwoThompson(0.9), bb.InformationDirected()]
    study = bb.simulate([0.1, 0.9], policies, programs.logit_normal, steps=50, runs=2)
    assert (study.summary()["regret"] < 8).all()
    assert (study.summary()["simple_regret"] == 0).all()
