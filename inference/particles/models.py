"""Keep a built-in model's open units in step with the rewards, and tell models apart."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.models.arrays import Floats
from bayesbandit.models.reward_model import RewardModel

Model = Callable[..., Any]


def has_open_units(model: Model) -> bool:
    return isinstance(model, RewardModel) and None in vars(model).values()


def scaled(model: Any, arguments: Arguments, lines: Floats) -> Any:
    """`model` in the units of `lines`. Distinct rewards are used, which merging leaves the same."""
    features = [lines[:, len(arguments.scalars) :]] if arguments.contextual else []
    return model.scaled_to(np.unique(lines[:, 0]), *features)


def describe(model: Model) -> str:
    """A built-in model's name and settings; a program is known by its results instead."""
    if not isinstance(model, RewardModel):
        return json.dumps(["a Pyro program", {}])
    settings = {
        name: None if value is None else np.asarray(value, np.float64).tolist()
        for name, value in vars(model).items()
    }
    return json.dumps([type(model).__name__, settings])


def with_settings(model: Any, description: str) -> Model:
    """`model`, with what it leaves open as in `description`."""
    if not has_open_units(model):
        return model
    settings = json.loads(description)[1]
    names = [name for name, value in vars(model).items() if isinstance(value, float | None)]
    return dataclasses.replace(model, **{name: settings[name] for name in names})
