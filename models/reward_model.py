"""The base of the built-in reward models."""

from dataclasses import dataclass
from typing import Self

from bayesbandit.models.arrays import Floats


@dataclass(frozen=True)
class RewardModel:
    """A Pyro program with settings: `__call__` is the program, the fields are its priors.

    Subclasses import torch inside `__call__` where a closed form lets users do without it.
    """

    def scaled_to(self, rewards: Floats) -> Self:
        """This model with the units that the user left open taken from `rewards`, of all arms."""
        return self

    def is_close_to(self, other: Self) -> bool:
        """Whether two results of `scaled_to` differ too little to be worth a refit."""
        return self == other
