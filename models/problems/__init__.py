"""Well-known POMDPs, written as Pyro programs."""

from bayesbandit.models.problems.light_dark import LightDark
from bayesbandit.models.problems.machine_maintenance import MachineMaintenance
from bayesbandit.models.problems.rock_sample import RockSample
from bayesbandit.models.problems.tiger import Tiger

__all__ = ["LightDark", "MachineMaintenance", "RockSample", "Tiger"]
