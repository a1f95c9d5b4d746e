import os

import joblib
import pytest

import bayesbandit as bb
from bayesbandit.inference.spread import spread
from bayesbandit.models import Linear
from bayesbandit.studies import FunctionArms


def studies(jobs):
    contextual = FunctionArms(
        lambda arm, x, rng: rng.normal(arm * x),
        lambda x: [0, x],
        features=lambda rng: rng.normal(),
        n_arms=2,
    )
    return [
        bb.simulate(3, [bb.Thompson(), bb.Gittins(0.9)], steps=20, runs=1100, jobs=jobs),
        bb.simulate(contextual, model=Linear(), steps=20, runs=3, jobs=jobs),
    ]


def assert_same_as_serial(jobs):
    workers = spread(lambda task, _: (task, os.getpid()), range(4), jobs)
    assert [task for task, _ in workers] == [0, 1, 2, 3]
    assert os.getpid() not in [process for _, process in workers]
    results = studies(jobs)
    for found, serial in zip(results, studies(1), strict=True):
        assert found.curves.equals(serial.curves)
        assert found.runs.equals(serial.runs)


def test_processes():
    assert_same_as_serial(2)
    with pytest.raises(ValueError, match="outside the support"):
        bb.simulate(FunctionArms(lambda *_: 0.5, [0]), model=bb.models.BetaBernoulli(), jobs=2)


def test_a_dask_cluster():
    distributed = pytest.importorskip("distributed", reason="Dask's distributed is not installed")
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert_same_as_serial(client)
        with joblib.parallel_config("dask", client=client):
            assert spread(lambda *_: os.getpid(), [0]) != [os.getpid()]
