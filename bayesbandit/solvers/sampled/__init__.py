"""Solving programs whose observations or states cannot be listed, from samples of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
