"""How fast an experiment decides, records and opens.

    python benchmarks/experiments.py [rates] [latency] [opening]

Databases go in the temporary folder, which should be on a disk (set TMPDIR). With
BAYESBANDIT_POSTGRES set, as by .ci/postgres, rates are measured there too. Times are wall-clock,
since disks and other threads count; CPU time is shown beside them. The yardstick is a bare loop of
INSERTs through the standard library's sqlite3, with the same durability.
"""

import multiprocessing
import os
import pickle
import sqlite3
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np

import bayesbandit as bb

ARMS, BATCH = 10, 10_000
rng = np.random.default_rng(0)


def timed(function):
    wall, cpu = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - wall, time.process_time() - cpu


def rate(label, count, step, per_step=1, untimed=lambda: None):
    step()
    wall, cpu = np.sum([(untimed(), timed(step))[1] for _ in range(count)], axis=0)
    total = count * per_step
    print(f"{label:<62}{total / wall:>10,.0f} /s{total / cpu:>12,.0f} /CPU s", flush=True)


def yardstick(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (id, time, arm, propensity)")
    for setting in ("NORMAL", "FULL"):
        database.execute(f"PRAGMA synchronous = {setting}")
        insert = "INSERT INTO t VALUES ('664158a698f54-e3e23260c7f9-0', 1.8e9, 3, 0.25)"
        rate(f"bare INSERT, synchronous = {setting}", 2000, lambda q=insert: database.execute(q))


def rates(label, url, count):
    def new(model=None, **options):
        return bb.Experiment(url, uuid.uuid4().hex, bb.Bandit(ARMS, model, seed=0), **options)

    plain, linear = new(), new(bb.models.Linear())
    rate(f"{label}: choose", count, plain.choose)
    if label == "SQLite":
        rate(f"{label}: choose, flush_decisions=False", 2000, new(flush_decisions=False).choose)
    rate(f"{label}: choose, with a timeout", count, new(timeout=3600).choose)
    other, made = pickle.loads(pickle.dumps(plain)), iter(plain.choose_many(1000))
    news = {"untimed": lambda: other.report(next(made), 0)}
    rate(f"{label}: choose, each after another worker's reward", 1000, plain.choose, **news)
    rate(f"{label}: choose, Linear with 20 features", 2000, lambda: linear.choose(rng.random(20)))
    rate(f"{label}: choose_many({BATCH:,})", 10, lambda: plain.choose_many(BATCH), BATCH)
    waiting = iter(plain.choose_many(1001))
    rate(f"{label}: report", 1000, lambda: plain.report(next(waiting), 0))
    rate(f"{label}: choose and report", 1000, lambda: plain.report(plain.choose(), 0))
    batches = iter([plain.choose_many(BATCH) for _ in range(6)])
    rate(f"{label}: report_many({BATCH:,})", 5, lambda: plain.report_many(next(batches), 0), BATCH)


def heavy_tailed(decisions):
    return np.array([0.002 * d.arm for d in decisions]) + rng.standard_t(3, len(decisions))


def clicks(decisions):
    return rng.random(len(decisions)) < 0.1


def fill(experiment, rows, rewards):
    for _ in range(rows // BATCH):
        decisions = experiment.choose_many(BATCH)
        experiment.report_many(decisions, rewards(decisions))


def feed(experiment, ids):
    while (decision := ids.get()) is not None:
        experiment.report(decision, heavy_tailed([decision])[0])


def latency(path, elsewhere):
    """A service that decides 200 times a second, and hears every reward."""
    with bb.Experiment(path, "a", bb.Bandit(ARMS, bb.models.StudentT(), seed=0)) as experiment:
        if not elsewhere:
            fill(experiment, 100_000, heavy_tailed)
        context = multiprocessing.get_context("fork")
        reporter = context.Process(target=feed, args=(experiment, ids := context.Queue()))
        reporter.start()
        times, cpu = [], []
        for _ in range(3000):
            start, start_cpu = time.perf_counter(), time.thread_time()
            decision = experiment.choose()
            times.append(time.perf_counter() - start)
            cpu.append(time.thread_time() - start_cpu)
            if elsewhere:
                ids.put(decision)
            else:
                experiment.report(decision, heavy_tailed([decision])[0])
            time.sleep(0.005)
        ids.put(None)
        reporter.join()
    median, p99, most = 1000 * np.quantile(times, [0.5, 0.99, 1])
    where = "another process" if elsewhere else "the same process"
    print(
        f"choose, StudentT, 100,000 rows, rewards to {where}: median {median:.2f} ms, "
        f"99% {p99:.2f} ms (CPU {1000 * np.quantile(cpu, 0.99):.2f}), most {most:.0f} ms",
        flush=True,
    )


def reopening(path, model, rewards):
    with bb.Experiment(path, "a", bb.Bandit(ARMS, model, seed=0)) as experiment:
        fill(experiment, 1_000_000, rewards)
        experiment.snapshot()
        fill(experiment, 60_000, rewards)  # all but enough for the next snapshot
    wall, cpu = timed(lambda: bb.Experiment(path, "a").choose())
    print(
        f"open and choose, {type(model).__name__}, 1,060,000 rows: {wall:.2f} s (CPU {cpu:.2f}); "
        f"the file has {path.stat().st_size / 1e6:.0f} MB",
        flush=True,
    )


def main(parts):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "rates" in parts:
            yardstick(folder / "bare.db")
            rates("SQLite", folder / "rates.db", 20_000)
            if url := os.environ.get("BAYESBANDIT_POSTGRES"):
                rates("PostgreSQL", url, 2000)
        if "latency" in parts:
            for elsewhere in (False, True):
                latency(folder / "latency.db", elsewhere)
        if "opening" in parts:
            reopening(folder / "clicks.db", bb.models.BetaBernoulli(), clicks)
            reopening(folder / "student.db", bb.models.StudentT(), heavy_tailed)


if __name__ == "__main__":
    main(sys.argv[1:] or ["rates", "latency", "opening"])
