"""The default solver: the trials of `trials.py`, with value and policy iteration in between.

Each round of trials is a fixed fraction of the work so far, so upkeep takes a fixed share of the
time. Work is counted and never timed, so one thread repeats exactly.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from bayesbandit.solvers.lower.policy_iteration import improve_policy
from bayesbandit.solvers.lower.pruning import prune
from bayesbandit.solvers.point_based.trials import run_trials
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.upper.value_iteration import solve_upper, sweep_upper

_FIRST_ROUND = 200_000
_ROUND = 0.4  # of the work so far
_SWEEPS = 0.15  # of a round's work
_LEAST_SHARE, _MOST_SHARE = 0.25, 4.0  # of a round's work, for a chore
_OVERDRAFT = 4  # the rounds that a chore may spend ahead


def sarsop(search: Search, trials: int | None) -> None:
    run, left = search.run, sys.maxsize if trials is None else trials
    lower, upper = _Chore(improve_policy), _Chore(solve_upper)
    while not search.should_stop():
        work = max(_FIRST_ROUND, int(_ROUND * search.work))
        gap = run.gap
        left -= run_trials(search, work, left)
        if left <= 0 and not search.should_stop():
            run.stop("trial limit")
        rate = (gap - run.gap) / work
        if not sweep_upper(search, int(_SWEEPS * work)):
            upper.consider(search, work, rate)
        if not lower.consider(search, work, rate) and not run.stopped:
            prune(search)


@dataclass
class _Chore:
    """A costly step, whose share of the work rises while it narrows the gap about as trials do."""

    step: Callable[[Search, int], None]
    share: float = 1.0
    credit: float = 0.0

    def consider(self, search: Search, work: int, trials_rate: float) -> bool:
        """Earn a share of `work`, and take the step once the last one is paid for."""
        self.credit = min(self.credit, 0) + self.share * work
        if self.credit < 0 or search.should_stop():
            return False
        began, gap = search.work, search.run.gap
        self.step(search, int(_OVERDRAFT * self.share * work))
        search.record()
        self.credit -= search.work - began
        pays = 2 * (gap - search.run.gap) > trials_rate * (search.work - began)
        self.share = min(2 * self.share, _MOST_SHARE) if pays else max(self.share / 2, _LEAST_SHARE)
        return True
