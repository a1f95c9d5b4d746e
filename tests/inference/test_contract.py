"""Ways of writing one model, programs outside the contract, and rows that a model refuses."""

import math
import threading

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import plate
from pyro.nn import PyroModule, PyroSample
from pyro.poutine import runtime
from scipy import stats

import bayesbandit as bb
from bayesbandit.inference.particles.posterior import ProgramPosterior
from tests.inference.oracles import assert_close, draws, fit
from tests.inference.programs import clicks, heavy_tailed, regression

SINGLE_PRECISION = torch.ones(1, 1)


def observing(likelihood, value=True):
    """A program with a standard normal `loc`, and the rest up to `likelihood`."""

    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
        if value:
            pyro.deterministic("value", loc)
        likelihood(loc, reward)

    return model


def in_plate(distribution, observed=lambda reward: reward):
    def likelihood(loc, reward):
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", distribution(loc, reward), obs=observed(reward))

    return likelihood


def looping(loc, reward):
    for row in pyro.plate("rows", len(reward)):
        pyro.sample(f"reward_{row}", dist.Normal(loc, 1.0), obs=reward[row])


def without_a_plate(loc, reward):
    pyro.sample("reward", dist.Normal(loc, 1.0).expand(reward.shape).to_event(1), obs=reward)


def in_subsets(loc, reward):
    for name, part in [("gains", reward[reward > 0]), ("losses", reward[reward <= 0])]:
        with plate(name, len(part)):  # which may be empty
            pyro.sample(f"{name}_seen", dist.Normal(loc, 1.0), obs=part)


def as_a_factor(loc, reward):
    with pyro.plate("anything", len(reward)), pyro.poutine.scale(scale=0.5):
        pyro.factor("fit", -((reward - loc) ** 2))


def unit_normal(loc, reward):
    return dist.Normal(loc, 1.0)


# Each is a Normal(loc, 1) likelihood, with the reason why it does not trace, if any.
SPELLINGS = {
    "loop": (looping, None),
    "no plate": (without_a_plate, None),
    "factor": (as_a_factor, None),
    "branch": (in_plate(lambda loc, _: dist.Normal(loc if loc > 0 else -loc.abs(), 1.0)), None),
    "float32": (in_plate(lambda loc, _: dist.Normal(SINGLE_PRECISION @ loc[None], 1.0)), None),
    "parameter": (
        in_plate(lambda loc, _: dist.Normal(loc, pyro.param("sd", torch.ones(())))),
        None,
    ),
    "subsets": (in_subsets, None),
    "item": (in_plate(lambda loc, _: dist.Normal(max(loc.item(), -99.0), 1.0)), None),
    "numpy": (in_plate(unit_normal, lambda r: torch.from_numpy(r.numpy() + 0.0)), "numpy"),
    "list": (in_plate(lambda loc, _: dist.Normal(torch.tensor([loc]), 1.0)), None),
    "math": (in_plate(lambda loc, _: dist.Normal(math.fsum([loc]), 1.0)), "Python number"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_posterior(name):
    likelihood, reason = SPELLINGS[name]
    rewards = np.array([0.3, -0.2, 1.4, 1.4, 2.0, 0.8, -0.5, 1.1])
    posterior = fit(observing(likelihood), "bulk", reward=rewards[:6])
    for reward in rewards[6:]:
        posterior.update_one(0, {"reward": reward})
    because = posterior.program.untraced_because
    assert because is None if reason is None else reason in because
    assert_close(draws(posterior, 1000), {"loc": (rewards.sum() / 9, 1 / 3)})
    assert not pyro.get_param_store().keys()


def test_python_numbers_in_a_plain_function_stay_on_the_tape():
    def model(reward):
        size = pyro.sample("size", dist.LogNormal(0.0, 1.0))
        pyro.deterministic("value", torch.tensor(float(size)))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.Normal(math.log(size), 1.0), obs=reward)

    posterior = fit(model, "streamed", reward=[1.0, 2.0, 3.0])
    assert posterior.program.untraced_because is None
    assert_close({"loc": np.log(draws(posterior)["value"])}, {"loc": (1.5, 0.5)})


def test_a_programs_own_check_of_its_rows_stays_on_the_tape_and_still_raises():
    def checked(loc, reward):
        if (reward > 100).any():
            raise ValueError("an implausible reward")
        return dist.Normal(loc, 1.0)

    posterior = fit(observing(in_plate(checked)), "streamed", reward=[1.0, 2.0, 3.0])
    assert posterior.program.untraced_because is None
    with pytest.raises(ValueError, match="implausible"):
        posterior.update_one(0, {"reward": 101.0})
    assert_close(draws(posterior), {"loc": (1.5, 0.5)})


def test_a_row_that_the_program_handles_with_an_except_is_not_refused():
    def damped(loc, reward):
        try:
            damping = 1 / (100 - reward.item())
        except ZeroDivisionError:
            damping = 0.0
        return dist.Normal(loc + 1e-9 * damping, 1.0)

    def model(reward):
        loc = pyro.sample("loc", dist.Normal(0.0, 100.0))
        pyro.deterministic("value", loc)
        for row in pyro.plate("rows", len(reward)):
            pyro.sample(f"reward{row}", damped(loc, reward[row]), obs=reward[row])

    posterior = fit(model, "streamed", reward=[99.0, 101.0, 99.5, 100.0])
    assert_close(draws(posterior, 1000), {"loc": (99.875, 0.5)})


def test_a_prior_of_correlations_is_drawn_from_its_own_density():
    def model(reward):
        matrix = pyro.sample("matrix", dist.LKJ(4, 2.0))
        in_plate(unit_normal)(matrix[0, 1], reward)

    program = ProgramPosterior(model, 1).program
    drawn = program.sites(program.draw_source(4000, np.random.default_rng(0)))["matrix"]
    np.testing.assert_allclose(drawn.var(0), (1 - np.eye(4)) / 7, atol=0.01)


def test_an_angle_stays_within_one_turn():
    def model(reward):
        angle = pyro.sample("angle", dist.VonMises(0.0, 0.5))
        with pyro.plate("rows", len(reward)):
            pyro.sample("reward", dist.VonMises(angle, 1.0), obs=reward)

    exact = stats.vonmises(2.5)
    assert_close(draws(fit(model, "bulk", reward=[0.0, 0.0])), {"angle": (0.0, exact.std())})


def test_a_pyro_module_is_a_model():
    class Network(PyroModule):
        def __init__(self):
            super().__init__()
            self.layer = PyroModule[torch.nn.Linear](2, 1)  # its bias stays a fixed parameter
            self.layer.weight = PyroSample(dist.Normal(0.0, 1.0).expand([1, 2]).to_event(2))

        def forward(self, features, reward):
            in_plate(unit_normal)(self.layer(features)[:, 0] - self.layer.bias, reward)

    posterior = fit(Network(), "bulk", features=np.eye(2), reward=[2.0, -1.0])
    assert posterior.program.untraced_because is None
    assert_close(draws(posterior), {"layer.weight": (np.array([1.0, -0.5]), 0.5**0.5)})


def with_latent(distribution):
    def likelihood(loc, reward):
        with pyro.plate("rows", len(reward)):
            pyro.sample(
                "reward", dist.Normal(loc + pyro.sample("extra", distribution), 1.0), obs=reward
            )

    return likelihood


def prior_reads_rows(reward):
    loc = pyro.sample("loc", dist.Normal(reward.mean(), 1.0))
    in_plate(unit_normal)(loc, reward)


def value_reads_rewards(reward):
    loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
    pyro.deterministic("value", loc * reward)
    in_plate(unit_normal)(loc, reward)


def subsampling(loc, reward):
    with pyro.plate("rows", len(reward), subsample_size=1) as rows:
        pyro.sample("reward", dist.Normal(loc, 1.0), obs=reward[rows])


def undeclared_with_column(reward, trials):
    rate = pyro.sample("rate", dist.Beta(1.0, 1.0))
    in_plate(lambda *_: dist.Binomial(trials, rate))(rate, reward)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda outcome: None, "argument named `reward`"),
        (lambda reward, context: None, "call it `features`"),
        (lambda reward: 1 / 0, "ZeroDivisionError"),
        (observing(lambda *_: None), "no site of the model observes"),
        (prior_reads_rows, "prior of 'loc' reads the rows"),
        (value_reads_rewards, "must not depend on outcomes"),
        (undeclared_with_column, "declare what to maximise.*trials"),
        (observing(subsampling), "subsamples"),
        (observing(in_plate(lambda loc, r: dist.Normal(loc + r.roll(1), 1.0))), "not independent"),
        (observing(in_plate(unit_normal, lambda r: r - r.mean())), "not independent"),
        (observing(in_plate(lambda loc, r: dist.Normal(loc, len(r)))), "not independent"),
        (observing(with_latent(dist.Normal(0.0, 1.0))), "'extra' is a continuous latent"),
        (observing(with_latent(dist.Poisson(1.0))), "finitely many values"),
        (observing(as_a_factor, value=False), "declare what to maximise"),
        (observing(in_plate(lambda loc, r: unit_normal(loc, r).mask(r > 0)), False), "is masked"),
        (observing(in_plate(lambda loc, _: dist.Cauchy(loc, 1.0)), False), "value is undefined"),
        (observing(in_plate(lambda loc, _: dist.Pareto(1.0, loc.exp())), False), "not finite"),
    ],
)
def test_programs_outside_the_contract_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        bb.Bandit(2, model).choose()


def test_dependence_that_only_real_rows_show_is_refused():
    model = observing(in_plate(unit_normal, lambda r: r / r.max().clamp(min=100) * 100))
    with pytest.raises(ValueError, match="not independent"):
        bb.Bandit(1, model).observe([0, 0, 0], [50.0, 300.0, 700.0])


@pytest.mark.parametrize(
    ("distribution", "reward", "message"),
    [
        (
            lambda loc, _: dist.Bernoulli(logits=loc),
            59,
            "59 in row 2 .*support of the site 'reward'",
        ),
        (lambda loc, _: dist.Poisson(loc.exp()), 0.5, "0.5 in row 2 .*support"),
        (lambda loc, _: dist.Categorical(logits=torch.stack([loc, -loc])), 2, "row 2 .*support"),
        (lambda loc, r: dist.Normal(loc, 2 - r), 3, "NaN at the site 'reward': its scale is -1"),
        (lambda loc, r: dist.Normal(loc * (r + 1).log(), 1.0), -2, "NaN at the site 'reward'"),
    ],
)
def test_one_bad_row_is_named_and_changes_nothing(distribution, reward, message):
    bandit, twin = (bb.Bandit(2, observing(in_plate(distribution)), seed=0) for _ in range(2))
    for each in (bandit, twin):
        each.observe([0, 1], [1, 0])
    with pytest.raises(ValueError, match=message):
        bandit.observe([0, 0, 1, 0], [1, 1, reward, 0])
    with pytest.raises(ValueError, match="site 'reward'"):
        bandit.update(0, reward)
    np.testing.assert_equal(bandit.posterior.state(), twin.posterior.state())


def test_a_probability_above_one_is_not_clamped_silently():
    model = observing(in_plate(lambda loc, _: dist.Bernoulli(0.5 + loc)))
    with pytest.raises(ValueError, match="its probs is"):
        bb.Bandit(1, model).update(0, 1)


def test_features_must_fit_the_program_and_stay_the_same_length():
    def model(features, reward):
        weights = pyro.sample("weights", dist.Normal(torch.zeros(3), 1.0).to_event(1))
        in_plate(lambda *_: dist.Normal(features @ weights, 1.0))(None, reward)

    posterior, rng = ProgramPosterior(model, 2), np.random.default_rng(0)
    with pytest.raises(ValueError, match="features of length 2"):
        posterior.draw_values(1, np.ones(2), rng)
    assert posterior.draw_values(1, np.ones(3), rng).shape == (1, 2)
    with pytest.raises(ValueError, match="3 features, not 4"):
        posterior.update_one(0, {"reward": 1.0, "features": np.ones(4)})


def test_a_column_may_serve_as_an_index():
    def model(reward, group):
        with pyro.plate("groups", 2):
            loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
        pyro.deterministic("value", loc.sum())
        in_plate(lambda *_: dist.Normal(loc[group], 1.0))(None, reward)

    posterior = fit(model, "streamed", reward=[2.0, 2.0, 2.0, -1.0], group=[0, 0, 0, 1])
    assert_close(draws(posterior), {"loc": (np.array([1.5, -0.5]), np.sqrt([1 / 4, 1 / 2]))})
    with pytest.raises(ValueError, match="'group' as a whole number"):
        posterior.update_one(0, {"reward": 1.0, "group": 0.5})
    with pytest.raises(ValueError, match="out of bounds"):
        posterior.update_one(0, {"reward": 1.0, "group": 2})


def test_the_default_value_averages_out_a_rows_latent():
    found = draws(ProgramPosterior(observing(with_latent(dist.Binomial(2, 0.3)), False), 1), 50)
    np.testing.assert_allclose(found["value"], found["loc"] + 0.6, atol=1e-6)


def test_simulated_rewards_follow_each_particle():
    program = ProgramPosterior(heavy_tailed, 1).program
    position = np.array([[-3.0, 4.0], [0.0, np.log(2)]]).repeat(2000, axis=1)
    lines = program.arguments.lines([0], {})
    rewards = program.simulate(position, lines, np.random.default_rng(0))["reward"][:, 0]
    assert stats.kstest(rewards[:2000], stats.t(3, -3, 1).cdf).pvalue > 0.001
    assert stats.kstest(rewards[2000:], stats.t(3, 4, 2).cdf).pvalue > 0.001


def test_global_state_is_left_as_it_was_even_by_threads():
    before = torch.get_rng_state()
    threads = [
        threading.Thread(target=lambda m=model: bb.Bandit(3, m).summary())
        for model in (clicks, heavy_tailed, clicks)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with pyro.poutine.trace() as outer:
        bb.Bandit(2, regression).choose([1.0, 2.0])
    assert not outer.trace.nodes
    assert not runtime._PYRO_STACK
    assert torch.equal(before, torch.get_rng_state())
    assert torch.get_default_dtype() == torch.float32
    assert dist.is_validation_enabled()


def test_too_many_arms_are_refused_at_once():
    with pytest.raises(ValueError, match="up to 100,000 arms"):
        ProgramPosterior(heavy_tailed, 10**6)
