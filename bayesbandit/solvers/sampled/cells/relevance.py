"""Which of a state's numbers matter most: swap each between states, and see what changes.

This is Breiman's (2001) permutation importance, of the reward, carried back through the
transitions. Cost: 2 x states x columns x actions simulated steps.
"""

from dataclasses import dataclass

import numpy as np

from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.models.arrays import Floats, Ints

_LOOK_AHEAD = 4
_LEAST_SHARE = 0.5
_LEAST_STATES = 30
_MAX_NUMBERS = 3_000_000


@dataclass(frozen=True)
class Relevance:
    """The columns that matter, most important first. For each prefix of them: its share of all
    importance, and how many combinations of values it has, which is infinite for real numbers."""

    columns: Ints
    shares: Floats
    combinations: Floats

    def within(self, cells: float) -> Ints:
        """The longest prefix that fits into `cells`; none if it would leave out too much."""
        count = int(np.searchsorted(self.combinations, cells, "right"))
        return self.columns[: count if count and self.shares[count - 1] >= _LEAST_SHARE else 0]


def relevance(
    programs: ProgramSimulator, states: Floats, steps: int, rng: np.random.Generator
) -> Relevance:
    """From typical `states`, in about this many simulated `steps`."""
    width = states.shape[1]
    count = min(steps // (2 * width * len(programs.actions)), _MAX_NUMBERS // width**2, 10_000)
    if count < _LEAST_STATES:
        return Relevance(np.empty(0, np.int64), np.empty(0), np.empty(0))
    # A fifth of the states mix all values evenly, to show what matters only far from the start.
    mixed = np.column_stack([rng.choice(np.unique(x), count // 5) for x in states.T])
    mixed = mixed[~programs.is_terminal(mixed)]
    tried = np.concatenate([rng.choice(states, count - len(mixed)), mixed])
    direct, influence = _effects(programs, tried, rng)
    np.fill_diagonal(influence, 0.0)
    importance = direct
    for _ in range(_LOOK_AHEAD):
        importance = direct + programs.discount * (influence * importance).max(axis=1)
    columns = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]
    sizes = [len(np.unique(x)) if (x == np.rint(x)).all() else np.inf for x in states.T[columns]]
    shares = np.cumsum(importance[columns]) / max(importance.sum(), 1e-300)
    return Relevance(columns, shares, np.array(sizes, np.float64).cumprod())


def _effects(
    programs: ProgramSimulator, states: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """By swapped column: the mean change in reward, and how often each next column changes."""
    count, width = states.shape
    plain = np.tile(states, (width, 1))
    swapped = plain.copy()
    for column, block in enumerate(np.split(swapped, width)):
        block[:, column] = np.roll(states[:, column], 1)
    swapped = np.where(programs.is_terminal(swapped)[:, None], plain, swapped)
    direct, influence = np.zeros(width), np.zeros((width, width))
    for action, seed in enumerate(rng.integers(2**63, size=len(programs.actions))):
        # With the same random numbers, only the swap makes a difference.
        (here, paid), (there, other) = (
            programs.move(each, action, np.random.default_rng(seed)) for each in (plain, swapped)
        )
        direct += np.abs(paid - other).reshape(width, count).mean(axis=1)
        if not programs.transitions[action].keeps_state:
            changes = (here != there).reshape(width, count, width).mean(axis=1)
            influence = np.maximum(influence, changes)
    return direct, influence
