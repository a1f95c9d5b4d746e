"""Policies: a posterior, counts and randomness in, a score for each arm out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
