from .alpha_vectors import AlphaVectors as AlphaVectors
from .methods import solve as solve
from .solution import Solution as Solution
