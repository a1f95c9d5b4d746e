import json
import multiprocessing
import pickle
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesbandit as bb
from bayesbandit.cli import main
from bayesbandit.experiment import StorageError, teaching


def arms_of(decisions):
    return [decision.arm for decision in decisions]


def test_arms_reach_every_worker(join):
    one, other = join(bb.Bandit(["a", "b"], seed=0)), join()
    early = other.choose(among=["a"])
    [other.choose() for _ in range(10)]
    for worker in (one, other):
        worker.add_arm(("c", 1))
        worker.retire_arm("a")
    one.retire_arm("b")
    assert {other.choose().arm for _ in range(10)} == {("c", 1)}
    with pytest.raises(ValueError, match="last arm"):
        other.retire_arm(("c", 1))
    other.report(early, 1)
    other.add_arm("b")
    late = join(bb.Bandit(["a", "b"]))
    assert late.active_arms == one.active_arms == ["b", ("c", 1)]
    assert late.summary().n.tolist() == [1, 0, 0]
    assert late.log().arm.iloc[-1] == ("c", 1)


def test_propensities_are_the_chances_that_were_sampled(sqlite):
    bandit = bb.Bandit(2, seed=0)
    bandit.update(0, 1)  # Beta(2, 1) beats Beta(1, 1) two times in three
    experiment = bb.Experiment(sqlite, "a", bandit)
    first = [d for d in (experiment.choose() for _ in range(3000)) if d.arm == 0]
    assert len(first) / 3000 == pytest.approx(2 / 3, abs=0.035)
    assert np.mean([decision.propensity for decision in first]) == pytest.approx(2 / 3, abs=0.01)
    assert len({decision.id for decision in experiment.choose_top(2)}) == 2
    assert not bandit.propensities


def test_each_worker_has_its_own_stream(join, tmp_path):
    def run(worker):
        return tuple(worker.choose().arm for _ in range(12))

    def in_child(path):
        path.write_text(json.dumps(run(parent)))

    parent = join(bb.Bandit(10, seed=0))
    runs = [run(parent), run(join(bb.Bandit(10, seed=0))), run(pickle.loads(pickle.dumps(parent)))]
    for path in (tmp_path / "one", tmp_path / "other"):
        child = multiprocessing.get_context("fork").Process(target=in_child, args=(path,))
        child.start()
        child.join()
        runs.append(tuple(json.loads(path.read_text())))
    assert len({*runs, run(parent)}) == 6
    assert len(parent.log()) == 6 * 12


def test_a_seeded_experiment_repeats(tmp_path):
    experiments = [bb.Experiment(tmp_path / file, "a", bb.Bandit(9, seed=4)) for file in "xy"]
    one, other = (arms_of(experiment.choose_many(30)) for experiment in experiments)
    assert one == other


def test_a_forked_child_loses_nothing_when_its_parent_closes(sqlite):
    context = multiprocessing.get_context("fork")
    parent, turn = bb.Experiment(sqlite, "a", bb.Bandit(2)), context.Barrier(2, timeout=60)
    parent.choose()

    def in_child():
        parent.choose()
        turn.wait()
        turn.wait()
        parent.choose_many(5)

    child = context.Process(target=in_child)
    child.start()
    turn.wait()
    parent.close()
    turn.wait()
    child.join()
    assert len(bb.Experiment(sqlite, "a").log()) == 7


def test_workers_agree_on_features(join):
    one, other = join(bb.Bandit(2, bb.models.Linear(), seed=0)), join()
    decisions = [one.choose({"age": np.float32(1.5), "os": "ios"})]
    with pytest.raises(ValueError, match="features do not match"):
        other.choose({"height": 3})
    with pytest.raises(ValueError, match="needs features"):
        other.choose()
    table = pd.DataFrame({"os": ['="x"', "web", "ios"] * 7, "age": np.arange(21.0)})
    decisions += other.choose_many(table)
    rewards = np.sin(np.arange(22))
    one.report(decisions[-1], rewards[-1])
    one.report_many(decisions, rewards)
    log, replay = one.log(), bb.Bandit(2, bb.models.Linear())
    assert log.os.tolist() == ["ios", *table.os] and log.age.tolist() == [1.5, *table.age]
    replay.observe(log.arm, rewards, log[["age", "os"]])
    context = {"os": "web", "age": 4}
    for worker in (one, other, join()):
        found = worker.summary(context)["mean"].to_numpy()
        assert found == pytest.approx(replay.summary(context)["mean"].to_numpy())


def test_arm_features_without_a_context(join):
    features = {"a": {"price": 1.0, "kind": "x"}, "b": {"price": 2.0, "kind": "y"}}
    bandit = bb.Bandit(["a", "b"], bb.models.Linear(), arm_features=features)
    one, other = join(bandit), join(bandit)
    for worker in (one, other):
        worker.add_arm("c", {"kind": "z", "price": 3.0})
    with pytest.raises(ValueError, match="other features"):
        other.add_arm("c", {"kind": "z", "price": 4.0})
    decisions = [one.choose(), *one.choose_many(20)]
    other.report(decisions[0], 0.0)
    other.report_many(decisions, np.arange(21.0))
    bandit_now = bb.Bandit(["a", "b"], bb.models.Linear(), arm_features=features)
    bandit_now.add_arm("c", {"kind": "z", "price": 3.0})
    bandit_now.observe(arms_of(decisions), np.arange(21.0))
    expected = bandit_now.summary()["mean"].to_numpy()
    assert join(bandit).summary()["mean"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("bandit", "options", "message"),
    [
        (lambda: bb.Bandit(3), {}, "has the arms 0, 1"),
        (lambda: bb.Bandit(1), {}, "has the arms 0, 1"),
        (lambda: bb.Bandit(2, bb.models.BetaBernoulli(2, 1)), {}, "different model"),
        (lambda: bb.Bandit(2, policy=bb.UCB1()), {}, "different policy"),
        (lambda: bb.Bandit(2, half_life=5), {}, "different half_life"),
        (lambda: None, {"timeout": 5}, "different timeout"),
        (lambda: None, {"default_reward": 1}, "different default"),
    ],
)
def test_joining_on_other_terms_is_refused(sqlite, bandit, options, message):
    bb.Experiment(sqlite, "a", bb.Bandit(2), timeout=9).close()
    with pytest.raises(ValueError, match=message):
        bb.Experiment(sqlite, "a", bandit(), **options)


def test_bad_addresses(tmp_path):
    with pytest.raises(FileNotFoundError, match="no database"):
        bb.Experiment(tmp_path / "typo.db", "a")
    assert not list(tmp_path.iterdir())
    (notes := tmp_path / "notes.txt").write_text("not a database " * 50)
    with pytest.raises(StorageError, match="not a database"):
        bb.Experiment(notes, "a", bb.Bandit(2))
    assert notes.read_text() == "not a database " * 50
    for url, message in [("sqlite:///:memory:", "needs a file"), ("mysql:///x", "not in mysql")]:
        with pytest.raises(ValueError, match=message):
            bb.Experiment(url, "a", bb.Bandit(2))
    bb.Experiment(tmp_path / "a.db", "spring", bb.Bandit(2))
    with pytest.raises(ValueError, match="no experiment 'sprung': it has 'spring'"):
        bb.Experiment(tmp_path / "a.db", "sprung")


def test_an_absent_server_is_named_without_its_password(tmp_path):
    pytest.importorskip("psycopg")
    with pytest.raises(StorageError, match="postgresql") as caught:
        bb.Experiment(f"postgresql://me:hunter2@/shop?host={tmp_path}", "a")
    assert "hunter2" not in str(caught.value)


def test_a_missing_sqlalchemy_is_explained():
    code = (
        "import sys; sys.modules['sqlalchemy'] = None; import bayesbandit; bayesbandit.Experiment"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "bayesbandit[database]" in failed.stderr


def edit(path, statement):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute(statement)
    connection.close()


def test_a_later_schema_is_refused(tmp_path):
    bb.Experiment(path := tmp_path / "a.db", "a", bb.Bandit(2)).close()
    edit(path, "UPDATE bayesbandit_schema SET version = 99")
    with pytest.raises(ValueError, match="schema version 99"):
        bb.Experiment(path, "b", bb.Bandit(2))


def test_opening_replays_only_what_came_after_the_snapshot(join, monkeypatch):
    monkeypatch.setattr("bayesbandit.experiment.snapshots._PART", 1000)
    with join(bb.Bandit(2)) as experiment:
        experiment.report_many(experiment.choose_many(1200), 1)
        experiment.report_many(experiment.choose_many(7), 0)
    replayed, learn = [], teaching.learn
    monkeypatch.setattr(teaching, "learn", lambda *a: replayed.append(learn(*a)) or replayed[-1])
    pd.testing.assert_frame_equal(join().summary(), experiment.summary())
    assert replayed == [7]


def test_a_damaged_snapshot_costs_only_time(tmp_path):
    with bb.Experiment(path := tmp_path / "a.db", "a", bb.Bandit(2)) as experiment:
        experiment.report_many(experiment.choose_many(9), 1)
        experiment.snapshot()
    edit(path, "UPDATE bayesbandit_snapshots SET bytes = substr(bytes, 1, 99) WHERE position > 0")
    with pytest.warns(UserWarning, match="replaying the whole journal"):
        assert bb.Experiment(path, "a").summary().n.sum() == 9


def test_an_interrupt_while_learning_counts_nothing_twice(join, monkeypatch):
    one, other, learn = join(bb.Bandit(2)), join(), teaching.learn
    other.report_many(other.choose_many(5), 1)

    def interrupted(*arguments):
        learn(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(teaching, "learn", interrupted)
        one.choose()
    other.add_arm("new")
    other.report_many(other.choose_many(2), 1)
    assert one.summary().n.tolist() == other.summary().n.tolist()
    assert one.summary().n.sum() == 7


def test_commands_take_the_url_and_the_log_as_it_is(join, url, name, clock, tmp_path, capsys):
    experiment = join(bb.Bandit(["a", "b"], seed=0), timeout=10)
    experiment.report_many(experiment.choose_many(40)[:10], 1)
    clock.now += 10
    experiment.report_many(experiment.choose_many(30)[:20], 1)
    experiment.log().to_csv(tmp_path / "log.csv", index=False)
    for source in (f"{url}#{name}", str(tmp_path / "log.csv")):
        with pytest.raises(SystemExit, match="0"):
            main(["analyze", source, "--json"])
        arms = json.loads(capsys.readouterr().out)["arms"]
        assert [arm["mean"] for arm in arms] == pytest.approx(experiment.summary()["mean"].tolist())
        with pytest.raises(SystemExit):
            main(["evaluate", source, "--policy", "a", "--json"])
        facts = json.loads(capsys.readouterr().out)
        assert (facts["rows"], facts["unanswered"], facts["logged_mean"]) == (40, 30, 0.25)
