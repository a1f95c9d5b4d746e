"""Runs a POMDP's programs, which are written for one state, on many states at once.

`layout` holds states as rows of numbers, `batching` vectorises the code, and `program` takes rows
through it. At the sample `sites`, a handler draws, lists every outcome (`enumeration`), or scores
given values (`likelihood`, `replay`). Where it can, `traced` does that without Pyro or torch.
`simulator` is all this behind the `Simulator` interface.
"""
