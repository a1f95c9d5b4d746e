"""Programs with finitely many states and observations, as exact sparse tables."""

from collections.abc import Callable

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.simulators import Model, derived, simulator
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tabular import TabularPOMDP

MAX_STATES = 1_000_000
MAX_OBSERVATIONS = 10_000


def tabulate(
    model: Model, max_states: int | None = None, max_observations: int | None = None
) -> TabularPOMDP:
    """Enumerate the programs' sample sites, from the initial states outward.

    States and observations come in ascending order. The table is kept with the model, so `solve`
    and `initial_belief` use one that was made under raised limits. A table is returned as it is.

    Raises `NotFinite` at a continuous site, or past `max_states` (a million unless given) or
    `max_observations` (10,000); `ObservationsNotFinite` if the states alone could be listed.
    """
    if isinstance(model, TabularPOMDP):
        return model
    from bayesbandit.inference.pomdp.tabulation.tables import with_observations

    blind = tabulate_states(model, max_states)

    def make(limit: int) -> TabularPOMDP:
        return with_observations(simulator(model), blind, limit)

    return _within(model, "observations", max_observations, MAX_OBSERVATIONS, make)


def tabulate_states(model: POMDP, max_states: int | None = None) -> TabularPOMDP:
    """`tabulate` without the observations, which may then be continuous."""
    from bayesbandit.inference.pomdp.tabulation.tables import blind_table

    def make(limit: int) -> TabularPOMDP:
        return blind_table(simulator(model), limit)

    return _within(model, "states", max_states, MAX_STATES, make)


def _within(
    model: POMDP, what: str, limit: int | None, default: int, make: Callable[[int], TabularPOMDP]
) -> TabularPOMDP:
    """The kept table if it is within `limit`. A refusal is kept too: it may have taken seconds."""
    if limit is not None and not limit >= 1:
        raise ValueError(f"max_{what} must be 1 or more, not {limit!r}")
    kept: dict[str | int, TabularPOMDP | NotFinite] = derived(model, what, dict)
    table = kept.get("table")
    if isinstance(table, TabularPOMDP) and (limit is None or getattr(table, f"n_{what}") <= limit):
        return table
    limit = int(limit or default)
    if isinstance(refusal := kept.get(limit), NotFinite):
        raise type(refusal)(*refusal.args)
    try:
        table = kept["table"] = make(limit)
    except NotFinite as error:
        kept[limit] = type(error)(*error.args)
        raise
    return table
