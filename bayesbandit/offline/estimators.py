"""A fixed policy's mean reward, from a log with propensities.

A row's weight w is the policy's chance of the logged arm over the chance that the arm had.
"ips" averages w * reward (Horvitz and Thompson 1952). "snips" divides that by the mean weight
(Swaminathan and Joachims 2015). "dr" weights only what a reward model leaves unexplained (Dudik,
Langford and Li 2011). All three are means of independent terms, guess + w * (reward - prediction),
which gives them one kind of interval.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayesbandit.inference.values import check_level
from bayesbandit.inference.weights import effective_size
from bayesbandit.models.arrays import Floats
from bayesbandit.offline.estimate import Estimate
from bayesbandit.offline.intervals import mean_interval
from bayesbandit.offline.logged import LARGEST, Logged
from bayesbandit.offline.regression import cross_fit
from bayesbandit.offline.targets import as_target

METHODS = ("ips", "snips", "dr")


def evaluate_policy(
    policy: Any,
    arms: Any,
    rewards: Any,
    propensities: Any,
    features: Any = None,
    *,
    method: str | None = None,
    model: Callable[..., Any] | None = None,
    among: Any = None,
    level: float = 0.95,
    seed: Any = 0,
    **columns: Any,
) -> Estimate:
    """What `policy` would have earned a decision, or why the log cannot tell.

    The policy is "uniform" (over `among`, or else the log's arms), an arm, a dict of chances by
    arm, an arm for each row, a DataFrame of chances with a column for each arm, a function from a
    row's features to an arm or a dict, or a Bandit as it stands. `method` is "dr" if there is a
    `model`, and otherwise "snips". The model's own columns go by keyword.
    """
    method = method or ("snips" if model is None else "dr")
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if model is None and columns:
        raise ValueError(f"unknown argument {next(iter(columns))!r}: only a model takes columns")
    check_level(level)
    log = Logged.of(arms, rewards, propensities, among, columns)
    target = as_target(policy, log, among, features)
    log = target.log
    weights = target.of_logged_arms() / np.maximum(log.propensity, 1 / LARGEST)
    estimate = partial(Estimate, method, len(log), effective_size(weights), level)
    if objection := log.objection(weights, target.shares()):
        return estimate(declined=objection)
    if method == "dr":
        predictions, guesses = cross_fit(target, model, features, seed)
    elif method == "snips":
        weights /= weights.mean()
        predictions = guesses = np.full(len(log), weights @ log.reward / len(log))
    else:
        predictions = guesses = np.zeros(len(log))
    terms = guesses + weights * (log.reward - predictions)
    return estimate(*bounded_mean(terms, weights, float(guesses.mean()), log.reward, level))


def bounded_mean(
    terms: Floats, weights: Floats, guess: float, rewards: Floats, level: float
) -> tuple[float, float, float]:
    """The mean and its interval, which allows for one more row of the policy's with the most
    extreme of all the log's `rewards`: its own rows may have missed the large ones."""
    usual_weight = np.median(weights[weights > 0])
    least, most = (guess + usual_weight * (end - guess) for end in (rewards.min(), rewards.max()))
    mean, (lower, upper) = float(terms.mean()), mean_interval(terms, least, most, level)
    return mean, max(lower, 0.0) if min(rewards.min(), mean) >= 0 else lower, upper
