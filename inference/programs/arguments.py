"""What a program asks for, and the table of numbers that carries it: a line for each row."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from bayesbandit.models.arrays import Floats
from bayesbandit.models.reward_model import RewardModel

_RESERVED = ("reward", "arm", "n_arms", "features", "arm_features")


@dataclass(frozen=True)
class Arguments:
    """A line holds the `scalars` in order, and then the features."""

    declared: frozenset[str]
    required: tuple[str, ...]
    optional: Mapping[str, float]
    n_arms: int
    arm_features: Floats | None
    n_features: int = 0
    dtypes: Mapping[str, torch.dtype] = field(default_factory=dict)
    """For the columns that the program wants as booleans or integers."""

    @classmethod
    def of(cls, model: Callable[..., Any], n_arms: int, arm_features: Floats | None) -> Self:
        function = model.forward if isinstance(model, torch.nn.Module) else model
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        if "reward" not in defaults:
            raise ValueError("the model needs an argument named `reward`, for the observed rewards")
        if "context" in defaults:
            raise ValueError("Pyro reserves the argument name `context`: call it `features`")
        if arm_features is not None and "arm_features" not in defaults:
            raise ValueError("arm_features were given, but the model declares no such argument")
        if arm_features is None and defaults.pop("arm_features", None) is inspect.Parameter.empty:
            raise ValueError("the model declares `arm_features`: give them, a row for each arm")
        others = {name: default for name, default in defaults.items() if name not in _RESERVED}
        required = tuple(name for name in others if others[name] is inspect.Parameter.empty)
        # A user's default is a setting; that of a built-in model is a column that may be left out.
        optional: list[str] = (
            sorted(set(others) - set(required)) if isinstance(model, RewardModel) else []
        )
        optional_values = {name: float(others[name]) for name in optional}
        return cls(frozenset(defaults), required, optional_values, n_arms, arm_features)

    @property
    def joint(self) -> bool:
        return "arm" in self.declared

    @property
    def contextual(self) -> bool:
        return "features" in self.declared

    @property
    def outcomes(self) -> tuple[str, ...]:
        return ("reward", *self.required, *self.optional)

    @property
    def scalars(self) -> tuple[str, ...]:
        return (*self.outcomes, "arm") if self.joint else self.outcomes

    @property
    def width(self) -> int:
        return len(self.scalars) + self.n_features

    def lines(self, arm: Any, columns: Mapping[str, Any]) -> Floats:
        """The table for rows of these arms; an outcome that `columns` lacks is its default or 1."""
        table = np.empty((len(arm), self.width))
        given = {**self.optional, **columns, "arm": arm}
        for index, name in enumerate(self.scalars):
            table[:, index] = given.get(name, 1.0)
        if self.contextual:
            table[:, len(self.scalars) :] = columns["features"]
        return table

    def keywords(self, lines: torch.Tensor) -> dict[str, Any]:
        """The program's arguments: copies, which it is free to change."""
        dtypes = {**self.dtypes, "arm": torch.int64}
        keywords: dict[str, Any] = {
            name: lines[:, index].to(dtypes.get(name, torch.float64), copy=True)
            for index, name in enumerate(self.scalars)
        }
        if self.contextual:
            keywords["features"] = lines[:, len(self.scalars) :].clone()
        if "n_arms" in self.declared:
            keywords["n_arms"] = self.n_arms
        if self.arm_features is not None:
            keywords["arm_features"] = torch.tensor(self.arm_features)
        return keywords

    def check_dtypes(self, lines: Floats) -> None:
        for name, dtype in self.dtypes.items():
            column, is_flag = lines[:, self.scalars.index(name)], dtype == torch.bool
            wrong = column[column != (column != 0 if is_flag else np.trunc(column))]
            if len(wrong):
                kind = "0 or 1" if is_flag else "a whole number"
                raise ValueError(f"the model uses {name!r} as {kind}, but it is {wrong[0]:g}")
