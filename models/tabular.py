"""A finite POMDP as sparse tables: what files are read into and what solvers work on."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayesbandit.models import tables
from bayesbandit.models.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Signals:
    """All that an agent perceives after a step, as one finite variable z.

    `matrices[a][s', z]` is P(z | s', a). Signal z stands for the observation `observation[z]`
    together with the visible label `visible[z]` and the fact `done[z]` of the state reached.
    """

    matrices: tuple[sparse.csr_array, ...]
    observation: Ints
    visible: Ints
    done: Bools

    def __len__(self) -> int:
        return len(self.observation)


class TabularPOMDP:
    """A POMDP with S states, A actions and O observations. The action is always the first axis.

    transitions   A matrices [S, S], dense or sparse: P(s' | s, a). Kept as CSR.
    emissions     A matrices [S, O], dense or sparse: P(o | s', a). Kept as CSR. The row of a state
                  that the action never leads to may be empty.
    rewards       [A, S], or A matrices [S, S] over (s, s'). Kept as expectations [A, S].
    discount      In [0, 1].
    initial       [S]; uniform if left out.
    states, actions, observations
                  Names; 0, 1, ... if left out. Lists become tuples, and other sequences are kept
                  as they are, so that they can make their items on demand.
    terminal      A mask [S] of the states that end an episode.
    visible       Labels [S], 0 and up: the part of each state that the agent always sees, such as
                  the fully observed variables of a .pomdpx file. `visible_names` names the labels.
    copy          False lets the model take over float64 CSR matrices instead of copying them.

    Rows that sum to 1 up to rounding are rescaled. The matrices are float64 with sorted int32
    indices and no stored zeros. Actions given the same matrix share it: treat all as read-only.

    Everything else is reduced to these tables, so an algorithm needs only `transitions`,
    `rewards`, `signals` and `starts`:

    - A terminal state absorbs and pays 0: its rows and rewards are overwritten to say so.
    - Termination and visible labels are folded into the observations in `signals`. Without
      either, `signals.matrices` is `emissions`.
    - They are seen before the first action too: `starts` splits `initial` by them, and the value
      of the problem is the mean of the values of those beliefs.
    - A reset is a row of `transitions` that equals `initial`.
    - An observation that depends on the previous state is drawn during the transition: each state
      is listed once for every observation that can come with it, under the same name, and emits
      that observation with certainty. Names of states may therefore repeat.
    """

    def __init__(
        self,
        transitions: Any,
        emissions: Any,
        rewards: Any,
        *,
        discount: float,
        initial: ArrayLike | None = None,
        states: Sequence[Any] | None = None,
        actions: Sequence[Any] | None = None,
        observations: Sequence[Any] | None = None,
        terminal: ArrayLike | None = None,
        visible: ArrayLike | None = None,
        visible_names: Sequence[Any] | None = None,
        copy: bool = True,
    ) -> None:
        moves = tables.per_action(transitions, "transitions", copy)
        sensors = tables.per_action(emissions, "emissions", copy)
        self.n_actions: int = len(moves)
        self.n_states: int = moves[0].shape[0]
        self.n_observations: int = sensors[0].shape[1]
        tables.check_shapes(moves, (self.n_actions, self.n_states, self.n_states), "transitions")
        tables.check_shapes(
            sensors, (self.n_actions, self.n_states, self.n_observations), "emissions"
        )
        if not 0 <= discount <= 1:
            raise ValueError(f"discount must be between 0 and 1, not {discount}")
        self.discount = float(discount)
        self.states = _names(states, self.n_states, "states", distinct=False)
        self.actions = _names(actions, self.n_actions, "actions")
        self.observations = _names(observations, self.n_observations, "observations")
        self.initial: Floats = tables.distribution(initial, self.n_states, "initial")
        self.terminal: Bools = tables.mask(terminal, self.n_states, "terminal")
        self.visible: Ints = tables.labels(visible, self.n_states, "visible")
        n_labels = int(self.visible.max()) + 1 if visible_names is None else len(visible_names)
        if self.visible.max() >= n_labels:
            raise ValueError(f"visible has labels past the {n_labels} in visible_names")
        self.visible_names = _names(visible_names, n_labels, "visible_names")

        self.transitions = tuple(tables.absorbing(moves, self.terminal))
        self._normalise(self.transitions, "transitions")
        self.emissions = tuple(map(tables.fill_unreached, sensors, self.transitions))
        self._normalise(self.emissions, "emissions")
        self.rewards: Floats = tables.expected_rewards(rewards, self.transitions, copy)
        self.rewards[:, self.terminal] = 0.0

    def _normalise(self, matrices: Sequence[sparse.csr_array], what: str) -> None:
        firsts = {id(matrix): a for a, matrix in reversed(list(enumerate(matrices)))}
        for a in sorted(firsts.values()):
            if fault := tables.normalise(matrices[a]):
                state, cause = fault
                raise ValueError(
                    f"the row of {what} for action {self.actions[a]!r} and state "
                    f"{self.states[state]!r} {cause}"
                )

    def __repr__(self) -> str:
        return (
            f"TabularPOMDP({self.n_states} states, {self.n_actions} actions, "
            f"{self.n_observations} observations, discount {self.discount:g})"
        )

    def action_index(self, action: Any) -> int:
        """The position of an action, given by name."""
        return _position(self.actions, action, "action")

    def observation_index(self, observation: Any) -> int:
        """The position of an observation, given by name."""
        return _position(self.observations, observation, "observation")

    def visible_index(self, visible: Any) -> int:
        """The label of a visible part of the state, given by name."""
        return _position(self.visible_names, visible, "visible value")

    @property
    def seen(self) -> Ints:
        """[S]: the agent always tells apart two states that differ in this number."""
        return 2 * self.visible + self.terminal

    @functools.cached_property
    def signals(self) -> Signals:
        """The observations, joined with what is seen of the state reached."""
        seen, width = self.seen, self.n_observations
        if (seen == seen[0]).all():
            codes, matrices = seen[0] * width + np.arange(width), self.emissions
        else:
            codes, matrices = tables.join_columns(self.emissions, seen)
        return Signals(matrices, codes % width, codes // width // 2, codes // width % 2 == 1)

    @functools.cached_property
    def starts(self) -> tuple[Floats, sparse.csr_array]:
        """The chances [K] and the beliefs [K, S] with which the first action is chosen."""
        support = np.flatnonzero(self.initial)
        _, start = np.unique(self.seen[support], return_inverse=True)
        chances = np.asarray(np.bincount(start, self.initial[support]), np.float64)
        entries = self.initial[support] / chances[start], (start, support)
        return chances, tables.as_csr(sparse.coo_array(entries, (len(chances), self.n_states)))


def _names(
    names: Sequence[Any] | None, count: int, what: str, distinct: bool = True
) -> Sequence[Any]:
    if names is None:
        return range(count)
    if isinstance(names, str) or not hasattr(names, "__len__"):
        raise ValueError(f"{what} must be a sequence of names, not {names!r}")
    if len(names) != count:
        raise ValueError(f"{what} has {len(names)} names, but the tables have {count}")
    if isinstance(names, np.ndarray):
        names = names.tolist()
    if not isinstance(names, list | tuple):
        return names
    if distinct and len(set(map(repr, names))) < count:
        raise ValueError(f"the names in {what} must differ from each other")
    return tuple(names)


def _position(names: Sequence[Any], name: Any, what: str) -> int:
    """Where the names are text, a whole number is taken as a position, as in a .pomdp file."""
    try:
        return names.index(name)
    except ValueError:
        if isinstance(name, Integral) and isinstance(names[0], str) and 0 <= int(name) < len(names):
            return int(name)
    some = ", ".join(repr(names[i]) for i in range(min(len(names), 8)))
    raise ValueError(f"unknown {what} {name!r}: expected one of {some}{', ...' * (len(names) > 8)}")
