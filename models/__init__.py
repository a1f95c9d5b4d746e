"""What the world might be: reward models and POMDPs, as Pyro programs and as data."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
