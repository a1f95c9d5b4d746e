"""Metropolis moves, which spread resampled particles without changing their distribution."""
