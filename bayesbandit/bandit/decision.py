"""What a bandit hands out, and takes back with the reward."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Decision:
    arm: Any
    features: Any = None
    """A copy of the context: an array, or a dict where the features have names."""
    propensity: float | None = None
    """The chance that this arm was chosen, if the bandit was asked for propensities."""


def arms_and_features(arms: Any, features: Any) -> tuple[Any, Any]:
    """Those of a list of decisions, unless `features` are given; anything else as it is."""
    if not (
        isinstance(arms, (list, tuple)) and arms and all(isinstance(a, Decision) for a in arms)
    ):
        return arms, features
    if features is None and arms[0].features is not None:
        features = [decision.features for decision in arms]
    return [decision.arm for decision in arms], features
