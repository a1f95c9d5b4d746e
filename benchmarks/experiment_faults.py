"""Kill an experiment's workers at random, restart its database, fill its disk, and check the books.

    python benchmarks/experiment_faults.py [KILLS]

Four workers decide, and report each other's rewards: late, twice or never. Each writes down what
was acknowledged to it. Run this as root, since it mounts a small file system of its own to fill.
The tests run `storm` with fewer kills.
"""

import contextlib
import json
import logging
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import bayesbandit as bb
from bayesbandit.experiment import LateReward, StorageError

WORKERS, ARMS = 4, 3
POSTGRES = Path(__file__).parents[1] / ".ci" / "postgres"
FORK = multiprocessing.get_context("fork")


def reward_of(id_, arm):
    """The same whoever reports it."""
    return float(zlib.crc32(id_.encode()) % 100 < 40 + 3 * arm)


def work(join, folder, seed, pause):
    rng, experiment = np.random.default_rng(seed), None
    receipts = os.open(folder / "receipts", os.O_WRONLY | os.O_APPEND)

    def note(*fields):
        os.write(receipts, json.dumps(fields).encode() + b"\n")

    while not (folder / "stop").exists() or experiment is None:
        try:
            experiment = experiment or join()
            made = [experiment.choose()] if rng.random() < 0.5 else experiment.choose_many(8)
            for decision in made:
                note("decision", decision.id, decision.arm, decision.propensity)
            recent = [row[1:3] for row in read_receipts(folder, 4000) if row[0] == "decision"]
            picks = [recent[index] for index in rng.integers(len(recent), size=rng.integers(1, 6))]
            ids, rewards = [id_ for id_, _ in picks], [reward_of(*pick) for pick in picks]
            with contextlib.suppress(LateReward):
                experiment.report_many(ids, rewards)
                for id_, reward in zip(ids, rewards, strict=True):
                    note("reward", id_, reward, None)
        except StorageError:
            note("refused" if experiment else "shut out", None, None, None)
            time.sleep(0.02)
        time.sleep(pause)
    (folder / f"idle-{os.getpid()}").touch()
    wait_for(lambda: (folder / "read").exists())
    experiment.summary().to_json(folder / f"summary-{os.getpid()}", double_precision=15)


def read_receipts(folder, last_bytes=None):
    with open(folder / "receipts", "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - last_bytes) if last_bytes else 0)
        lines = file.read().split(b"\n")
    rows = []
    for line in lines:
        with contextlib.suppress(ValueError):  # cut off by the seek, or by a kill
            rows += [json.loads(line)] if line.startswith(b"[") else []
    return rows


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the workers make no progress")
        time.sleep(0.01)


def storm(url, name, model, folder, kills, faults=(), timeout=None, pause=0.002, seed=0):
    """Each fault is called once along the way, with the workers. Returns what the books show."""

    def join():
        return bb.Experiment(url, name, bb.Bandit(ARMS, model, seed=0), timeout=timeout)

    def start():
        worker = FORK.Process(target=work, args=(join, folder, rng.integers(2**32), pause))
        worker.start()
        return worker

    def is_idle(worker):
        assert worker.is_alive(), f"a worker died by itself, with the exit code {worker.exitcode}"
        return (folder / f"idle-{worker.pid}").exists()

    def progress():
        size = receipts.stat().st_size
        wait_for(lambda: receipts.stat().st_size > size + 500)

    # Compile here, or every new worker would.
    warm = bb.Bandit(ARMS, model, propensities=True)
    warm.observe([decision.arm for decision in warm.choose_many(200)], np.arange(200) % 2)
    warm.update(warm.choose(), 1.0)
    warm.summary()
    rng, receipts = np.random.default_rng(seed), folder / "receipts"
    receipts.touch()
    workers = [start() for _ in range(WORKERS)]
    events = [None] * kills
    for index, fault in enumerate(faults, 1):
        events.insert(index * kills // (len(faults) + 1), fault)
    try:
        for fault in events:
            progress()
            time.sleep(rng.uniform(0, 0.1))
            if fault:
                fault(workers)
                continue
            victim = rng.integers(WORKERS)
            assert workers[victim].is_alive(), "a worker died by itself"
            workers[victim].kill()
            workers[victim].join()
            workers[victim] = start()
        progress()
        (folder / "stop").touch()
        wait_for(lambda: all(map(is_idle, workers)))
        time.sleep(timeout or 0)
        (folder / "read").touch()
        wait_for(lambda: not any(worker.is_alive() for worker in workers))
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    with join() as experiment:
        summaries = [pd.read_json(folder / f"summary-{worker.pid}") for worker in workers]
        return audit(experiment.log(), read_receipts(folder), summaries, model)


def audit(log, receipts, summaries, model):
    counted = log[log.reward_status.isin(["counted", "default"])]
    replay = bb.Bandit(ARMS, model, seed=1)
    replay.observe(counted.arm, counted.reward)
    truth = replay.summary()
    decisions = {tuple(row[1:]) for row in receipts if row[0] == "decision"}
    rewards = {tuple(row[1:3]) for row in receipts if row[0] == "reward"}
    logged = set(zip(log.id, log.arm, log.propensity, strict=True))
    return {
        "decisions": len(decisions),
        "rewards": len(rewards),
        "refused calls": sum(row[0] == "refused" for row in receipts),
        "lost": len(decisions - logged) + len(rewards - set(zip(log.id, log.reward, strict=True))),
        "miscounted": max(int((summary.n - truth.n).abs().sum()) for summary in summaries),
        "gap in sd": max(((s["mean"] - truth["mean"]).abs() / truth.sd).max() for s in summaries),
    }


@contextlib.contextmanager
def server(folder=None):
    """A throw-away PostgreSQL server: its URL, and a function that crashes and restarts it."""

    def control(command):
        environment = os.environ | exports
        done = subprocess.run([POSTGRES, command], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    exports = {"TMPDIR": str(folder or "/tmp")}
    exports |= dict(shlex.split(line)[1].split("=", 1) for line in control("start").splitlines())
    try:
        yield exports["BAYESBANDIT_POSTGRES"], lambda workers=None: control("restart")
    finally:
        control("stop")


@contextlib.contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


def filling(disk, folder, restart=None):
    """A fault: `disk` is full until calls have been refused."""

    def refusals():
        return sum(row[0] == "refused" for row in read_receipts(folder, 4000))

    def fault(workers):
        with open(disk / "ballast", "wb", 0) as ballast, contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(2**16))
        wait_for(lambda: time.sleep(0.1) or refusals() >= 5)
        (disk / "ballast").unlink()
        if restart:  # PostgreSQL may have given up
            restart()

    return fault


def main(kills=100):
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "no snapshot was saved")
    results = {}
    cases = [("BetaBernoulli", None), ("BetaBernoulli", 1.0), ("HierarchicalClicks", None)]
    for database in ("SQLite", "PostgreSQL"):
        for model, timeout in cases:
            with contextlib.ExitStack() as stack:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                disk = stack.enter_context(small_disk())
                url, faults = disk / "storm.db", [filling(disk, folder)]
                if database == "PostgreSQL":
                    url, restart = stack.enter_context(server(disk))
                    faults = [restart, filling(disk, folder, restart)]
                # Frequent snapshots, so that kills hit those too.
                stack.enter_context(mock.patch("bayesbandit.experiment.snapshots.FEWEST_ROWS", 50))
                built = getattr(bb.models, model)()
                books = storm(url, "storm", built, folder, kills, faults, timeout)
            results[database, model, f"{timeout:g} s" if timeout else "none"] = books
    table = pd.DataFrame(results.values(), pd.MultiIndex.from_tuples(results))
    print(f"{kills} kills in each run")
    print(table.rename_axis(["database", "model", "timeout"]).round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
