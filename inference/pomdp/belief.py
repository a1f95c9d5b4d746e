from bayesbandit.inference.pomdp.beliefs.base import Belief as Belief
