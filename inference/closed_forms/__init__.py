"""Exact posteriors of the conjugate models, from sufficient statistics and without torch."""
