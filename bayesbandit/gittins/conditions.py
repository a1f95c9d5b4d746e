"""When a model's arms have Gittins indices."""

from collections.abc import Mapping
from typing import Any

from bayesbandit.inference.closed_forms.base import ClosedForm
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.values import listed, number, shown

_REMEDY = "Use Thompson, BayesUCB or InformationDirected"


def as_future(future: Any) -> dict[str, float]:
    """The columns of the pulls to come, from what a user gave."""
    if not isinstance(future, Mapping | None):
        raise ValueError(f"future must be a dict of the model's columns, not {shown(future)}")
    return {name: number(value, f"the future {name!r}") for name, value in (future or {}).items()}


def check_has_indices(posterior: Posterior, future: Mapping[str, float]) -> None:
    """Its arms must be independent, and what their next pulls teach must be known."""
    if posterior.contextual:
        raise ValueError(
            "Gittins indices do not apply to a contextual model: the theorem needs independent "
            "arms that change only when pulled, and here their values change with the features. "
            + _REMEDY
        )
    if not posterior.independent:
        raise ValueError(
            "Gittins indices do not apply to a joint model (one that takes `arm`): the theorem "
            f"needs independent arms, and here one arm's rewards teach about the others. {_REMEDY}"
        )
    if future and isinstance(posterior, ClosedForm):
        raise ValueError("a closed form's pull is one trial: for future=, write it as a program")
    if unknown := future.keys() - {*posterior.columns, *posterior.optional_columns}:
        raise ValueError(f"future has {listed(unknown)}, but the model has no such column")
    if missing := [name for name in posterior.columns if name != "trials" and name not in future]:
        raise ValueError(
            f"an index depends on what the column {missing[0]!r} will be in future rows: "
            f"say so, as in future={{{missing[0]!r}: 1}}"
        )
