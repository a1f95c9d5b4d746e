"""The posterior over a POMDP's unknown parameters, from logged episodes.

`parameters` is the prior. `ways` scores each of the four programs under any parameters, `tables`
lays those scores out, and `chances` computes them for many particles. `forward` sums the hidden
states out, which makes `target` a likelihood for the SMC engine with an episode as a row.
`fit` takes episodes in by tempering, or by a `leap` to the modes that `peaks` finds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
