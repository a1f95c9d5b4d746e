"""Reward and observation tables of programs whose states have been explored."""

from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.errors import NotFinite, ObservationsNotFinite
from bayesbandit.inference.pomdp.labels import Record
from bayesbandit.inference.pomdp.programs.enumeration import Enumerate, expectation, listing
from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.inference.pomdp.states import distinct_rows, sums_by
from bayesbandit.inference.pomdp.tabulation.exploration import Dynamics, explore
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tables import as_csr, entry_rows
from bayesbandit.models.tabular import TabularPOMDP

_MAX_EMISSIONS = 20_000_000


def blind_table(programs: ProgramSimulator, max_states: int) -> TabularPOMDP:
    """The table of all but the observations: it has a single one, None."""
    with isolated():
        dynamics = explore(programs, max_states)
        rewards = [_rewards(programs, dynamics, a) for a in range(len(programs.actions))]
    nothing = as_csr(np.ones((len(dynamics.states), 1)))
    return TabularPOMDP(
        dynamics.transitions,
        [nothing] * len(rewards),
        np.array(rewards),
        discount=programs.discount,
        initial=dynamics.initial,
        states=dynamics.states,
        actions=programs.actions,
        observations=[None],
        terminal=dynamics.terminal,
        copy=False,
    )


def _rewards(programs: ProgramSimulator, dynamics: Dynamics, action: int) -> Floats:
    rows, moves = dynamics.states.rows, dynamics.transitions[action]
    program = programs.rewards[action]
    if programs.pays_on_next:
        sources = entry_rows(moves)
        paid = expectation(program, [rows[sources], rows[moves.indices]])
        return sums_by(sources, paid * moves.data, len(rows))
    rewards = np.zeros(len(rows))
    rewards[~dynamics.terminal] = expectation(program, [rows[~dynamics.terminal]])
    return rewards


def with_observations(
    programs: ProgramSimulator, blind: TabularPOMDP, max_observations: int
) -> TabularPOMDP:
    """The whole table. Observations are in ascending order; terminal states emit the first."""
    numbers: dict[Any, int] = {}
    try:
        with isolated():
            entries = [
                _emissions(programs, blind, action, numbers, max_observations)
                for action in range(blind.n_actions)
            ]
    except NotFinite as error:
        raise ObservationsNotFinite(f"the observations cannot be tabulated: {error}") from None
    names = sorted(numbers, key=_order) or [0]
    position = np.argsort([numbers.get(name, 0) for name in names])
    emissions = []
    for moves, (rows, seen, chances) in zip(blind.transitions, entries, strict=True):
        silent = blind.terminal[moves.indices] if programs.sees_previous else blind.terminal
        ends = np.flatnonzero(silent)
        where = np.r_[rows, ends], np.r_[position[seen], np.zeros_like(ends)]
        matrix = sparse.coo_array(
            (np.r_[chances, np.ones(len(ends))], where), (len(silent), len(names))
        )
        emissions.append(as_csr(matrix))
    if programs.sees_previous:
        return _with_observations_in_states(blind, emissions, names)
    return _table(blind, slice(None), blind.transitions, emissions, blind.initial, names)


def _emissions(
    programs: ProgramSimulator, blind: Any, action: int, numbers: dict[Any, int], limit: int
) -> tuple[Any, Any, Floats]:
    """Rows, observation numbers and chances. A row is a state, or with `previous_state` an entry
    of the transition matrix. Only states that the action leads to are run."""
    states, moves = blind.states.rows, blind.transitions[action]
    if programs.sees_previous:
        rows = np.flatnonzero(~blind.terminal[moves.indices])
        inputs = [states[moves.indices[rows]], states[entry_rows(moves)[rows]]]
    else:
        rows = np.flatnonzero((np.bincount(moves.indices, None, len(states)) > 0) & ~blind.terminal)
        inputs = [states[rows]]
    program = programs.observations[action]
    found = listing(program.run(inputs, Enumerate(endless=False, max_paths=_MAX_EMISSIONS)))
    distinct, which = distinct_rows(found.results)
    names = [program.output.label(row) for row in distinct[: limit + 1]]
    known = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)
    if len(numbers) > limit:
        raise NotFinite(f"there are more than max_observations={limit:,}")
    return rows[found.rows], known[which], found.chances


def _order(name: Any) -> tuple[Any, ...]:
    """A sort key under which numbers, tuples and records of any shape can be compared."""
    if isinstance(name, Record):
        return 2, [(str(field), _order(value)) for field, value in name.items()]
    return (1, [*map(_order, name)]) if isinstance(name, tuple) else (0, name)


def _with_observations_in_states(
    blind: TabularPOMDP, by_move: list[sparse.csr_array], names: list[Any]
) -> TabularPOMDP:
    """List each state once for every observation that it can be reached with."""
    width = len(names)
    codes = [
        moves.indices[entry_rows(seen)].astype(np.int64) * width + seen.indices
        for moves, seen in zip(blind.transitions, by_move, strict=True)
    ]
    pairs = np.unique(np.concatenate(codes))
    only_at_start = np.setdiff1d(np.arange(blind.n_states), pairs // width)
    pairs = np.union1d(pairs, only_at_start * width)
    state, observation = np.divmod(pairs, width)

    transitions = []
    for moves, seen, code in zip(blind.transitions, by_move, codes, strict=True):
        move = entry_rows(seen)
        where = entry_rows(moves)[move], np.searchsorted(pairs, code)
        joint = sparse.coo_array(
            (moves.data[move] * seen.data, where), (blind.n_states, len(pairs))
        )
        transitions.append(as_csr(joint)[state])
    ones = np.ones(len(pairs)), (np.arange(len(pairs)), observation)
    emissions = [as_csr(sparse.coo_array(ones, (len(pairs), width)))] * blind.n_actions
    initial = np.zeros(len(pairs))
    initial[np.searchsorted(state, np.arange(blind.n_states))] = blind.initial
    return _table(blind, state, transitions, emissions, initial, names)


def _table(
    blind: Any, which: Any, transitions: Any, emissions: Any, initial: Floats, names: list[Any]
) -> TabularPOMDP:
    return TabularPOMDP(
        transitions,
        emissions,
        blind.rewards[:, which],
        discount=blind.discount,
        initial=initial,
        states=blind.states[which],
        actions=blind.actions,
        observations=names,
        terminal=blind.terminal[which],
        copy=False,
    )
