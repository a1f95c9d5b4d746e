"""What the closed forms share, and the table of statistics of those that take no features."""

import dataclasses
import json
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.closed_forms.marginals import Marginals
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.reward_model import RewardModel

LARGEST = 1e100
"""Of a reward or a weight: a weighted sum of larger squares overflows."""


class ExactPosterior(Posterior):
    """Its draws leave no trace in it, and it knows the distribution of each arm's value."""

    exact = True
    columns = ()
    n_features: int | None = None
    model: Any

    @abstractmethod
    def marginals(self, features: Floats | None, may_lag: bool = False) -> Marginals:
        """If they `may_lag`, they are those of `draw_values`, which is behind on forgetting."""

    def value_quantiles(self, level: float, features: Floats | None) -> Floats:
        return self.marginals(features).quantiles(level)

    def _check_rows(self, rows: Rows, possible: Bools, rule: str) -> None:
        if len(rows) and not 0 <= rows.arm.min() <= rows.arm.max() < self.n_arms:
            raise ValueError(f"arms must be numbered from 0 to {self.n_arms - 1}")
        if not possible.all():
            row = int(possible.argmin())
            where = f" in row {row}" if len(rows) > 1 else ""
            raise ValueError(
                f"the reward {rows.columns['reward'][row]:g}{where} is outside the support of "
                f"{type(self.model).__name__}: {rule}"
            )

    def _check_sizes(self, rows: Rows) -> None:
        moderate = np.abs(rows.columns["reward"]) < LARGEST
        self._check_rows(rows, moderate, f"its size must be below {LARGEST:g}")

    def _signature(self) -> str:
        """The model as text that is the same for 1, 1.0 and NumPy's 1."""
        settings = {
            name: None if value is None else np.asarray(value, np.float64).tolist()
            for name, value in dataclasses.asdict(self.model).items()
        }
        return f"{type(self.model).__name__} {json.dumps(settings)}"

    def _check_same_model(self, state: Mapping[str, NDArray[Any]]) -> None:
        if str(state.get("model")) != (ours := self._signature()):
            saved = str(state["model"])[:200] if "model" in state else "a Pyro program"
            raise ValueError(f"it was saved under a different model: {saved}, not {ours}")


class ClosedForm(ExactPosterior):
    """A posterior that is a function of weighted sufficient statistics.

    A regret study keeps `runs` bandits in one posterior, the arms of each side by side. Open
    units are pooled within a run only.
    """

    independent = True
    contextual = False

    _FADING: tuple[bool, ...]
    """For each statistic, whether it is proportional to the rows' weights."""

    def __init__(self, model: RewardModel, n_arms: int, runs: int = 1) -> None:
        self.model, self.n_arms = model, n_arms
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
            "model": np.array(self._signature()),
            "statistics": self._statistics.copy(),
            "pooled": self._pooled.copy(),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._check_same_model(state)
        self._statistics, self._pooled = state["statistics"].copy(), state["pooled"].copy()
        self.n_arms = len(self._statistics)
        self._statistics_changed()

    def _statistics_changed(self) -> None:
        """A subclass drops here what it has derived from the table."""
