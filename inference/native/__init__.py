"""What fast kernels need and numba lacks: shared structs, atomics, SIMD and quick compiling."""
