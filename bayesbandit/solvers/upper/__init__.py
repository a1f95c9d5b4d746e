"""The upper bound of a point-based search: Q-values at beliefs, interpolated between them."""
