"""What the closed forms of independent arms share: a table of statistics, and its upkeep."""

import dataclasses
import json
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.reward_model import RewardModel

LARGEST = 1e100
"""Of a reward, a feature or a weight: a weighted sum of larger squares overflows."""


class ClosedForm(Posterior):
    """A posterior that is a function of weighted sufficient statistics.

    A regret study keeps `runs` bandits in one posterior, the arms of each side by side. Open
    units are pooled within a run only.
    """

    exact = True
    independent = True
    contextual = False
    columns = ()

    n_features: int | None = None

    _FADING: tuple[bool, ...]
    """For each statistic, whether it is proportional to the rows' weights."""

    def __init__(self, model: RewardModel, n_arms: int, runs: int = 1) -> None:
        self.model: Any = model
        self.n_arms = n_arms
        self.optional_columns = {}
        self._statistics = np.zeros((n_arms, len(self._FADING)))
        self._pooled = np.zeros((runs, len(self._FADING)))

    @abstractmethod
    def average_rewards(self) -> Floats:
        """Each arm's weighted mean reward, which owes nothing to the prior; 0 without rows."""

    def sample(
        self, count: int, features: Floats | None, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        """As for a model whose one site, "rate", is also its value."""
        rates = self.draw_values(count, features, rng)
        return {"rate": rates, "value": rates.copy()}

    def decay(self, factor: float) -> None:
        factors = np.where(self._FADING, factor, 1.0)
        self._statistics *= factors
        self._pooled *= factors
        self._statistics_changed()

    def add_arm(self, arm_features: Floats | None = None) -> None:
        self._statistics = np.pad(self._statistics, ((0, 1), (0, 0)))
        self.n_arms += 1
        self._statistics_changed()

    def state(self) -> dict[str, NDArray[Any]]:
        return {
            "model": np.array(signature(self.model)),
            "statistics": self._statistics.copy(),
            "pooled": self._pooled.copy(),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        check_same_model(self.model, state)
        self._statistics, self._pooled = state["statistics"].copy(), state["pooled"].copy()
        self.n_arms = len(self._statistics)
        self._statistics_changed()

    def _statistics_changed(self) -> None:
        """A subclass drops here what it has derived from the table."""

    def _check_rows(self, rows: Rows, possible: Bools, rule: str) -> None:
        check_arms(rows, self.n_arms)
        if not possible.all():
            row = int(possible.argmin())
            where = f" in row {row}" if len(rows) > 1 else ""
            raise ValueError(
                f"the reward {rows.columns['reward'][row]:g}{where} is outside the support of "
                f"{type(self.model).__name__}: {rule}"
            )


def check_arms(rows: Rows, n_arms: int) -> None:
    """Kernels do not check their indices."""
    if len(rows) and not 0 <= rows.arm.min() <= rows.arm.max() < n_arms:
        raise ValueError(f"arms must be numbered from 0 to {n_arms - 1}")


def signature(model: RewardModel) -> str:
    """The model as text that is the same for 1, 1.0 and NumPy's 1."""
    settings = {
        name: None if value is None else np.asarray(value, np.float64).tolist()
        for name, value in dataclasses.asdict(model).items()
    }
    return f"{type(model).__name__} {json.dumps(settings)}"


def check_same_model(model: RewardModel, state: Mapping[str, NDArray[Any]]) -> None:
    if str(state.get("model")) != signature(model):
        saved = str(state["model"])[:200] if "model" in state else "a Pyro program"
        raise ValueError(f"it was saved under a different model: {saved}, not {signature(model)}")
