"""Reward models by name, for every command that takes --model."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayesbandit import models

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


def _letters(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")
