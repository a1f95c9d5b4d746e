from .bandit import Bandit as Bandit
from .decision import Decision as Decision
