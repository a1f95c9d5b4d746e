"""Exact value iteration: over a finite horizon, or until the bounds meet.

The number of vectors can grow exponentially with each step, so this is for small problems. What
pruning drops is bounded by its linear programs and allowed for in the bounds. A run that is stopped
in the middle of a backup returns what it had before it.
"""

import contextlib
import dataclasses

import numpy as np

from bayesbandit.models.arrays import Floats
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.dynamics import Dynamics
from bayesbandit.solvers.exact.backup import Backup, Plans, joined
from bayesbandit.solvers.exact.controller import Evaluator, closed
from bayesbandit.solvers.exact.pruning import TOLERANCE, Pruner
from bayesbandit.solvers.initial_bounds import blind, informed
from bayesbandit.solvers.solution import Solution

MAX_HORIZON = 100_000
_ROUNDING = 1e-15
# The most entries that finishing a stopped run may visit with more than the blind plans.
_FINISHING_WORK = 20_000_000


class _Stopped(Exception):
    pass


def solve_exact(model: TabularPOMDP, run: Run, horizon: int | None = None) -> Solution:
    """Without a `horizon`, the discount must be under 1."""
    if horizon is None:
        return run.solution(model, (_converge(model, run).alpha_vectors(),))
    if horizon > MAX_HORIZON:
        raise ValueError(f"a horizon of {horizon:,} is past the limit of {MAX_HORIZON:,}")
    return run.solution(model, _count_down(model, run, horizon), horizon)


def _converge(model: TabularPOMDP, run: Run) -> Plans:
    dynamics, tolerance = Dynamics.of(model), 1e-9 * (np.abs(model.rewards).max() or 1.0)
    backup, evaluator = Backup(model), Evaluator(model)
    tail = model.discount / (1 - model.discount)
    floors = [blind(dynamics, a, tolerance, run.should_stop) for a in range(model.n_actions)]
    best = plans = evaluator.for_ever(evaluator.blind(np.transpose(floors)), tolerance)
    ceiling = informed(dynamics, max(run.precision, tolerance), run.should_stop)
    run.record(_start_value(model, best.values), _start_value(model, ceiling))
    with contextlib.suppress(_Stopped):
        while not run.stopped:
            earlier, pruner = plans.values, _pruner(model, run, plans.values)
            new = backup(earlier, pruner)
            residual = pruner.rise(new.values, earlier)
            upper = _start_value(model, new.values) + pruner.loss + tail * (residual + pruner.loss)
            # With less to gain than pruning drops, another backup could not narrow the bounds.
            converged = residual <= pruner.loss + 4 * TOLERANCE * pruner.scale
            controller = evaluator.for_ever(closed(new, earlier), _ROUNDING * pruner.scale)
            both = joined(controller, new)
            plans = both.take(pruner.minimal(both.values))
            # Acting greedily loses, at each step, what pruning took from the plans to go on with.
            shortfall = pruner.rise(np.hstack([earlier, controller.values]), plans.values)
            best = dataclasses.replace(plans, values=plans.values - tail * shortfall)
            run.record(_start_value(model, best.values), min(upper, run.upper))
            if converged:
                run.stopped = run.stopped or "converged"
    return best


def _count_down(model: TabularPOMDP, run: Run, horizon: int) -> tuple[AlphaVectors, ...]:
    run.precision = -1.0  # every step needs its policy, however close the bounds are
    backup, stages = Backup(model), list[AlphaVectors]()
    values = earlier = np.zeros((model.n_states, 1))
    plans, loss, held = None, 0.0, 0
    with contextlib.suppress(_Stopped):
        while len(stages) < horizon:
            run.record(*_rough_bounds(model, values, loss, len(stages), horizon))
            pruner = _pruner(model, run, values, held)
            plans = backup(values, pruner)
            earlier, values, loss = values, plans.values, pruner.loss + model.discount * loss
            stages.append(plans.alpha_vectors())
            held += values.nbytes
        run.stopped = "converged"
    upper = _start_value(model, values) + loss
    if steps := horizon - len(stages):
        upper = min(run.upper, _upper_after(model, values.max(axis=1) + loss, steps))
        stages += _finish(model, plans, earlier, steps)
    chances, beliefs = model.starts
    run.record(float(chances @ stages[-1].best_rows(beliefs)[1]), upper)
    return tuple(reversed(stages))


def _finish(
    model: TabularPOMDP, plans: Plans | None, earlier: Floats, steps: int
) -> list[AlphaVectors]:
    """Stages for the steps that a stopped run did not reach: those of a fixed controller."""
    evaluator, stages = Evaluator(model), []
    values = earlier if plans is None else plans.values
    controller = evaluator.blind(values[:, [np.argmax(model.initial @ values)] * model.n_actions])
    if plans is not None and steps * len(plans) * evaluator.step_cost <= _FINISHING_WORK:
        graph = closed(plans, earlier)
        graph = dataclasses.replace(graph, successors=graph.successors + len(controller))
        controller = joined(controller, graph)
    for _ in range(steps):
        controller = evaluator.step(controller)
        stages.append(controller.alpha_vectors())
    return stages


def _pruner(model: TabularPOMDP, run: Run, values: Floats, held: int = 0) -> Pruner:
    def check(memory: float) -> None:
        run.record(run.lower, run.upper)  # keeps the progress bar moving
        if run.should_stop(held + memory):
            raise _Stopped

    # Tolerances go by the values that can be earned, so that a huge penalty hardly blunts them.
    earned = max(np.abs(values.max(axis=1)).max(), np.abs(model.rewards.max(axis=0)).max())
    extreme = max(np.abs(values).max(), np.abs(model.rewards).max())
    return Pruner(max(earned, extreme / 1000) or 1.0, check)


def _start_value(model: TabularPOMDP, values: Floats) -> float:
    chances, beliefs = model.starts
    return float(chances @ (beliefs @ values).max(axis=1))


def _rough_bounds(
    model: TabularPOMDP, values: Floats, loss: float, done: int, horizon: int
) -> tuple[float, float]:
    """From the best `done` steps and the extreme rewards for the rest."""
    discount, rest = model.discount, horizon - done
    weight = rest if discount == 1 else (1 - discount**rest) / (1 - discount)
    lower = weight * model.rewards.min(axis=1).max() + discount**rest * values.min(axis=0).max()
    return lower, _start_value(model, values) + loss + discount**done * weight * model.rewards.max()


def _upper_after(model: TabularPOMDP, values: Floats, steps: int) -> float:
    """If the state were seen for these first steps, and were worth `values` after them."""
    for _ in range(steps):
        onward = np.array([matrix @ values for matrix in model.transitions])
        q_values = model.rewards + model.discount * onward
        values = q_values.max(axis=0)
    return _start_value(model, q_values.T)
