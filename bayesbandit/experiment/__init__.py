"""Live experiments: a bandit that many processes share through a journal in a database."""

import importlib.util

import lazy_loader

if importlib.util.find_spec("sqlalchemy") is None:
    raise ImportError(
        "experiments need SQLAlchemy: pip install 'bayesbandit[database]', or "
        "'bayesbandit[postgres]' for PostgreSQL"
    )

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
