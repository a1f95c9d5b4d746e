from .alpha_vectors import AlphaVectors as AlphaVectors
from .initial_bounds import blind_bound as blind_bound
from .initial_bounds import fast_informed_bound as fast_informed_bound
from .initial_bounds import qmdp_bound as qmdp_bound
from .methods import solve as solve
from .solution import Solution as Solution
