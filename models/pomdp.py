"""A POMDP written as four Pyro programs."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

# What each program is given by position, and the one further argument it may declare by name.
_SIGNATURES = {
    "initial": ((), None),
    "transition": (("state", "action"), None),
    "observation": (("state", "action"), "previous_state"),
    "reward": (("state", "action"), "next_state"),
    "terminal": (("state",), None),
}


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """A partially observed decision problem. Each program is written for one state.

    initial()                    The first state.
    transition(state, action)    The next state.
    observation(state, action)   What is seen of the state after the action. It may also declare
                                 `previous_state`.
    reward(state, action)        What the action pays in the state before it. It may also declare
                                 `next_state`.
    actions                      Plain Python values, each allowed in every state.
    discount                     In [0, 1].
    terminal(state)              True for states that end an episode. The step into one pays;
                                 afterwards it absorbs, pays 0 and no other program runs on it.

    A state or an observation is a tensor or a dict of tensors. All randomness comes from
    `pyro.sample`. Tables made from the programs are kept, so what they read must not change.
    """

    initial: Callable[[], Any]
    transition: Callable[..., Any]
    observation: Callable[..., Any]
    reward: Callable[..., Any]
    _: KW_ONLY
    actions: Sequence[Any]
    discount: float
    terminal: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        for role in _SIGNATURES:
            if role != "terminal" or self.terminal is not None:
                self._check_signature(role)
        if not isinstance(self.discount, Real) or not 0 <= float(self.discount) <= 1:
            raise ValueError(f"discount must be a number between 0 and 1, not {self.discount!r}")
        object.__setattr__(self, "discount", float(self.discount))
        object.__setattr__(self, "actions", _checked_actions(self.actions))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.actions)} actions, discount {self.discount:g})"

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    def action_index(self, action: Any) -> int:
        """The position of an action in `actions`."""
        try:
            return self.actions.index(action)
        except ValueError:
            some = ", ".join(map(repr, self.actions[:8])) + ", ..." * (len(self.actions) > 8)
            raise ValueError(f"unknown action {action!r}: expected one of {some}") from None

    def further_argument(self, role: str) -> str | None:
        """`previous_state` or `next_state`, if the program called `role` declares it."""
        name = _SIGNATURES[role][1]
        return name if name in inspect.signature(getattr(self, role)).parameters else None

    def _check_signature(self, role: str) -> None:
        program, (positional, optional) = getattr(self, role), _SIGNATURES[role]
        if not callable(program):
            raise ValueError(f"{role} must be a function, not {program!r}")
        further = self.further_argument(role)
        try:
            inspect.signature(program).bind(*positional, **({further: None} if further else {}))
        except TypeError as error:
            also = f", and may also declare {optional}" if optional else ""
            raise ValueError(f"{role} must take ({', '.join(positional)}){also}: {error}") from None


def _checked_actions(actions: Any) -> tuple[Any, ...]:
    actions = actions.tolist() if hasattr(actions, "tolist") else actions
    if isinstance(actions, str | set | frozenset) or not hasattr(actions, "__iter__"):
        raise ValueError(f"actions must be a list of values, not {actions!r}")
    actions = tuple(actions)
    if not actions:
        raise ValueError("actions is empty")
    for position, action in enumerate(actions):
        if hasattr(action, "shape") and action.shape:
            raise ValueError(f"an action is a plain Python value: use a tuple for {action!r}")
        if actions.index(action) < position:
            raise ValueError(f"actions lists {action!r} twice")
    return actions
