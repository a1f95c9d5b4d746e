"""Live experiments: a bandit that many processes share through a journal in a database.

    Experiment   experiment.py   the public methods
      Decider    deciding.py     a decision: catch up, choose, record
      Reporter   reporting.py    a reward: look up, `Screen`, record (the rules are in outcomes.py)
    Replica      replica.py      this worker's bandit, which learns only from the journal
      Standby    standby.py      an older copy, which decides while particles are busy
      Snapshots  snapshots.py    saved bandits, to open from
    Journal      journal.py      the decisions and the entries, in SQL (tables: schema.py)
    Database     database.py     connections, transactions and retries

Each uses only those below it.
"""

import importlib.util

import lazy_loader

if importlib.util.find_spec("sqlalchemy") is None:
    raise ImportError(
        "experiments need SQLAlchemy: pip install 'bayesbandit[database]', or "
        "'bayesbandit[postgres]' for PostgreSQL"
    )

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
