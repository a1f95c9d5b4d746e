"""Moved."""

from bayesbandit.solvers.sampled.wandering import wander as wander
