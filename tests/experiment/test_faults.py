import resource
import threading
import time

import pytest

import bayesbandit as bb
from bayesbandit.experiment import StorageError, database, outcomes
from bayesbandit.experiment.journal import Journal
from benchmarks.experiment_faults import read_receipts, server, storm, wait_for


@pytest.fixture(autouse=True)
def frequent_snapshots(monkeypatch):
    monkeypatch.setattr("bayesbandit.experiment.snapshots.FEWEST_ROWS", 20)


def assert_balanced(books):
    assert books["rewards"] > 20
    assert (books["lost"], books["miscounted"]) == (0, 0)
    assert books["gap in sd"] < 1e-9


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
@pytest.mark.parametrize("timeout", [None, 0.5])
def test_kills_and_files_that_cannot_grow(tmp_path, timeout):
    path, limit = tmp_path / "a.db", resource.RLIMIT_FSIZE

    def no_room(workers):
        usual, size = resource.getrlimit(limit), (tmp_path / "receipts").stat().st_size
        for worker in workers:  # room for receipts, which are much smaller than the database
            resource.prlimit(worker.pid, limit, (2 * size + 200_000, usual[1]))
        wait_for(lambda: time.sleep(0.1) or any(r[0] == "refused" for r in read_receipts(tmp_path)))
        for worker in workers:
            resource.prlimit(worker.pid, limit, usual)

    books = storm(path, "a", bb.models.BetaBernoulli(), tmp_path, 10, [no_room], timeout, 0.02)
    assert books["refused calls"] > 0
    assert_balanced(books)


@pytest.mark.usefixtures("postgres")
def test_kills_and_a_crash_of_the_server(tmp_path):
    with server() as (url, restart):  # one of its own, since other tests are using theirs
        books = storm(url, "a", bb.models.BetaBernoulli(), tmp_path, 10, [restart], pause=0.02)
    assert books["refused calls"] == 0
    assert_balanced(books)


def test_a_report_that_commits_late_is_not_missed(join, monkeypatch):
    slow, quick, reader = join(bb.Bandit(2)), join(), join()
    decisions, append = slow.choose_many(2), Journal.append
    written, commit = threading.Event(), threading.Event()

    def lingering(*arguments):
        append(*arguments)
        if not written.is_set():
            written.set()
            commit.wait(30)

    monkeypatch.setattr(Journal, "append", lingering)
    pairs = zip((slow, quick), decisions, strict=True)
    first, second = (threading.Thread(target=w.report, args=(d, 1)) for w, d in pairs)
    first.start()
    written.wait(30)
    second.start()
    second.join(0.3)
    reader.summary()
    commit.set()
    first.join()
    second.join()
    assert reader.summary().n.sum() == 2


def test_a_decision_that_commits_after_later_ones_were_settled_still_counts(join, clock):
    experiment = join(bb.Bandit(1), timeout=10)
    experiment.choose()
    clock.now += 10
    assert experiment.summary().n[0] == 1
    clock.now -= 15
    join().choose()
    clock.now += 15
    assert experiment.summary().n[0] == 2


def test_a_commit_whose_answer_is_lost_is_not_repeated(postgres, name, monkeypatch):
    experiment, write, losses = (
        bb.Experiment(postgres, name, bb.Bandit(2)),
        database.Session.write,
        [],
    )

    def deaf(session, statement, *values):
        write(session, statement, *values)
        if statement == "COMMIT" and losses and losses.pop():
            write(session, "SELECT pg_terminate_backend(pg_backend_pid())")

    def losing(call, *arguments):
        losses.append(True)
        result = call(*arguments)
        assert not losses
        return result

    experiment.choose()
    monkeypatch.setattr(database.Session, "write", deaf)
    losing(experiment.report_many, losing(experiment.choose_many, 3), 1)
    losing(experiment.add_arm, "new")
    assert (len(experiment.log()), experiment.summary().n.sum()) == (4, 3)
    assert experiment.arms == [0, 1, "new"]


def test_a_failed_write_is_not_learnt(join, monkeypatch):
    experiment = join(bb.Bandit(2))
    decision = experiment.choose()
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(Journal, "append", lambda _, session, *rest: session.write("no such SQL"))
        experiment.report(decision, 1)
    assert experiment.summary().n.sum() == 0
    assert experiment.report(decision, 0)


def test_a_batch_that_another_worker_overtakes_counts_the_rest(join, monkeypatch):
    one, other, store = join(bb.Bandit(1)), join(), outcomes.store
    decisions = one.choose_many(3)

    def overtaken(*arguments):
        monkeypatch.setattr(outcomes, "store", store)
        other.report(decisions[1], 1)
        return store(*arguments)

    monkeypatch.setattr(outcomes, "store", overtaken)
    assert one.report_many(decisions, [0, 1, 0]) == 2
    assert other.summary()[["n", "mean"]].to_numpy().tolist() == [[3, 0.4]]
