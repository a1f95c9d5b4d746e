"""How far the value of a table of bins may be off, since their chances were sampled."""

import numpy as np

from bayesbandit.solvers.sampled.bins.sensors import FOLDS, Sensor
from bayesbandit.solvers.solution import Solution

_VISITS = 2000
_SPACING = 7  # of the visits at which the slope, the dear part, is taken


def standard_error(solution: Solution, sensors: list[Sensor], rng: np.random.Generator) -> float:
    """Of the coarse table's value, from its slope in the bins' chances and their spread by fold.

    The slope is averaged over the beliefs of simulated episodes, each with its discount.
    """
    table, horizon = solution.model, solution.horizon
    stages = [stage.dense() for stage in solution.stages] + [np.zeros((1, table.n_states))]
    slopes = [np.zeros_like(each.coarse) for each in sensors]
    backwards = [matrix.T.tocsr() for matrix in table.transitions]
    belief, step, episodes = table.initial, 0, 1
    for visit in range(_VISITS):
        now, later = (step, step + 1) if horizon else (0, 0)
        action = solution.stages[now].actions[(stages[now] @ belief).argmax()]
        ahead = backwards[action] @ belief * ~table.terminal
        joint = ahead[:, None] * sensors[action].coarse
        if visit % _SPACING == 0:
            best = stages[later][(stages[later] @ joint).argmax(axis=0)]
            slopes[action] += _SPACING * table.discount * ahead[:, None] * best.T
        chances, step = joint.sum(axis=0), step + 1
        if step == horizon or rng.random() >= table.discount * chances.sum():
            belief, step, episodes = table.initial, 0, episodes + 1
        else:
            seen = rng.choice(len(chances), p=chances / chances.sum())
            belief = joint[:, seen] / chances[seen]
    shifts = sum(
        ((s.folds - s.coarse) * g).sum(axis=(1, 2)) for s, g in zip(sensors, slopes, strict=True)
    )
    return float(np.sqrt(np.mean(shifts**2) / (FOLDS - 1))) / max(episodes - 1, 1)
