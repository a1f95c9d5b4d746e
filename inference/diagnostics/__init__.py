"""Checks of a posterior that need only draws, or a target to draw from."""
