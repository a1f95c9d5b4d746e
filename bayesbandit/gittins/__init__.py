"""Gittins indices: of closed-form models, of any Pyro program and of Markov chains."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
