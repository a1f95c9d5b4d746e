"""Typical states of programs, from random actions."""

import numpy as np

from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.models.arrays import Floats


def wander(
    programs: ProgramSimulator, count: int, rng: np.random.Generator, origins: Floats | None = None
) -> Floats:
    """About `count` states, not terminal, that random actions reach from the start, or from
    `origins`. Early ones are favoured."""
    steps = int(np.clip(3 / (1 - programs.discount), 4, 200))
    shares = programs.discount ** (np.arange(steps) / 2)
    walkers = max(int(count / shares.sum()), 64)
    states = programs.initial(walkers, rng) if origins is None else rng.choice(origins, walkers)
    states = states[~programs.is_terminal(states)]
    if not len(states):
        raise ValueError(
            f"all of {walkers} initial states are terminal: there is nothing to decide"
        )
    # Some walkers repeat an action for long, and so get far.
    fickleness = steps ** -rng.random(len(states))
    actions, found = rng.integers(len(programs.actions), size=len(states)), []
    for share in shares:
        found.append(states[rng.random(len(states)) < share])
        changes = rng.random(len(states)) < fickleness
        for action in np.unique(actions):
            which = np.flatnonzero(actions == action)
            after = programs.draw_next(states[which], action, rng).states
            ended = programs.is_terminal(after)
            states[which[~ended]], changes[which[ended]] = after[~ended], True
        actions[changes] = rng.integers(len(programs.actions), size=changes.sum())
    return np.concatenate(found)
