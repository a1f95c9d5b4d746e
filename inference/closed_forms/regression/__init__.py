"""The numerics behind `LinearPosterior`. Start with `regressions.py`."""
