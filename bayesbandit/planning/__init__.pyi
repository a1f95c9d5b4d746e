from .adaptive import bayes_adaptive as bayes_adaptive
from .policy_value import PolicyValues as PolicyValues
from .policy_value import policy_values as policy_values
from .thompson import Plan as Plan
from .thompson import ThompsonPlanner as ThompsonPlanner
