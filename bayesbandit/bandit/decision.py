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
