"""Solved policies in use: running, evaluating, saving and exporting them.

`Solution` offers all of this as methods.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
