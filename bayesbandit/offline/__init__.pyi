from .estimate import Estimate as Estimate
from .estimators import METHODS as METHODS
from .estimators import evaluate_policy as evaluate_policy
from .rejection import replay as replay
