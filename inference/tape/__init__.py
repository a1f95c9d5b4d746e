"""Takes torch out of the hot loop.

A function of one particle and one row runs once under `recorder`, which turns its tensor
operations into a `graph` of scalar ones. `derivatives` extends the graph by its gradient.
`schedule` hoists what depends only on the particle, or only on the row, and emits a tape, which
the `machine` runs for many particles side by side. The machine is compiled once for all models,
so a new model costs milliseconds and needs no compiler.
"""
