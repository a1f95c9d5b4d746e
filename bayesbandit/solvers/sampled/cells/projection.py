"""A table that stands in for programs whose many states are the combinations of a few numbers.

It keeps the numbers that matter most, with all their combinations, and averages over the others
(the abstraction by relevant variables of Dearden and Boutilier 1997). A tree of cells cannot do
this: it needs samples of every combination, and cuts each branch differently.

Every cell is completed with the same few values of the dropped numbers, so that their noise is
common to all cells and cannot pass for information. Cost: cells x actions x `FILLERS` steps.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.programs.enumeration import expectation
from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.inference.pomdp.states import RowIndex, sums_by
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.sampled.cells.stand_in import StandIn, cell_table
from bayesbandit.solvers.sampled.partition import Partition, grow

FILLERS = 4
_OUTCOMES = 16  # of a transition, listed or drawn, for each state
_BATCH = 10_000  # steps that take hardly longer than a few
_BINS = 12  # of each action's observations


@dataclass(frozen=True)
class Projection:
    """Cell k holds the states whose `columns` equal `rows[k]`."""

    columns: Ints
    rows: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def __call__(self, states: Floats) -> Ints:
        """The cell of each state; one past the last for a combination that was never reached."""
        if states.ndim != 2 or states.shape[1] <= self.columns.max():
            raise ValueError("these states are not of the model that was solved")
        cells = self._index.find(states[:, self.columns])
        return np.where(cells < 0, len(self), cells)

    @functools.cached_property
    def _index(self) -> RowIndex:
        index = RowIndex(len(self.columns))
        index.add(self.rows)
        return index


def projected(
    programs: ProgramSimulator,
    states: Floats,
    columns: Ints,
    most: int,
    is_late: Callable[[], bool],
    rng: np.random.Generator,
) -> StandIn:
    """The table over at most `most` combinations of `columns`. `states` are typical ones."""
    firsts = programs.initial(max(4 * most, 20_000), rng)
    going = firsts[~programs.is_terminal(firsts)]
    search = _Search(programs, columns, _fillers(states, columns), rng)
    starts = search.index.add(going[:, columns])
    while search.expanded < search.index.count:
        if search.index.count > most or is_late():
            raise NotFinite("these numbers have too many combinations")
        search.expand_layer()
    end = search.index.count
    initial = np.r_[np.bincount(starts, None, end), len(firsts) - len(going)] / len(firsts)
    transitions, emissions, bins = [], [], []
    for action, moves in enumerate(search.moves):
        sources, targets, chances = map(np.concatenate, zip(*moves, strict=True))
        entries = chances, (sources, targets % (end + 1))
        transitions.append(sparse.csr_array(entries, (end + 1, end + 1)))
        reached = np.flatnonzero(np.bincount(targets[targets >= 0]))
        binned, shares = _sensor(programs, search.completed(reached), action, rng)
        sensor = np.tile(np.eye(1, len(binned)), (end + 1, 1))
        sensor[reached] = shares
        emissions.append(sparse.csr_array(sensor))
        bins.append(binned)
    for matrix in emissions:
        matrix.resize(end + 1, max(map(len, bins)))
    rewards = np.array([np.concatenate([*paid, [0.0]]) for paid in search.rewards])
    table = cell_table(programs, transitions, emissions, rewards, initial)
    cells = Projection(columns, search.index.rows.copy())
    return StandIn(table, cells, tuple(bins), table.rewards.min())


class _Search:
    """Breadth first over the cells. A move's target is -1 where the episode ends."""

    def __init__(
        self, programs: ProgramSimulator, columns: Ints, fillers: Floats, rng: np.random.Generator
    ) -> None:
        self.programs, self.columns, self.fillers, self.rng = programs, columns, fillers, rng
        self.index, self.expanded = RowIndex(len(columns)), 0
        self.moves: list[list[tuple[Ints, Ints, Floats]]] = [[] for _ in programs.actions]
        self.rewards: list[list[Floats]] = [[] for _ in programs.actions]

    def completed(self, cells: Ints) -> Floats:
        """Whole states, `FILLERS` for each cell in turn."""
        states = np.tile(self.fillers, (len(cells), 1))
        states[:, self.columns] = self.index.rows[cells].repeat(FILLERS, axis=0)
        return states

    def expand_layer(self) -> None:
        layer, self.expanded = np.arange(self.expanded, self.index.count), self.index.count
        states = self.completed(layer)
        for action, program in enumerate(self.programs.transitions):
            if program.keeps_state:
                self.moves[action].append((layer, layer, np.ones(len(layer))))
                self._pay(action, states, slice(None), states, np.ones(len(states)))
                continue
            rows, after, chances = self._successors(states, action)
            going, targets = ~self.programs.is_terminal(after), np.full(len(rows), -1)
            targets[going] = self.index.add(after[:, self.columns][going])
            self.moves[action].append((layer[rows // FILLERS], targets, chances / FILLERS))
            self._pay(action, states, rows, after, chances)

    def _successors(self, states: Floats, action: int) -> tuple[Ints, Floats, Floats]:
        try:
            return self.programs.list_next(states, action, _OUTCOMES * len(states))
        except NotFinite:
            spare = 0 if self.programs.transitions[action].has_run_singly else _BATCH
            draws = max(_OUTCOMES, spare // len(states))
            rows = np.arange(len(states)).repeat(draws)
            after = self.programs.draw_next(states[rows], action, self.rng).states
            return rows, after, np.full(len(rows), 1 / draws)

    def _pay(
        self, action: int, states: Floats, rows: Ints | slice, after: Floats, chances: Floats
    ) -> None:
        program = self.programs.rewards[action]
        with isolated():
            if program.constant is not None:
                paid = np.full(len(states), program.constant[0])
            elif self.programs.pays_on_next:
                each = chances * expectation(program, [states[rows], after])
                paid = sums_by(np.arange(len(states))[rows], each, len(states))
            else:
                paid = expectation(program, [states])
        cells = paid.reshape(-1, FILLERS)
        # Less a standard error, or the solver would seek out the fillers' luck.
        self.rewards[action].append(cells.mean(axis=1) - cells.std(axis=1, ddof=1) / FILLERS**0.5)


def _fillers(states: Floats, kept: Ints) -> Floats:
    """A few of the states, whose other columns average out as those of all do (herding)."""
    scores = np.delete((states - states.mean(axis=0)) / (states.std(axis=0) + 1e-100), kept, 1)
    chosen: list[int] = []
    for _ in range(FILLERS):
        chosen.append(int(((scores + scores[chosen].sum(axis=0)) ** 2).sum(axis=1).argmin()))
    return states[chosen]


def _sensor(
    programs: ProgramSimulator, states: Floats, action: int, rng: np.random.Generator
) -> tuple[Partition, Floats]:
    """Bins of the observations, and their chances in each cell, from one member's likelihood."""
    sources = states[rng.integers(len(states), size=4000)] if len(states) else states
    seen = programs.observe(sources, action, sources, rng)
    bins = grow(seen, seen / (seen.std(axis=0) + 1e-100) if len(seen) else seen, _BINS, False)
    if len(bins) == 1:
        return bins, np.ones((len(states) // FILLERS, 1))
    members = bins(seen)
    order, sizes = np.lexsort((*seen.T, members)), np.bincount(members)
    medians = seen[order[np.cumsum(sizes) - (sizes + 1) // 2]]
    scores = programs.likelihood_matrix(medians, states, action)
    likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares = likelihoods.reshape(len(bins), -1, FILLERS).mean(axis=2).T + 1e-12
    weighted = shares * sizes / shares.mean(axis=0)
    return bins, weighted / weighted.sum(axis=1, keepdims=True)
