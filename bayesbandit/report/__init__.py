"""A bandit's results for people who do not run Python: a page, and a table for a spreadsheet."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
