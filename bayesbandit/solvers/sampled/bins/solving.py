"""Finite states with observations that cannot be listed: solve the two tables of their bins."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.initial_bounds import blind_bound, qmdp_bound
from bayesbandit.solvers.sampled.bins.sampling_error import standard_error
from bayesbandit.solvers.sampled.bins.sensors import (
    FOLDS,
    Sensor,
    sensors,
    with_emissions,
)
from bayesbandit.solvers.sampled.budget import Budget
from bayesbandit.solvers.sampled.solution import CONFIDENCE, SampledSolution
from bayesbandit.solvers.solution import Solution

_MAX_LIKELIHOODS = 10_000_000


def solve_by_bins(
    model: POMDP, blind: TabularPOMDP, method: str | None, budget: Budget
) -> SampledSolution:
    likelihoods = min(budget.steps(0.25 / blind.n_actions), _MAX_LIKELIHOODS)
    with budget.clock.watching():  # a first Ctrl-C waits, as there is no policy to return yet
        by_action = [
            sensors(simulator(model), blind, action, likelihoods, budget.rng)
            for action in range(blind.n_actions)
        ]
    fine, few = map(list, zip(*by_action, strict=True))
    solution, used, began = _solve_below(blind, fine, few, method, budget)
    with budget.clock.watching():
        error = standard_error(solution, used, budget.rng)
        floor, ceiling = _certain_bounds(blind, solution.horizon)
    margin = error * float(special.stdtrit(FOLDS - 1, CONFIDENCE))
    upper, stopped = ceiling, budget.clock.stopped or solution.stopped
    if stopped != "interrupted":
        informative = with_emissions(blind, [each.informative for each in fine])
        # Closing this table's own gap further would hardly narrow the one between the tables.
        precision = max(budget.options["precision"], margin, 1e-3 * abs(solution.lower))
        above = budget.solve(informative, None, budget.left, beliefs=None, precision=precision)
        upper = min(upper, above.upper + margin)
        stopped = stopped if above.stopped == "precision" else above.stopped
    lower = min(solution.lower - margin, upper)
    if stopped == "precision" and upper - lower > budget.options["precision"]:
        stopped = "converged"
    history = [(began + seconds, low - margin, ceiling) for seconds, low, _ in solution.history]
    return SampledSolution.of(
        solution,
        programs=model,
        lower=lower,
        upper=upper,
        certain=(floor, ceiling),
        stopped=stopped,
        seconds=budget.seconds,
        history=np.array([*history, (budget.seconds, lower, upper)]),
    )


def _solve_below(
    blind: TabularPOMDP, fine: list[Sensor], few: list[Sensor], method: str | None, budget: Budget
) -> tuple[Solution, list[Sensor], float]:
    """The best solution of a table of bins, with its sensors and the second at which it began."""
    began = budget.seconds
    solution = budget.solve(_coarse(blind, fine), method, 0.35 * budget.left)
    if solution.stopped != "time limit":
        return solution, fine, began
    restart = budget.seconds  # with fewer bins, a search gets deeper
    other = budget.solve(_coarse(blind, few), method, 0.55 * budget.left)
    if other.lower > solution.lower:
        return other, few, restart
    if other.stopped == "interrupted":
        solution = replace(solution, stopped=other.stopped)
    return solution, fine, began


def _coarse(blind: TabularPOMDP, by_action: list[Sensor]) -> TabularPOMDP:
    return with_emissions(blind, [each.coarse for each in by_action])


def _certain_bounds(blind: TabularPOMDP, horizon: int | None) -> tuple[float, float]:
    """The values of repeating one action, and of seeing the state after the first step."""
    if horizon is None:
        repeating, seeing = blind_bound(blind), qmdp_bound(blind)
    else:
        repeating = seeing = np.zeros_like(blind.rewards)
        for _ in range(horizon):
            ahead = [
                (moves @ own, moves @ seeing.max(axis=0))
                for moves, own in zip(blind.transitions, repeating, strict=True)
            ]
            repeating, seeing = blind.rewards + blind.discount * np.swapaxes(ahead, 0, 1)
    return float((repeating @ blind.initial).max()), float((seeing @ blind.initial).max())
