"""A table that stands in for programs with continuous states, by a tree of cells.

All beliefs share one set of sampled states. These are grouped into cells that predict the same
rewards and observations, now and over the next steps (a sampled form of the state aggregation of
Givan, Dean and Greig 2003). Each action is then simulated from each cell's members, in batches,
and the outcomes are counted. A point-based backup on the table is a backup on particle beliefs
whose simulations were run once and are reused.
"""

import numpy as np
from scipy import sparse

from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.inference.pomdp.simulation import Step
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.sampled.cells.stand_in import StandIn, cell_table
from bayesbandit.solvers.sampled.partition import Partition, cell_means, grow, principal

_TRAITS = 12  # numbers that sum up what follows from a cell
_TARGETS = 32  # the most that a tree is fitted to; more are projected down
_LOOK_AHEAD = 4  # steps


def by_tree(
    programs: ProgramSimulator, states: Floats, cells: int, trials: int, rng: np.random.Generator
) -> StandIn:
    """At most `cells` cells of `states`, with tables from `trials` simulated steps per action."""
    steps = [programs.step_live(states, action, rng) for action in range(len(programs.actions))]
    partition, traits = _group_states(states, steps, cells, programs.discount, rng)
    n_bins = int(np.clip(2 * np.sqrt(len(partition)), 16, 48))
    bins = tuple(
        grow(s.observations[~s.done], traits[partition(s.states[~s.done])], n_bins, noisy=True)
        for s in steps
    )
    return _count(programs, states, partition, bins, trials, rng)


def _group_states(
    states: Floats, steps: list[Step], cells: int, discount: float, rng: np.random.Generator
) -> tuple[Partition, Floats]:
    """The cells, and each one's traits: a few numbers that sum up what follows from it."""
    paid = _scaled(np.column_stack([step.rewards for step in steps]))
    ends = np.column_stack([step.done for step in steps]) / np.sqrt(len(steps))
    seen = _scaled(np.column_stack([_waves(step.observations, rng) for step in steps]))
    targets = now = _narrowed(np.column_stack([paid, ends, seen]), rng)
    for depth in range(_LOOK_AHEAD + 1):
        rough = grow(states, targets, cells, noisy=True)
        members = rough(states)
        means = cell_means(members, targets, len(rough))
        traits = (means - targets.mean(axis=0)) @ principal(means[members[::8]], _TRAITS)
        if depth < _LOOK_AHEAD:
            later = [traits[rough(step.states)] * ~step.done[:, None] for step in steps]
            targets = _narrowed(np.column_stack([now, discount * _scaled(np.hstack(later))]), rng)
    # Noise hides the finer differences, so go on cutting along the columns that have mattered.
    matters = np.bincount(rough.columns, rough.gains, states.shape[1]) / len(states)
    place = (states * np.sqrt(matters) / (states.std(axis=0) + 1e-100))[:, matters > 0]
    described = np.column_stack([traits[members], _narrowed(place, rng)])
    fine = grow(states, described, cells, noisy=False)
    return fine, cell_means(fine(states), described, len(fine))


def _scaled(block: Floats) -> Floats:
    """Centred, with a total variance of 1 unless it is constant."""
    centred = block - block.mean(axis=0)
    spread = np.sqrt((centred**2).sum() / len(block))
    return centred / spread if spread > 1e-9 * np.abs(block).max() else 0 * centred


def _narrowed(block: Floats, rng: np.random.Generator) -> Floats:
    """A random projection, which nearly keeps distances."""
    if block.shape[1] <= _TARGETS:
        return block
    return (
        block
        @ np.linalg.qr(rng.normal(size=(block.shape[1], _TARGETS)))[0]
        * np.sqrt(block.shape[1] / _TARGETS)
    )


def _waves(observations: Floats, rng: np.random.Generator) -> Floats:
    """Bounded features whose means tell distributions of observations apart."""
    ordered = np.sort(observations, axis=0)
    ranks = np.array(
        [np.searchsorted(*pair) for pair in zip(ordered.T, observations.T, strict=True)]
    )
    angles = np.pi * ranks.T / len(observations)
    return _narrowed(np.hstack([np.cos(k * angles) / k for k in (1, 2, 3)]), rng)


def _count(
    programs: ProgramSimulator,
    states: Floats,
    cells: Partition,
    bins: tuple[Partition, ...],
    trials: int,
    rng: np.random.Generator,
) -> StandIn:
    end, width = len(cells), max(map(len, bins))
    members = cells(states)
    order, sizes = np.argsort(members), np.bincount(members)
    each = int(np.clip(trials // end, 16, 20_000))
    sources = np.repeat(np.arange(end), each)
    evenly = (np.tile(np.arange(each), end) + 0.5) / each
    starts = states[
        order[(np.cumsum(sizes) - sizes)[sources] + (evenly * sizes[sources]).astype(int)]
    ]

    transitions, emissions, rewards = [], [], np.zeros((len(bins), end + 1))
    worst = np.inf
    for action, binned in enumerate(bins):
        step = programs.step_live(starts, action, rng)
        targets = np.where(step.done, end, cells(step.states))
        seen = np.where(step.done, 0, binned(step.observations))
        transitions.append(_frequencies(sources, targets, (end + 1, end + 1)))
        emissions.append(_frequencies(np.r_[targets, end], np.r_[seen, 0], (end + 1, width)))
        rewards[action, :end] = step.rewards.reshape(end, each).mean(axis=1)
        worst = min(worst, step.rewards.min())
    firsts = programs.initial(min(len(starts), 200_000), rng)
    initial = np.bincount(np.where(programs.is_terminal(firsts), end, cells(firsts)), None, end + 1)
    table = cell_table(programs, transitions, emissions, rewards, initial / len(firsts))
    return StandIn(table, cells, bins, worst)


def _frequencies(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape)
