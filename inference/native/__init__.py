"""The few things that the solvers need and numba lacks: shared structs, atomics and SIMD."""
