from bayesbandit.inference.pomdp.programs.enumeration import expectation as expectation
