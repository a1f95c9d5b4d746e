"""Reward models by name, for every command that takes --model."""

import inspect
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bayesbandit import models
from bayesbandit.models.arrays import Floats, Ints

MODELS = {
    "bernoulli": "BetaBernoulli",
    "poisson": "GammaPoisson",
    "normal": "Normal",
    "student-t": "StudentT",
    "revenue": "Revenue",
    "negative-binomial": "NegativeBinomial",
    "waiting-time": "WaitingTime",
    "hierarchical": "HierarchicalClicks",
    "linear": "Linear",
    "logistic": "Logistic",
}
MODEL_HELP = f"One of {', '.join(MODELS)}; or FILE.py:FUNCTION for a Pyro program."

_SUPPLIED = ("reward", "arm", "n_arms", "features", "arm_features")


def find_model(name: str) -> Callable[..., Any]:
    """A built-in model with its default priors, or the program FILE.py:FUNCTION."""
    letters = _letters(name)
    for known, kind in MODELS.items():
        if letters in (_letters(known), kind.lower()):
            return getattr(models, kind)()
    file, _, function = name.rpartition(":")
    if not file.lower().endswith(".py"):
        raise ValueError(f"unknown model {name!r}. {MODEL_HELP}")
    if not Path(file).is_file():
        raise ValueError(f"the model's file {file} does not exist")
    # As for a script, the file may import its neighbours.
    sys.path.append(str(Path(file).resolve().parent))
    try:
        defined = runpy.run_path(file)
    except Exception as error:
        raise ValueError(f"running {file} failed: {type(error).__name__}: {error}") from error
    if not callable(defined.get(function)):
        raise ValueError(f"{file} defines no function {function!r}")
    return defined[function]


def columns_of(model: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The columns that a program needs besides the reward, and those that it may take."""
    own = [
        parameter
        for parameter in inspect.signature(getattr(model, "forward", model)).parameters.values()
        if parameter.name not in _SUPPLIED
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    needed = [parameter.name for parameter in own if parameter.default is parameter.empty]
    # A default in a user's program is a setting, which no column of a log should override.
    is_built_in = isinstance(model, models.RewardModel)
    return needed, [item.name for item in own if is_built_in and item.name not in needed]


def suggest_model(arms: Ints, rewards: Floats, trials: bool, features: bool) -> tuple[str, str]:
    """The name of a model that suits these rewards, and the reason."""
    if trials or np.isin(rewards, (0, 1)).all():
        reason = "the rewards are successes out of trials" if trials else "every reward is 0 or 1"
        return "logistic" if features else "bernoulli", reason
    if features:
        return "linear", "the rewards are numbers, with features"
    means = (np.bincount(arms, rewards) / np.maximum(np.bincount(arms), 1))[arms]
    squares = (rewards - means) ** 2
    if rewards.min() >= 0:
        whole, zeros = (rewards == np.floor(rewards)).all(), (rewards == 0).mean()
        if zeros >= 0.2 and (not whole or np.quantile(rewards[rewards > 0], 0.1) >= 5):
            return "revenue", "many rewards are 0, and the others are amounts"
        if whole and means.mean() < 100:
            dispersion = (squares / np.maximum(means, 1e-12)).mean()
            if dispersion > 1.2:
                return "negative-binomial", "the rewards are counts that vary more than Poisson's"
            if dispersion > 0.7:
                return "poisson", "the rewards are counts"
        if (squares * (rewards - means)).mean() > 2.5 * squares.mean() ** 1.5:
            return "revenue", "the rewards are amounts with a long upper tail"
    if (squares**2).mean() > 8 * squares.mean() ** 2:
        return "student-t", "the rewards have outliers"
    return "normal", "the rewards are numbers without outliers"


def _letters(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")
