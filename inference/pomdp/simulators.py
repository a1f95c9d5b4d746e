"""The simulator of either type of POMDP, and a place to keep what is derived from a model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from bayesbandit.inference.pomdp.simulation import Simulator
from bayesbandit.inference.pomdp.table_simulator import TableSimulator
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tabular import TabularPOMDP

if TYPE_CHECKING:
    from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator

Model = POMDP | TabularPOMDP
Value = TypeVar("Value")


def derived(model: Model, name: str, make: Callable[[], Value]) -> Value:
    """`make()`, computed once and kept for as long as the model lives."""
    if not isinstance(model, Model):
        raise ValueError(f"expected a POMDP or a TabularPOMDP, not {model!r}")
    kept = vars(model).get("_derived")
    if kept is None or kept.owner is not model:  # a shallow copy must not share them
        kept = vars(model)["_derived"] = _Derived()
        kept.owner = model
    if name not in kept:
        kept[name] = make()
    return kept[name]


class _Derived(dict[str, Any]):
    owner: Any = None

    def __reduce__(self) -> Any:
        """A model that is copied or sent to another process derives these anew."""
        return _Derived, ()


@overload
def simulator(model: TabularPOMDP) -> TableSimulator: ...
@overload
def simulator(model: POMDP) -> "ProgramSimulator": ...
def simulator(model: Model) -> Simulator:
    """Batched `initial`, `step` and `log_likelihood`. Only programs need torch."""

    def make() -> Simulator:
        if isinstance(model, TabularPOMDP):
            return TableSimulator(model)
        from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator

        return ProgramSimulator(model)

    return derived(model, "simulator", make)
