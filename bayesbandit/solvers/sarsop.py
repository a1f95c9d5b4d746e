"""The default solver: the trials of `trials.py`, with value and policy iteration in between.

Upkeep comes after every fixed fraction of the work so far, so it takes a fixed share of the time.
Work is counted and never timed, so one thread repeats exactly.
"""

import sys

from bayesbandit.solvers.search import SLICE, Search
from bayesbandit.solvers.trials import run_trials

_FIRST_ROUND = 200_000


def sarsop(search: Search, trials: int | None) -> None:
    run, left = search.run, sys.maxsize if trials is None else trials
    tune = search.workers[0].tune
    while not search.should_stop():
        work = max(_FIRST_ROUND, int(search.work * tune[11]))
        end = search.work + work
        while search.work < end and left > 0 and not search.should_stop():
            left -= _run_slice(search, min(end - search.work, work // 4, SLICE), left)
        if left <= 0:
            run.stopped = run.stopped or "trial limit"
        search.sweep_upper(int(work * tune[10]))
        if not search.should_stop():
            if tune[18] > 0:
                search.improve_policy(int(work * tune[18]))
            else:
                search.prune()


def _run_slice(search: Search, work: int, trials: int) -> int:
    threads, precision = len(search.workers), search.run.precision
    return sum(
        search.in_parallel(
            lambda worker, k: run_trials(
                worker, search.chances, 0.999 * precision, work, (trials + k) // threads
            )
        )
    )
