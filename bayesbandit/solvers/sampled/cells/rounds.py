"""States that cannot be listed: solve finer and finer stand-ins, and judge them on the programs.

Each round samples states where the last policy goes as well as at random, groups them into cells,
solves the table, turns its alpha vectors into a policy graph, and simulates that. The cells are the
leaves of a tree, or the combinations of the state's most relevant numbers: both are tried, and the
better kind is refined. The bound comes from the simulation alone, and holds for any cells.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp import Belief
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.budget import Budget
from bayesbandit.solvers.sampled.cells.judging import judge
from bayesbandit.solvers.sampled.cells.projection import FILLERS, Projection, projected
from bayesbandit.solvers.sampled.cells.relevance import relevance
from bayesbandit.solvers.sampled.cells.stand_in import StandIn
from bayesbandit.solvers.sampled.cells.tree import by_tree
from bayesbandit.solvers.sampled.graphs.from_beliefs import belief_graph
from bayesbandit.solvers.sampled.graphs.from_vectors import vector_graph
from bayesbandit.solvers.sampled.solution import SampledSolution, on_cells
from bayesbandit.solvers.sampled.wandering import wander

# Each round's share of the time, and for a tree its most cells and its most sampled states.
_ROUNDS = [(0.06, 64, 6_000), (0.2, 256, 30_000), (0.52, 1024, 100_000)]
_FIRST_COMBINATIONS = 4096
_BYTES_PER_MOVE = 800  # of a projection's table and its search, for each cell and action
_EDGES_PER_SECOND = 10_000  # of a round, that following its beliefs can afford


def solve_by_cells(model: POMDP, method: str | None, budget: Budget) -> SampledSolution:
    rounds = _Rounds(model, method, budget)
    try:
        rounds.play()
    except KeyboardInterrupt:
        if rounds.best is None:
            raise
        rounds.stopped = "interrupted"
    assert rounds.best is not None
    # Having been picked for its simulated return, the winner needs new episodes to be judged on.
    seconds = 0.0 if rounds.stopped == "interrupted" else budget.allow(0.12, reserve=0.03)
    lower = judge(rounds.best, budget, seconds, None).assured(rounds.worst)
    history = np.array([*rounds.history, (budget.seconds, lower, math.inf)])
    return replace(
        rounds.best, lower=lower, stopped=rounds.stopped, seconds=budget.seconds, history=history
    )


class _Rounds:
    def __init__(self, model: POMDP, method: str | None, budget: Budget) -> None:
        self.model, self.method, self.budget = model, method, budget
        self.programs, self.rng = simulator(model), budget.rng
        self.best: SampledSolution | None = None
        self.history: list[tuple[float, float, float]] = []
        self.stopped = "converged"
        self.worst = math.inf
        """The least reward that any simulation has met."""
        self._record, self._seconds_per_cell, self._sampling = -math.inf, 0.0, 0.0
        self._tree_overhead: tuple[int, int, float] | None = None
        """The last tree's cells and states, and the seconds that its table took."""
        self._solved_columns: set[int] = set()
        self._beliefs = budget.options["beliefs"]
        self._given = [_particles(belief, budget.rng) for belief in self._beliefs or ()]
        self._steps = min(math.ceil(5 / (1 - model.discount)), budget.longest_episode)

    def play(self) -> None:
        first = _ROUNDS[0][0]
        if not self._with_projection(first, _FIRST_COMBINATIONS) or self._goes_on(first):
            self._with_tree(*_ROUNDS[0])
        for share, cells, states in _ROUNDS[1:]:
            if not self._goes_on(share):
                return
            leads = self.best is not None and isinstance(self.best.cells, Projection)
            if not (leads and self._with_projection(share, self._affordable_cells(share))):
                self._with_tree(share, cells, states)

    def _goes_on(self, share: float) -> bool:
        if self.stopped == "interrupted":
            return False
        # Both the round and the final simulation cost at least what the last round's sampling did.
        if self.budget.left < max((0.15 + 0.3 * share) * self.budget.total, 2 * self._sampling):
            self.stopped = "time limit"
            return False
        return True

    def _with_tree(self, share: float, cells: int, most_states: int) -> None:
        budget, n_actions = self.budget, self.model.n_actions
        began, seconds = budget.seconds, budget.allow(share)
        count = min(most_states, budget.steps(0.1 * share) // n_actions)
        if self._tree_overhead and budget.follows_clock:
            last_cells, last_count, overhead = self._tree_overhead
            growth = max(0.6 * seconds / overhead, 1.0)
            cells, count = (
                min(cells, int(growth * last_cells)),
                min(count, int(growth * last_count)),
            )
        states = self._sample(max(count, int(np.clip(budget.steps(0.03), 250, 1000))))
        trials = min(budget.steps(0.15 * share) // n_actions, 1000 * max(cells, 200))
        cells, grouping = min(cells, len(states) // 16), budget.seconds
        grouped = by_tree(self.programs, states, cells, trials, self.rng)
        self._tree_overhead = cells, len(states), budget.seconds - grouping
        # PBVI spends little on upper bounds, which here would bound only the stand-in.
        self._solve(grouped, self.method or "pbvi", began, seconds)

    def _with_projection(self, share: float, cells: int) -> bool:
        """Whether there was a new one to try."""
        budget = self.budget
        began, seconds = budget.seconds, budget.allow(share)
        count = int(np.clip(budget.steps(0.1 * share), 100, 6000))
        states = self._sample(count // 3)
        if not np.ptp(states, axis=0)[(states == np.rint(states)).all(axis=0)].any():
            return False
        states = wander(self.programs, count, self.rng, states)
        is_late = budget.deadline(0.3)
        try:
            ranked = relevance(self.programs, states, budget.steps(0.2 * share), self.rng)
            if set(columns := ranked.within(cells)) <= self._solved_columns:
                return False
            building = budget.seconds
            grouped = projected(self.programs, states, columns, 2 * cells, is_late, self.rng)
        except Exception:  # numbers taken from several states may make up no state at all
            return False
        self._seconds_per_cell = (budget.seconds - building) / len(grouped.cells)
        if self._solve(grouped, self.method or "sarsop", began, seconds).stopped == "precision":
            self._solved_columns = set(columns)
        return True

    def _affordable_cells(self, share: float) -> int:
        budget, n_actions = self.budget, self.model.n_actions
        memory = 2**20 * min(budget.options["memory_limit"] or math.inf, 4096)
        cells = min(budget.steps(0.5 * share) / FILLERS, memory / _BYTES_PER_MOVE) / n_actions
        if self._seconds_per_cell and budget.follows_clock:
            cells = min(cells, 0.4 * budget.allow(share) / self._seconds_per_cell)
        return max(int(cells), _FIRST_COMBINATIONS)

    def _solve(
        self, grouped: StandIn, method: str, began: float, seconds: float
    ) -> SampledSolution:
        """Finish a round that may take `seconds`, and keep its policy if it is the best."""
        budget, (table, cells, bins, worst) = self.budget, grouped
        beliefs = self._beliefs and [on_cells(belief, cells) for belief in self._beliefs]
        solving = max(began + 0.75 * seconds - budget.seconds, 0.15 * seconds)
        solved = budget.solve(table, method, solving, beliefs=beliefs)
        self.stopped = "converged" if solved.stopped == "precision" else solved.stopped
        self.worst = min(self.worst, worst)
        if isinstance(cells, Projection):
            edges = int(np.clip(_EDGES_PER_SECOND * seconds, 4000, 200_000))
            graph = belief_graph(self.model, solved, bins, edges, self.rng)
        else:
            graph = vector_graph(self.model, solved, bins, budget.deadline(1.0), self.rng)
        solution = SampledSolution.of(
            solved, programs=self.model, upper=math.inf, cells=cells, graph=graph
        )
        judging = 0.0 if self.stopped == "interrupted" else 0.12 * seconds
        trial = judge(solution, budget, judging, self._steps)
        self._sampling = budget.seconds - began - solved.seconds
        # Between equals the finer cells are kept: `action` makes more of them than the graph does.
        if (estimate := trial.estimate).mean + estimate.standard_error >= self._record:
            self.best, self._record = solution, max(estimate.mean, self._record)
            self.history.append((budget.seconds, trial.assured(self.worst), math.inf))
        return solution

    def _sample(self, count: int) -> Floats:
        rng, programs = self.rng, self.programs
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


def _particles(belief: Any, rng: np.random.Generator) -> Floats:
    if not isinstance(belief, Belief):
        raise ValueError("the states cannot be listed, so beliefs must come from a filter")
    states, probs = belief.weighted()
    return states[:0] if belief.done else states[resample(probs, 100, rng)]
