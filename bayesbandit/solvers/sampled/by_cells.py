"""States that cannot be listed: solve finer and finer stand-ins, and judge them on the programs.

Each round samples states where the last policy goes as well as at random, groups them into cells,
solves the table, turns its alpha vectors into a policy graph, and simulates that. The bound comes
from the simulation alone, so it holds however poor the cells are.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.acting import ReturnEstimate
from bayesbandit.inference.pomdp.belief import Belief
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.budget import Budget
from bayesbandit.solvers.sampled.policy_graph import policy_graph
from bayesbandit.solvers.sampled.solution import CONFIDENCE, SampledSolution, on_cells
from bayesbandit.solvers.sampled.state_cells import stand_in, wander

# Each round's most cells, its most sampled states, and its share of the time.
_ROUNDS = [(64, 6_000, 0.06), (256, 30_000, 0.2), (1024, 100_000, 0.52)]
_MAX_EPISODES = 50_000


def solve_by_cells(model: POMDP, method: str | None, budget: Budget) -> SampledSolution:
    rounds, stopped = _Rounds(model, method, budget), "converged"
    try:
        for cells, states, share in _ROUNDS:
            if rounds.best and budget.left < 0.6 * share * budget.total:
                stopped = "time limit"
                break
            stopped = rounds.play(cells, states, share)
            if stopped == "interrupted":
                break
    except KeyboardInterrupt:
        if rounds.best is None:
            raise
        stopped = "interrupted"
    assert rounds.best is not None
    # Having been picked for its simulated return, the winner needs new episodes to be judged on.
    seconds = 0.0 if stopped == "interrupted" else min(0.12 * budget.total, budget.left)
    lower = _estimate(rounds.best, budget, seconds, None).lower
    history = np.array([*rounds.history, (budget.seconds, lower, math.inf)])
    return replace(
        rounds.best, lower=lower, stopped=stopped, seconds=budget.seconds, history=history
    )


class _Rounds:
    def __init__(self, model: POMDP, method: str | None, budget: Budget) -> None:
        self.model, self.method, self.budget = model, method, budget
        self.best: SampledSolution | None = None
        self.history: list[tuple[float, float, float]] = []
        self._record, self._seconds_per_state = -math.inf, 0.0
        self._is_stuck = False
        self._beliefs = budget.options["beliefs"]
        self._given = [_particles(belief, budget.rng) for belief in self._beliefs or ()]
        self._steps = math.ceil(5 / (1 - model.discount))

    def play(self, cells: int, most_states: int, share: float) -> str:
        """One round. Returns why its table's solver stopped."""
        budget, model = self.budget, self.model
        began, seconds = budget.seconds, min(share * budget.total, 0.85 * budget.left)
        count = min(most_states, budget.steps(0.1 * share) // model.n_actions)
        if self._seconds_per_state:
            count = min(count, int(0.25 * seconds / self._seconds_per_state))
        states = self._sample(max(count, 1000))
        trials = min(budget.steps(0.15 * share) // model.n_actions, 1000 * max(cells, 200))
        cells, grouping = min(cells, len(states) // 16), budget.seconds
        table, partition, bins = stand_in(simulator(model), states, cells, trials, budget.rng)
        self._seconds_per_state = 0.5 * (budget.seconds - grouping) / len(states)

        beliefs = self._beliefs and [on_cells(belief, partition) for belief in self._beliefs]
        solving = max(began + 0.75 * seconds - budget.seconds, 0.3 * seconds)
        # PBVI spends nothing on upper bounds, which here bound only the stand-in. But they are
        # what leads a search to a distant reward.
        method = self.method or ("sarsop" if self._is_stuck else "pbvi")
        solved = budget.solve(table, method, solving, beliefs=beliefs)
        self._is_stuck = method == "pbvi" and len(solved.stages[0]) <= model.n_actions
        graph = policy_graph(model, solved, bins, budget.rng)
        solution = SampledSolution.of(
            solved, programs=model, upper=math.inf, cells=partition, graph=graph
        )
        estimate = _estimate(solution, budget, 0.15 * seconds, self._steps)
        # Between equals the finer cells are kept: `action` makes more of them than the graph does.
        if estimate.mean + estimate.standard_error >= self._record:
            self.best, self._record = solution, max(estimate.mean, self._record)
            self.history.append((budget.seconds, estimate.lower, math.inf))
        return "converged" if solved.stopped == "precision" else solved.stopped

    def _sample(self, count: int) -> Floats:
        rng, programs = self.budget.rng, simulator(self.model)
        if self.best is None:
            return np.concatenate([wander(programs, count, rng), *self._given])
        rollout = self.best.rollout()
        rollout.visited = []
        for _ in rollout.turns(max(count // 16, 8), min(self._steps, 400), rng):
            pass
        met = [x[rng.random(len(x)) < programs.discount**t] for t, x in enumerate(rollout.visited)]
        followed = rng.permutation(np.concatenate(met))[: count // 2]
        return np.concatenate(
            [wander(programs, count - len(followed), rng), followed, *self._given]
        )


def _estimate(
    solution: SampledSolution, budget: Budget, seconds: float, steps: int | None
) -> ReturnEstimate:
    """From as many episodes as fit into `seconds`. Times alone decide that, never returns."""
    end, length = budget.seconds + seconds, steps or 14 / (1 - solution.model.discount)
    affordable = budget.steps(0.4 * seconds / max(budget.total, 1e-9)) / length
    episodes = int(
        np.clip(affordable, min(max(budget.steps(0.1) / length, 30), 500), _MAX_EPISODES)
    )
    while True:
        began = budget.seconds
        estimate = solution.evaluate(None, episodes, steps, budget.rng, 2 * CONFIDENCE - 1)
        more = min(int(episodes * (end - budget.seconds) / (budget.seconds - began)), _MAX_EPISODES)
        if more < 2 * episodes:
            return estimate
        episodes = more


def _particles(belief: Any, rng: np.random.Generator) -> Floats:
    if not isinstance(belief, Belief):
        raise ValueError("the states cannot be listed, so beliefs must come from a filter")
    states, probs = belief.weighted()
    return states[:0] if belief.done else states[resample(probs, 100, rng)]
