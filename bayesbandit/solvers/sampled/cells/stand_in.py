"""What either way of grouping states gives."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.sampled.partition import Partition


class Cells(Protocol):
    def __len__(self) -> int: ...

    def __call__(self, states: Floats, /) -> Ints:
        """The cell of each state."""


class StandIn(NamedTuple):
    """The table's states are the `cells`, then one for all terminal states. Its observations are
    the numbers of the action's `bins`."""

    table: TabularPOMDP
    cells: Cells
    bins: tuple[Partition, ...]
    worst: float
    """The least reward that was met in making it."""


def cell_table(
    programs: ProgramSimulator, transitions: Any, emissions: Any, rewards: Floats, initial: Floats
) -> TabularPOMDP:
    """The last of its states is the one for all terminal states."""
    terminal = np.arange(len(initial)) == len(initial) - 1
    return TabularPOMDP(
        transitions,
        emissions,
        rewards,
        discount=programs.discount,
        initial=initial,
        actions=programs.actions,
        terminal=terminal,
    )
