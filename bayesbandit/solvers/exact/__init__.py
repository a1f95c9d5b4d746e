"""Exact value iteration by incremental pruning."""

from bayesbandit.solvers.exact.iteration import solve_exact

__all__ = ["solve_exact"]
