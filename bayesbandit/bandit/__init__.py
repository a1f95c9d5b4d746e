"""The bandit, from the outside in.

    Bandit    bandit.py   the public methods, and the lock
    State     state.py    users' names and features: `Arms`, `Encoder`; and the policy
    Learner   learner.py  indices and vectors: the posterior, counts, `Clock` and `History`

`tables.py` and `saving.py` read a `State`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
