import json

import numpy as np
import pytest

from bayesbandit.cli import main
from bayesbandit.cli.model_names import MODELS, find_model
from bayesbandit.cli.suggestion import suggest_model

LOG = "Spring test\nVariant;Clicks;Shown\nNA;3;10\n[b]007;40;60\nNA;2;8\n"
PROGRAM = """
import pyro, pyro.distributions as dist

def clicks(reward, shown):
    rate = pyro.sample("rate", dist.Beta(1.0, 1.0))
    pyro.deterministic("value", -rate)
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Binomial(shown, rate), obs=reward)

class Clicks(pyro.nn.PyroModule):
    def forward(self, reward, shown):
        clicks(reward, shown)

module = Clicks()
"""


@pytest.fixture
def analyze(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "own.py").write_text(PROGRAM)

    def run(*options, log="log.csv", arm="variant", reward="clicks"):
        with pytest.raises(SystemExit) as stop:
            main(["analyze", str(log), "--arm", arm, "--reward", reward, *options])
        printed = capsys.readouterr()
        return printed.err if stop.value.code else printed.out

    return run


def test_json_and_text(analyze):
    result = json.loads(analyze("--trials", "shown", "--json"))
    assert result["model"] == "bernoulli"
    found = {arm["arm"]: (arm["n"], arm["mean"]) for arm in result["arms"]}
    assert found == {"NA": (18, pytest.approx(6 / 20)), "[b]007": (60, pytest.approx(41 / 62))}
    text = analyze("--trials", "shown")
    assert all(word in text for word in ("bernoulli", "[b]007", "p_best"))


@pytest.mark.parametrize("name", ["clicks", "module"])
def test_a_users_program_gets_its_columns_from_the_log(analyze, name):
    arms = json.loads(analyze("--model", f"own.py:{name}", "--json"))["arms"]
    means = {arm["arm"]: arm["mean"] for arm in arms}
    assert means == pytest.approx({"NA": -6 / 20, "[b]007": -41 / 62}, abs=0.012)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "bernoulli"], "reward 3 in row 3 is outside the support"),
        (["--model", "gauss"], "unknown model 'gauss'. One of bernoulli"),
        (["--model", "own.py:other"], "defines no function 'other'"),
        (["--model", "gone.py:clicks"], "does not exist"),
        (["--model", "normal", "--trials", "shown"], "no column 'trials'"),
        (["--model", "linear"], "--feature"),
        (["--trials", "seen"], "no column 'seen'"),
    ],
)
def test_errors_name_the_cause(analyze, options, message):
    assert message in analyze(*options)


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("bernoulli", lambda rng: rng.random(3000) < 0.1),
        ("poisson", lambda rng: rng.poisson(0.8, 3000)),
        ("negative-binomial", lambda rng: rng.negative_binomial(1, 0.3, 3000)),
        ("revenue", lambda rng: (rng.random(3000) < 0.1) * rng.lognormal(3, 1, 3000)),
        ("revenue", lambda rng: (rng.random(3000) < 0.1) * rng.lognormal(7, 1, 3000).round()),
        ("normal", lambda rng: rng.integers(1, 6, 3000)),
        ("normal", lambda rng: rng.normal(size=3000)),
        ("student-t", lambda rng: rng.standard_t(2, 3000)),
    ],
)
def test_the_suggested_model_suits_the_rewards(name, draw):
    rewards = draw(np.random.default_rng(0)).astype(float)
    assert suggest_model(np.arange(3000) % 3, rewards, False, False)[0] == name


def test_every_name_has_a_model():
    assert [type(find_model(name.upper())).__name__ for name in MODELS] == list(MODELS.values())


def test_hillstroms_visits(analyze, shared_data):
    log = shared_data / "logs" / "hillstrom.csv.gz"
    arms = json.loads(analyze("--json", log=log, arm="segment", reward="visit"))["arms"]
    assert sum(arm["n"] for arm in arms) == 64_000
    assert [arm["arm"] for arm in arms if arm["p_best"] > 0.99] == ["Mens E-Mail"]


def test_a_column_named_trials_counts_if_the_rewards_are_its_successes(analyze, tmp_path):
    (tmp_path / "sums.csv").write_text("variant,clicks,Trials,spend\na,30,98,2.5\nb,50,998,7\n")
    result = json.loads(analyze("--json", log="sums.csv"))
    assert [arm["mean"] for arm in result["arms"]] == pytest.approx([0.31, 0.051])
    for reward in ("spend", "trials"):
        assert json.loads(analyze("--json", log="sums.csv", reward=reward))["columns"] == {}
