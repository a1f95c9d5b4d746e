import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit.gym import BeliefEnv, POMDPEnv
from tests.pomdp.programs import as_table, random_arrays

checker = pytest.importorskip("gymnasium.utils.env_checker")

MODELS = {
    "tiger": bb.models.Tiger,
    "readings": lambda: bb.models.Tiger(noise_sd=1.0),
    "rocks": lambda: bb.models.RockSample(4, 4),
    "light-dark": bb.models.LightDark,
    "table": lambda: as_table(*random_arrays(0)),
    "visible": lambda: as_table(
        *random_arrays(1), visible=[0, 1, 1, 2], terminal=np.arange(4) == 3
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("make", [POMDPEnv, BeliefEnv, lambda model: BeliefEnv(model, 100)])
def test_passes_gymnasiums_checker_and_stays_in_its_space(make, name):
    env = make(MODELS[name]())
    checker.check_env(env, skip_render_check=True)
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(30):
        observation, _, terminated, _, _ = env.step(env.action_space.sample())
        assert observation in env.observation_space
        if terminated:
            env.reset()


def test_tiger_is_heard_as_often_as_its_model_says():
    env = POMDPEnv(bb.models.Tiger(), max_steps=400)
    assert env.observations[env.reset(seed=0)[0]] is None
    steps = [env.step(0) for _ in range(400)]
    assert np.mean([step[0] == env.state for step in steps]) == pytest.approx(0.85, abs=0.055)
    assert [step[3] for step in steps] == [False] * 399 + [True]
    with pytest.raises(ValueError, match="0 to 2"):
        env.step(3)


def test_the_belief_mdp_pays_expected_rewards():
    env = BeliefEnv(bb.models.Tiger())
    env.reset(seed=0)
    probs = env.step(0)[0]
    assert sorted(probs) == pytest.approx([0.15, 0.85])
    assert env.step(1)[1] == pytest.approx(probs @ [-100, 10])
