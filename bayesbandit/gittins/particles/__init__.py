"""Indices of any Pyro program, from the particles of its posterior."""
