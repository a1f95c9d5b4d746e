"""The belief that an episode starts with."""

from numbers import Real
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.beliefs.base import Belief
from bayesbandit.inference.pomdp.beliefs.exact import (
    ExactBelief,
    LikelihoodFilter,
    TableFilter,
    showing,
)
from bayesbandit.inference.pomdp.beliefs.particle import ParticleBelief
from bayesbandit.inference.pomdp.errors import (
    ImpossibleObservation,
    NotFinite,
    ObservationsNotFinite,
)
from bayesbandit.inference.pomdp.simulators import Model, derived, simulator
from bayesbandit.inference.pomdp.tabulation import tabulate, tabulate_states
from bayesbandit.models.pomdp import POMDP


def initial_belief(
    model: Model, particles: int | None = None, seed: int | None = None, visible: Any = None
) -> Belief:
    """The belief before the first action: exact, or made of `particles` if that is given.

    The exact filter needs finitely many states, and takes any observations. The particle filter
    takes any programs; `seed` fixes its draws in all later updates too. `visible` is the fully
    observed part of the first state, for a table that has one.
    """
    if particles is not None:
        if isinstance(particles, bool) or not isinstance(particles, Real) or particles % 1 != 0:
            raise ValueError(f"particles must be a whole number, not {particles!r}")
        if not 1 <= particles <= 10**8:
            raise ValueError(f"particles must be 1 or more, up to 10**8, not {particles!r}")
        return ParticleBelief.at_start(model, int(particles), seed, visible)
    try:
        rule = exact_filter(model)
    except NotFinite as error:
        raise NotFinite(f"there is no exact belief, so pass particles=10_000: {error}") from None
    states = np.flatnonzero(rule.table.initial).astype(np.int32)
    probs = rule.table.initial[states]
    if visible is not None:
        states, probs, _ = showing(rule.table, (states, probs), visible)
        if not len(states):
            raise ImpossibleObservation(f"no initial state has the visible part {visible!r}")
    return ExactBelief(rule, (states, probs))


def exact_filter(model: Model) -> TableFilter:
    def make() -> TableFilter:
        try:
            return TableFilter(tabulate(model))
        except ObservationsNotFinite:
            assert isinstance(model, POMDP)
            return LikelihoodFilter(tabulate_states(model), simulator(model))

    return derived(model, "filter", make)
