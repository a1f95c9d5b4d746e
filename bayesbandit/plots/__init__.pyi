from .regret import plot_regret as plot_regret
from .solutions import plot_alphas as plot_alphas
from .solutions import plot_bounds as plot_bounds
