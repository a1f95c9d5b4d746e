"""Finite states, with observations that cannot be listed and so are put into bins."""
