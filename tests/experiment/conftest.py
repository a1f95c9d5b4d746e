import os
import uuid

import pytest

import bayesbandit as bb

pytest.importorskip("sqlalchemy", reason="experiments need SQLAlchemy")


@pytest.fixture
def postgres():
    if not (url := os.environ.get("BAYESBANDIT_POSTGRES")):
        pytest.skip('no PostgreSQL server: start one with eval "$(.ci/postgres start)"')
    return url


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/experiments.db"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name():
    """Tests share one server, so each has an experiment of its own."""
    return uuid.uuid4().hex


@pytest.fixture
def join(url, name):
    """Each call is one more worker, with its own connections and its own posterior."""
    workers = []

    def open_one(bandit=None, **options):
        workers.append(bb.Experiment(url, name, bandit, **options))
        return workers[-1]

    yield open_one
    for worker in workers:
        worker.close()


@pytest.fixture
def clock(monkeypatch):
    """The database's time, which moves only when `clock.now` is set."""

    class Clock:
        now = 1.8e9

    monkeypatch.setattr("bayesbandit.experiment.database.Database.now", lambda _: Clock.now)
    return Clock
