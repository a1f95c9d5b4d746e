"""Users' episodes as arrays of numbers, or an error that names the episode and step at fault."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.labels import label
from bayesbandit.inference.pomdp.learning import forward
from bayesbandit.inference.pomdp.learning.tables import Evidence, Tables
from bayesbandit.inference.values import shown
from bayesbandit.models.arrays import Floats, Ints

ROLES = ("observation", "reward")
_STEP = (
    "(action, observation), (action, observation, reward) or (action, observation, reward, done)"
)
_SINGLE = "A single episode goes in a list of its own"

Episode = Ints
"""[steps, 3]: the move, and the numbers of the observation and the reward among the values of
their `Evidence`, or -1."""


def encode(tables: Tables, episodes: Any) -> list[Episode]:
    if not _is_series(episodes):
        raise ValueError(f"episodes must be a list of episodes, not {shown(episodes)}")
    moves: list[int] = []
    lengths = []
    seen: dict[tuple[int, int], list[tuple[int, Floats]]] = {}
    for index, episode in enumerate(episodes):
        if not _is_series(episode):
            raise ValueError(f"episode {index} must be a list of steps, not {shown(episode)}")
        steps = list(episode)
        lengths.append(len(steps))
        for at, step in enumerate(steps):
            try:
                move, values = _read_step(tables, step, is_last=at == len(steps) - 1)
            except ValueError as error:
                raise ValueError(f"episode {index}, step {at}: {error}") from None
            for role, row in values.items():
                seen.setdefault((role, move // 2), []).append((len(moves), row))
            moves.append(move)
    table = np.full((len(moves), 3), -1)
    table[:, 0] = moves
    for (role, action), pairs in seen.items():
        places, rows = zip(*pairs, strict=True)
        table[places, 1 + role] = tables.evidence(ROLES[role], action).values.add(np.array(rows))
    return np.split(table, np.cumsum(lengths))[:-1]


def _read_step(tables: Tables, step: Any, is_last: bool) -> tuple[int, dict[int, Floats]]:
    if not (isinstance(step, tuple | list | np.ndarray) and 2 <= len(step) <= 4):
        raise ValueError(f"a step must be {_STEP}, not {shown(step)}. {_SINGLE}")
    padded: list[Any] = [*step, None, None]
    name, observation, reward, done = padded[:4]
    action = tables.typical.action_index(name.tolist() if hasattr(name, "tolist") else name)
    can_end = tables.typical.terminal is not None
    if done is None:
        done = can_end and observation is None
    elif label(done) not in (0, 1):
        raise ValueError(f"done must be True or False, not {shown(done)}")
    if done and not can_end:
        raise ValueError("it is marked done, but the model has no terminal states")
    if done and not is_last:
        raise ValueError(
            "the episode ends here, but more steps follow. For an observation that is only "
            "missing, give (action, None, reward, False)"
        )
    given = enumerate((None if done else observation, reward))
    rows = {r: _row(tables.evidence(ROLES[r], action), x) for r, x in given if x is not None}
    return 2 * action + bool(done), rows


def _row(evidence: Evidence, value: Any) -> Floats:
    if not evidence.layout.fields:
        raise ValueError("this action always ends the episode: give None as its observation")
    try:
        row = evidence.layout.row(value)
    except ValueError as error:
        raise ValueError(f"{error}. None stands for one that is missing") from None
    if not all(map(math.isfinite, row.tolist())):
        raise ValueError(f"{evidence.layout.what} must be finite, not {shown(value)}")
    return row


def _is_series(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | set)


def by_evidence(tables: Tables, steps: Episode) -> Iterator[tuple[Evidence, Ints, Ints]]:
    """Each `Evidence` that the steps hold: where it comes, and the number of its value there."""
    actions = steps[:, 0] // 2
    for column, role in enumerate(ROLES, 1):
        given = steps[:, column] >= 0
        for action in np.flatnonzero(np.bincount(actions[given])).tolist():
            places = np.flatnonzero(given & (actions == action))
            yield tables.evidence(role, action), places, steps[places, column]


def lay_out(
    tables: Tables, episodes: Sequence[Episode], weights: Floats
) -> tuple[forward.Block, list[tuple[Evidence, Floats]]]:
    """The episodes for the kernels, and the distinct values whose lines follow the dynamics."""
    joined = np.concatenate(episodes)
    steps = np.full((len(joined), 5), -1)
    steps[:, forward.MOVE] = joined[:, 0]
    lines, needs = [np.array([len(tables.sources)])], []
    for evidence, places, numbers in by_evidence(tables, joined):
        distinct, which = np.unique(numbers, return_inverse=True)
        steps[places, evidence.column] = lines[-1][-1] + evidence.cells * which
        lines.append(lines[-1][-1] + evidence.cells * np.arange(1, len(distinct) + 1))
        needs.append((evidence, evidence.values.rows[distinct]))
    bounds = np.cumsum([0, *map(len, episodes)])
    return forward.Block(steps, bounds, np.ascontiguousarray(weights), np.concatenate(lines)), needs
