"""The states that a POMDP's programs can reach, and the transitions among them.

A breadth-first search, in which each layer is one batched run of `transition` per action. Time and
memory follow the number of transitions with a positive chance.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.programs.enumeration import Enumerate, Listing, listing
from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.inference.pomdp.states import RowIndex, States, distinct_rows, sums_by
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.models.tables import as_csr

_THIN_LAYER, _PATIENCE = 256, 32
"""After this many layers of at most this many states, the search guesses ahead."""
_MAX_GUESSES = 65_536
_MAX_WHOLE = 1e15
"""States are held as float64, which counts exactly up to 9e15."""


@dataclass(frozen=True)
class Dynamics:
    """States in ascending order. The rows of terminal states are empty."""

    states: States
    initial: Floats
    terminal: Bools
    transitions: list[sparse.csr_array]


def explore(programs: ProgramSimulator, max_states: int) -> Dynamics:
    """Must be called inside `isolated`."""
    search = _Search(programs, max_states)
    start = listing(programs.start.run([], Enumerate(max_paths=4 * max_states + 4096), 1))
    firsts = search.add(start.results)
    while search.expanded < search.index.count:
        search.expand_layer()

    rows = search.index.rows
    order = np.lexsort(rows.T[::-1])
    position = np.empty(len(rows), np.int32)
    position[order] = np.arange(len(rows))
    transitions = []
    for edges in search.edges:
        sources, targets, chances = map(np.concatenate, zip(*edges, strict=True))
        entries = chances, (position[sources], position[targets])
        transitions.append(as_csr(sparse.coo_array(entries, (len(rows), len(rows)))))
        edges.clear()
    initial = sums_by(position[firsts], start.chances, len(rows))
    terminal = np.concatenate(search.terminal)[order]
    return Dynamics(States(rows[order], programs.layout), initial, terminal, transitions)


class _Search:
    def __init__(self, programs: ProgramSimulator, max_states: int) -> None:
        self.programs, self.max_states = programs, max_states
        self.index = RowIndex(programs.layout.width)
        self.expanded = 0
        self.terminal: list[Bools] = []
        self.edges: list[list[tuple[Ints, Ints, Floats]]] = [[] for _ in programs.actions]
        self._range = np.array([[np.inf], [-np.inf]]).repeat(programs.layout.width, axis=1)
        self._recent: deque[tuple[Floats, Floats]] = deque(maxlen=_PATIENCE // 2)
        """Each of the last layers' final states, and the range of every column until then."""
        self._layers, self._next_guess, self._reach = 0, _PATIENCE, _PATIENCE

    def add(self, rows: Floats) -> Ints:
        known = self.index.count
        numbers = self.index.add(rows)
        fresh, name_of = self.index.rows[known:], self.programs.layout.name_of_column
        if len(fractions := np.argwhere(fresh != np.rint(fresh))):
            row, column = fractions[0]
            raise NotFinite(
                f"{name_of(column)} takes the value {fresh[row, column]:g}, and only states made "
                "of whole numbers can be tabulated"
            )
        if len(huge := np.argwhere(np.abs(fresh) > _MAX_WHOLE)):
            raise NotFinite(f"{name_of(huge[0, 1])} grows past {_MAX_WHOLE:.0e}: bound it")
        if self.index.count > self.max_states:
            rows = self.index.rows
            column = int(np.argmax(np.ptp(rows, axis=0)))
            raise NotFinite(
                f"the programs reach more than max_states={self.max_states:,} states, and "
                f"{name_of(column)} grows most, from {rows[:, column].min():.0f} to "
                f"{rows[:, column].max():.0f}: bound it, raise max_states, or use particles"
            )
        return numbers

    def expand_layer(self) -> None:
        first, layer = self.expanded, self.index.rows[self.expanded :]
        self.expanded = self.index.count
        self.terminal.append(self.programs.is_terminal(layer, trace=False))
        going = np.flatnonzero(~self.terminal[-1])
        live = layer[going]
        for action, edges in enumerate(self.edges):
            if self.programs.transitions[action].keeps_state:
                edges.append((first + going, first + going, np.ones(len(going))))
                continue
            moves = self._moves(live, action)
            edges.append((first + going[moves.rows], self.add(moves.results), moves.chances))
        self._layers += 1
        low, high = self._range
        self._range = np.array([np.minimum(low, layer.min(0)), np.maximum(high, layer.max(0))])
        self._recent.append((layer[-_THIN_LAYER:].copy(), self._range))
        if self._layers >= self._next_guess and 0 < self.index.count - self.expanded <= _THIN_LAYER:
            self._look_ahead(self.index.rows[self.expanded :])

    def _moves(self, states: Floats, action: int, fall_back: bool = True) -> Listing:
        program = self.programs.transitions[action]
        return listing(program.run([states], Enumerate(), fall_back=fall_back))

    def _look_ahead(self, layer: Floats) -> None:
        """A counter would take a layer for each of its values, so guess how it goes on.

        A guess is kept only if transitions lead to it from `layer`. The others may be no states at
        all, so whatever the programs make of them is ignored.
        """
        seeds, drift = self._fronts(layer)
        reach = min(self._reach, _MAX_GUESSES // len(seeds))
        guesses = RowIndex(layer.shape[1])
        guesses.add(layer)
        guesses.add((seeds + np.arange(reach)[:, None, None] * drift).reshape(-1, layer.shape[1]))
        try:
            reached = self._reached(guesses, len(layer)) if drift.any() else layer
        except Exception:
            reached = layer
        if len(reached) > 2 * len(layer):
            self._reach = 4 * reach
            self.add(reached)
        else:
            self._reach = max(reach // 8, _PATIENCE)
            self._next_guess = self._layers + (_PATIENCE if reach <= _PATIENCE else 0)

    def _fronts(self, layer: Floats) -> tuple[Floats, Floats]:
        """The latest state of each kind among the growing ones, and the step that it grows by."""
        recent = np.concatenate([*(rows for rows, _ in self._recent), layer])[::-1]
        signs = np.sign(recent - np.clip(recent, *self._recent[0][1]))
        _, kind = distinct_rows(np.hstack([signs, np.where(signs == 0, recent, 0)]))
        latest = np.unique(kind, return_index=True)[1]
        latest = latest[signs[latest].any(axis=1) | (latest == 0)]
        stride = np.gcd.reduce((recent[: len(layer) + 8] - recent[0]).astype(np.int64), axis=0)
        return recent[latest], signs[latest] * np.maximum(stride, 1)

    def _reached(self, guesses: RowIndex, known: int) -> Floats:
        """The guesses that can be reached from the first `known` of them."""
        root = guesses.count
        going = np.flatnonzero(~self.programs.is_terminal(guesses.rows, trace=False))
        links = [np.array([np.full(known, root), np.arange(known)])]
        for action in range(len(self.edges) if len(going) else 0):
            moves = self._moves(guesses.rows[going], action, fall_back=False)
            targets = guesses.find(moves.results)
            links.append(np.array([going[moves.rows], targets])[:, targets >= 0])
        ends = np.concatenate(links, axis=1)
        graph = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (root + 1, root + 1))
        return guesses.rows[csgraph.breadth_first_order(graph, root, return_predecessors=False)[1:]]
