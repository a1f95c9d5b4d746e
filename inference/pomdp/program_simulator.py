from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator as ProgramSimulator
