"""`solve`: check the options and hand the model to a method."""

import math
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.values import whole
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers import sampled
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.lower.extraction import extract_policy
from bayesbandit.solvers.point_based.pbvi import pbvi
from bayesbandit.solvers.point_based.perseus import perseus
from bayesbandit.solvers.point_based.sarsop import sarsop
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.solution import Solution, sparse_belief

METHODS = ("sarsop", "pbvi", "perseus", "exact")

_MAX_THREADS = 256
_PRUNING_SHARE = 0.18  # of the time past a short run's, which is kept back to prune the policy
_SHORT_RUN = 5.0  # seconds


def solve(
    model: Any,
    method: str | None = None,
    *,
    precision: float = 1e-3,
    time_limit: float | None = 60.0,
    memory_limit: float | None = 4096.0,
    threads: int = 1,
    seed: int | None = 0,
    trials: int | None = None,
    beliefs: Any = None,
    horizon: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Bound the optimal value of a `POMDP` or `TabularPOMDP`; the policy earns the lower bound.

    method        "sarsop" (the default), "pbvi", "perseus" or "exact" (the default with `horizon`).
    precision     Stop once the bounds at the start are this close.
    time_limit    In seconds, compiling aside; None for no limit.
    memory_limit  In megabytes, for what the search stores; None for no limit.
    trials        Stop after this many trials of SARSOP, or rounds of PBVI or Perseus. One thread
                  with the same seed then gives the same result every time.
    beliefs       For PBVI and Perseus: back up only these, and the start. Beliefs of either
                  filter, or vectors of probabilities.
    progress      Show a progress bar; by default, when stderr is a terminal.

    A limit or Ctrl-C returns the best solution so far, and `.stopped` says why. Programs with
    continuous or very many states or observations are sampled: see `SampledSolution`.
    """
    asked = method
    if method is None:
        method = "sarsop" if horizon is None else "exact"
    _check_method(method, beliefs, horizon)
    _check_amounts(precision=precision, time_limit=time_limit, memory_limit=memory_limit)
    threads = whole(threads, "threads", 1, _MAX_THREADS)
    trials = None if trials is None else whole(trials, "trials", 1)
    horizon = None if horizon is None else whole(horizon, "horizon", 1)
    seed = None if seed is None else whole(seed, "seed", 0)
    began = time.perf_counter()
    try:
        table = _table(model)
    except NotFinite:
        table = None
    if time_limit is not None:
        time_limit = max(time_limit - (time.perf_counter() - began), time_limit / 2)
    if table is None:
        beliefs = None if beliefs is None else list(beliefs)
        limits = {"precision": precision, "memory_limit": memory_limit, "trials": trials}
        options = {"threads": threads, "beliefs": beliefs, "horizon": horizon, "progress": progress}
        return sampled.solve_sampled(model, asked, time_limit, seed, **limits, **options)
    run = Run(
        method,
        float(precision),
        math.inf if time_limit is None else time_limit,
        math.inf if memory_limit is None else memory_limit * 2**20,
        progress,
    )
    with run.watching():
        if method == "exact":
            from bayesbandit.solvers.exact import solve_exact

            return solve_exact(table, run, horizon)
        points = None if beliefs is None else _belief_matrix(beliefs, table)
        return _solve_point_based(table, run, threads, seed, trials, points)


def _solve_point_based(
    table: TabularPOMDP,
    run: Run,
    threads: int,
    seed: int | None,
    trials: int | None,
    beliefs: sparse.csr_array | None,
) -> Solution:
    if run.time_limit > _SHORT_RUN:
        run.time_limit = _SHORT_RUN + (1 - _PRUNING_SHARE) * (run.time_limit - _SHORT_RUN)
    with ThreadPoolExecutor(max(threads - 1, 1)) as helpers:
        search = Search(table, run, seed, helpers, threads, beliefs)
        if run.method == "sarsop":
            sarsop(search, trials)
        elif run.method == "pbvi":
            pbvi(search, trials, beliefs is None)
        else:
            perseus(search, trials, beliefs is None, seed)
        return run.solution(table, (extract_policy(search),))


def _table(model: Any) -> TabularPOMDP:
    if isinstance(model, TabularPOMDP):
        return model
    if not hasattr(model, "transition"):
        raise ValueError(
            f"solve takes a POMDP or a TabularPOMDP, not a {type(model).__name__}; "
            "read_pomdp reads one from a file"
        )
    from bayesbandit.inference.pomdp import tabulate

    return tabulate(model)


def _belief_matrix(beliefs: Any, table: TabularPOMDP) -> sparse.csr_array:
    if not isinstance(beliefs, Iterable):
        raise ValueError(f"beliefs must be a list of beliefs, not a {type(beliefs).__name__}")
    rows = [sparse_belief(belief, table) for belief in beliefs]
    if not rows:
        raise ValueError("beliefs is empty: give at least one, or leave it out")
    states, probs = zip(*rows, strict=True)
    parts = np.concatenate(probs), np.concatenate(states), np.cumsum([0, *map(len, states)])
    matrix = sparse.csr_array(parts, (len(rows), table.n_states))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _check_method(method: str, beliefs: Any, horizon: int | None) -> None:
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}: expected one of {', '.join(METHODS)}")
    if beliefs is not None and method not in ("pbvi", "perseus"):
        raise ValueError(f"beliefs are for the methods pbvi and perseus, not {method}")
    if horizon is not None and method != "exact":
        raise ValueError(f"a horizon needs the method exact, not {method}")


def _check_amounts(**amounts: Any) -> None:
    for name, amount in amounts.items():
        is_absent = amount is None and name != "precision"
        if not (is_absent or (isinstance(amount, Real) and float(amount) >= 0)):
            raise ValueError(f"{name} must be a number, 0 or more, not {amount!r}")
