from .engines import make_posterior as make_posterior
from .posterior import Posterior as Posterior
from .rows import Rows as Rows
