import base64
import csv
import io
import json
import re
import subprocess
import sys
import threading
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesbandit as bb
from bayesbandit import plots
from bayesbandit.cli import main
from tests.diagnostics.programs import fitted, revenue

NAMES = ["<b>bold</b> & co", "=1+1", "007", "_$5 or $6\n新"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def embedded(self, kind):
        return [
            base64.b64decode(link.partition(",")[2]) for link in self.links if kind in link[:30]
        ]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    arms = rng.integers(4, size=2000)
    log = {"arm": np.array(NAMES)[arms], "reward": 1 * (rng.random(2000) < 0.1 + 0.3 * (arms == 0))}
    pd.DataFrame({**log, "propensity": 0.25, "rule": NAMES[0]}).to_csv("log.csv", index=False)

    def run(name, *arguments):
        with pytest.raises(SystemExit) as ending:
            main([name, "log.csv", *arguments])
        return ending.value.code, *capsys.readouterr()

    return run


def new_axes():
    return Figure().subplots()


def test_the_report_is_one_file_in_which_names_stay_text(command, tmp_path):
    status, out, _ = command("analyze", "--report", "out.html", "--csv", "out.csv", "--json")
    facts, page = json.loads(out), Page(tmp_path / "out.html")
    assert status == 0 and facts["verdict"]["arm"] == NAMES[0] and facts["checks"][2]["ok"]
    assert page.text.index(f"Stop: “{NAMES[0]}” wins") < page.text.index("The arms")
    assert not page.tags & {"b", "script", "link"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    images = [set(ElementTree.fromstring(svg).itertext()) for svg in page.embedded("svg")]
    assert len(images) == 4 and all({*NAMES[:3], "_$5 or $6\\n新"} <= texts for texts in images[:3])
    (table,) = page.embedded("csv")
    assert table == (tmp_path / "out.csv").read_bytes()
    cells = {row[0] for row in csv.reader(io.StringIO(table.decode("utf-8-sig")))}
    assert cells == {"arm", NAMES[0], "'=1+1", "'007", NAMES[3]}


def test_outputs_never_replace_the_log(command):
    for option, path in ("--csv", "./log.csv"), ("--report", "nowhere/out.html"):
        status, _, error = command("analyze", option, path)
        assert status == 1 and "cannot write" in error
    assert "wins" in command("analyze")[1]


@pytest.mark.parametrize(
    ("model", "rewards", "tolerance", "headline"),
    [
        (bb.models.Normal(), revenue(400), 0, "Do not decide on these figures yet"),
        (bb.models.BetaBernoulli(), [0, 0, 1, 1] * 500, 0.2, "Stop: no difference that matters"),
        (bb.models.BetaBernoulli(), [], 0, "Keep going: no winner yet"),
    ],
)
def test_the_verdict_comes_first(tmp_path, model, rewards, tolerance, headline):
    bb.write_report(fitted(model, rewards), tmp_path / "out.html", tolerance=tolerance)
    assert re.search("<h2>(.*?)</h2>", (tmp_path / "out.html").read_text("utf-8"))[1] == headline


def test_a_report_shows_one_state_of_a_bandit_that_goes_on(tmp_path, monkeypatch):
    bandit, summary = fitted(bb.models.BetaBernoulli(), [0, 0, 1, 1] * 50), bb.Bandit.summary

    def summary_and_more_rows(self, *given):
        table = summary(self, *given)
        writer = threading.Thread(target=bandit.observe, args=("b", np.ones(500)))
        writer.start(), writer.join(5)
        return table

    monkeypatch.setattr(bb.Bandit, "summary", summary_and_more_rows)
    bb.write_report(bandit, tmp_path / "out.html")
    text = Page(tmp_path / "out.html").text
    assert "Keep going" in text and "Rows200" in text and len(bandit.rows()) == 700


def test_evaluate(command):
    log = pd.read_csv("log.csv", dtype={"arm": str})
    truth = log.reward[log.arm == NAMES[0]].mean()
    for policy in ("--policy", NAMES[0]), ("--policy-column", "rule", "--propensity", "25%"):
        status, out, _ = command("evaluate", *policy, "--json")
        estimates = {each["method"]: each for each in json.loads(out)["estimates"]}
        assert status == 0 and estimates["snips"]["value"] == pytest.approx(truth)
        assert estimates["dr"]["lower"] < truth < estimates["dr"]["upper"]
    halves = command("evaluate", "--policy", "=1+1=0.5", "--policy", "007=1/2", "--method", "ips")
    assert f"{2 * log.reward[log.arm.isin(NAMES[1:3])].sum() / 2000:.4g}" in halves[1]
    replayed = json.loads(command("evaluate", "--replay", "thompson", "--json")[1])["estimates"][0]
    assert log.reward.mean() < replayed["lower"] < truth
    status, out, _ = command("evaluate", "--policy", "absent")
    assert status == 3 and "No estimate" in out and "never tried" in out
    log.assign(propensity=np.where(log.index == 0, 0, 0.25)).to_csv("log.csv", index=False)
    assert "propensity in row 2 is 0" in command("evaluate")[2]


def test_the_history_plots_show_each_moments_posterior_and_shares():
    bandit = bb.Bandit(["a", "b"], bb.models.Normal(0, 1, 1), half_life=10)
    bandit.observe(["a"] * 20 + ["b"] * 20, np.full(40, 0.5))
    weights = 0.5 ** (np.arange(20) / 10)
    lead = stats.norm(
        0.5 * weights.sum() / (1 + weights.sum()), (1 + 1 / (1 + weights.sum())) ** 0.5
    )
    curve = plots.plot_p_best(bandit, new_axes()).lines[0].get_ydata()
    assert curve[19] == pytest.approx(lead.sf(0), abs=0.03)
    area = plots.plot_allocation(bandit, new_axes()).collections[0].get_paths()[0]
    assert area.contains_point((10, 0.9)) and not area.contains_point((30, 0.1))


def test_many_arms_are_cut_down_to_the_leaders():
    bandit = bb.Bandit(60)
    bandit.observe(range(60), range(60), trials=60)
    labels = plots.plot_posteriors(bandit, new_axes()).get_yticklabels()
    assert len(labels) == 15 and labels[-1].get_text() == "59"
    assert (
        plots.plot_p_best(bandit, new_axes()).get_legend().get_texts()[-1].get_text() == "51 more"
    )


def test_plots_of_checks():
    ax = plots.plot_predictive(fitted(bb.models.GammaPoisson(), [0, 1, 1, 1, 3, 3]), new_axes())
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [1, 3], [3, 2]]
    result = bb.calibrate(bb.models.BetaBernoulli(), runs=40)
    curve = plots.plot_calibration(result, new_axes()).lines[0].get_ydata()
    assert curve[10] == pytest.approx((result.ranks["rate"] < 50).mean() - 0.5)


def test_a_belief_over_time():
    tiger = bb.models.Tiger()
    beliefs = [bb.initial_belief(tiger)]
    for _ in range(2):
        beliefs.append(beliefs[-1].update("listen", 1))
    curve = plots.plot_beliefs(beliefs, new_axes()).lines[1].get_ydata()
    assert curve == pytest.approx([0.5, 0.85, 0.85**2 / (0.85**2 + 0.15**2)])
    cloud = bb.initial_belief(bb.models.LightDark(), particles=500, seed=0)
    assert plots.plot_beliefs([cloud], new_axes()).lines[0].get_ydata()[0] == pytest.approx(
        2, abs=0.6
    )
    with pytest.raises(ValueError, match="no field 'speed'"):
        plots.plot_beliefs(beliefs, field="speed")


def test_an_experiments_own_columns_are_not_ignored(command):
    log = pd.DataFrame({"arm": ["a", "b"], "reward": [30, 40], "trials": [100, 400]})
    log.assign(reward_status="counted").to_csv("log.csv", index=False)
    assert json.loads(command("analyze", "--json")[1])["arms"][1]["mean"] == pytest.approx(41 / 402)
    log.assign(reward_status="counted", censored=[0, 1]).to_csv("log.csv", index=False)
    assert "censored" in command("analyze")[2]


def test_the_report_says_why_a_retired_arm_cannot_be_the_best(tmp_path):
    bandit = bb.Bandit(["a", "b", "gone"], seed=0)
    bandit.observe(bandit.arms, [10, 20, 90], trials=100)
    bandit.retire_arm("gone")
    bb.write_report(bandit, tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert re.findall(r"(\w+)(?:</bdi>)? \(retired\)", page) == ["gone"]
    curves = [line.get_ydata()[-1] for line in plots.plot_p_best(bandit, new_axes()).lines]
    assert curves == pytest.approx(bandit.summary()["p_best"].tolist())


def test_help_loads_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "bayesbandit", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert "analyze" in done.stdout and not re.search(r"\b(numpy|pandas|numba)\b", done.stderr)
