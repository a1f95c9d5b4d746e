"""The built-in model that suits a log's rewards, for a user who names none."""

import numpy as np

from bayesbandit.models.arrays import Floats, Ints

_MANY_ZEROS = 0.2
_LEAST_AMOUNT = 5
"""Whole numbers that jump from 0 to this or more are amounts, not counts."""
_LARGE_COUNT = 100
"""From this mean on, counts are as good as normal."""
_POISSON_DISPERSION = (0.7, 1.2)
"""Variance over mean. Below it lie ratings and the like, which are no counts."""
_LONG_TAIL, _OUTLIERS = 2.5, 8
"""A skewness and a kurtosis; an exponential has 2 and 9, a normal 0 and 3."""


def suggest_model(arms: Ints, rewards: Floats, trials: bool, features: bool) -> tuple[str, str]:
    """Its name, and the reason."""
    if trials or np.isin(rewards, (0, 1)).all():
        reason = "the rewards are successes out of trials" if trials else "every reward is 0 or 1"
        return "logistic" if features else "bernoulli", reason
    if features:
        return "linear", "the rewards are numbers, with features"
    means = (np.bincount(arms, rewards) / np.maximum(np.bincount(arms), 1))[arms]
    squares = (rewards - means) ** 2
    if rewards.min() >= 0:
        are_whole, zeros = (rewards == np.floor(rewards)).all(), (rewards == 0).mean()
        are_amounts = not are_whole or np.quantile(rewards[rewards > 0], 0.1) >= _LEAST_AMOUNT
        if zeros >= _MANY_ZEROS and are_amounts:
            return "revenue", "many rewards are 0, and the others are amounts"
        if are_whole and means.mean() < _LARGE_COUNT:
            dispersion = (squares / np.maximum(means, 1e-12)).mean()
            if dispersion > _POISSON_DISPERSION[1]:
                return "negative-binomial", "the rewards are counts that vary more than Poisson's"
            if dispersion > _POISSON_DISPERSION[0]:
                return "poisson", "the rewards are counts"
        if (squares * (rewards - means)).mean() > _LONG_TAIL * squares.mean() ** 1.5:
            return "revenue", "the rewards are amounts with a long upper tail"
    if (squares**2).mean() > _OUTLIERS * squares.mean() ** 2:
        return "student-t", "the rewards have outliers"
    return "normal", "the rewards are numbers without outliers"
