"""Whether a bandit's model and posterior can be trusted, before any data and after."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
