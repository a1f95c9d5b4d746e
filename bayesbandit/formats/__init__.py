"""POMDP files: Cassandra's .pomdp and APPL's .pomdpx, plain or gzipped."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
