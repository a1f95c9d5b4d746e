"""`solve` for programs that cannot be tabulated: solve a stand-in table, and bound the loss."""

import math
from typing import Any

from numba.core import event

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.pomdp.tabulation import tabulate_states
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.sampled.bins.solving import solve_by_bins
from bayesbandit.solvers.sampled.budget import Budget
from bayesbandit.solvers.sampled.cells.rounds import solve_by_cells
from bayesbandit.solvers.sampled.solution import SampledSolution

_MAX_STATES = 700  # drawing the bins costs their square


def solve_sampled(
    model: POMDP, method: str | None, time_limit: float | None, seed: int | None, **options: Any
) -> SampledSolution:
    """`options` are the rest of `solve`'s, for the stand-in tables."""
    horizon = options["horizon"]
    if model.discount == 1 and horizon is None:
        raise ValueError("a discount of 1 needs horizon=, or the value may be infinite")
    try:
        blind = _few_states(model)
    except NotFinite as reason:
        if method == "exact" or horizon is not None:
            raise NotFinite(f"the exact method and horizon= need a table, but {reason}") from None
        blind = None
    clock = Run("sampled", 0.0, math.inf if time_limit is None else time_limit)
    with event.install_listener("numba:compiler_lock", clock):
        budget = Budget(model, clock, seed, options)
        with budget.showing_progress():
            if blind is not None:
                return solve_by_bins(model, blind, method, budget)
            return solve_by_cells(model, method, budget)


def _few_states(model: POMDP) -> TabularPOMDP:
    """The table of states, if every observation's likelihood can be computed in all of them."""
    blind = tabulate_states(model)
    if blind.n_states > _MAX_STATES:
        raise NotFinite(f"observations that cannot be listed allow only {_MAX_STATES} states")
    if simulator(model).sees_previous:
        raise NotFinite("observations that cannot be listed may not depend on previous_state")
    return blind
