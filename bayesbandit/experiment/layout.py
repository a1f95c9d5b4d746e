"""The arms and the features' names and levels: what workers must agree on besides the rewards.

A change is an entry in the journal, so it reaches every worker at the same place among the rows.
"""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.contexts import as_context
from bayesbandit.bandit.descriptions import with_tuples
from bayesbandit.bandit.features import Encoder
from bayesbandit.experiment.journal import Entry
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.posterior import Posterior

ADD_ARM, RETIRE_ARM, FEATURES = "add_arm", "retire_arm", "features"

Change = tuple[str, dict[str, Any]]
"""An entry's kind and content."""


@dataclass(frozen=True, eq=False)
class Layout:
    arms: Arms
    encoder: Encoder

    @classmethod
    def of(cls, bandit: Bandit) -> Self:
        return cls(bandit.state.arms, bandit.state.encoder)

    def after(self, kind: str, content: dict[str, Any]) -> Self:
        if kind == FEATURES:
            encoder = dataclasses.replace(self.encoder, slots=content["slots"])
            return dataclasses.replace(self, encoder=encoder)
        if kind == RETIRE_ARM:
            return dataclasses.replace(self, arms=self.arms.retiring(content["arm"]))
        return dataclasses.replace(self, arms=self.arms.adding(content["arm"], content["features"]))

    def adding(self, name: Any, features: Any) -> Change | None:
        """None if the arm is already in play as described, as when every worker adds it."""
        arms, index = self.arms, self.arms.indices.get(name)
        if index is not None and features is not None and arms.features is not None:
            if not np.array_equal(arms.encoder.encode_one(features)[0], arms.features[index]):
                raise ValueError(f"the arm {name!r} already exists, with other features")
            features = None
        if index is not None and index not in arms.retired and features is None:
            return None
        encoder = arms.adding(name, features).encoder
        values = None if features is None else values_of(as_context(features), encoder.names)
        return ADD_ARM, {"arm": name, "features": values}

    def retiring(self, name: Any) -> Change | None:
        index = self.arms.index(name)
        return None if index in self.arms.retired else (RETIRE_ARM, {"arm": self.arms.names[index]})

    def seeing(self, features: Any, many: bool) -> Change | None:
        """The change that contexts need if they are the first, or have a category's new level."""
        encoder = (self.encoder.encode_many if many else self.encoder.encode_one)(features)[1]
        return None if encoder is self.encoder else (FEATURES, {"slots": encoder.slots})

    def prior(self, model: Any) -> Posterior:
        return make_posterior(model, len(self.arms.names), self.arms.features)

    def check(self, model: Any, settings: Mapping[str, Any]) -> None:
        """Raise if `model` cannot run in this layout, which would stop every worker for good, or
        cannot take the default outcome."""
        prior, width = self.prior(model), self.encoder.width
        if width is None and prior.contextual:
            return
        context = {} if width is None else {"features": np.ones(width)}
        prior.mean_values(context.get("features"))
        if settings["default"] is not None:
            reward, values = settings["default"]
            columns = dict(zip(settings["columns"], json.loads(values or "[]"), strict=True))
            try:
                prior.update_one(0, {"reward": reward, **columns, **context})
            except ValueError as error:
                raise ValueError(f"the default for a timeout does not do: {error}") from None


def read_change(entry: Entry) -> Change:
    return entry.kind, {key: with_tuples(value) for key, value in json.loads(entry.content).items()}


def apply_change(bandit: Bandit, kind: str, content: dict[str, Any]) -> None:
    if kind == ADD_ARM:
        bandit.add_arm(content["arm"], content["features"])
    elif kind == RETIRE_ARM:
        bandit.retire_arm(content["arm"])
    else:
        bandit.state.use_encoder(Layout.of(bandit).after(kind, content).encoder)


def values_of(context: Any, names: list[Any]) -> list[Any]:
    """A context as it is stored: its values in the order of the `names`."""
    return [context[name] for name in names] if type(context) is dict else context.tolist()
