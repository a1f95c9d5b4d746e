"""From a reward model, an ordinary Pyro program, to functions of many particles and rows.

`contract` finds out what the program's sites are; `density` writes its log density and values
for one particle; `batched` runs those for many; `reward_program` puts them together, and holds
them against plain Pyro.
"""
