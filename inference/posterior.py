"""What policies, Gittins indices and diagnostics may ask of a posterior over a bandit's arms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats


class Posterior(ABC):
    """Arms are 0, 1, ...; `features` is None, or [d] for a contextual model.

    A method that raises leaves the posterior as it was. Reads change nothing, so looking at a
    seeded run does not alter it. One thread at a time.
    """

    n_arms: int
    independent: bool
    """Whether every arm has a posterior of its own."""
    contextual: bool
    columns: tuple[str, ...]
    """The columns that every row needs besides "reward" and "features"."""
    optional_columns: Mapping[str, float]
    """Columns that rows may leave out, with the value that they then have."""

    @abstractmethod
    def update(self, rows: Rows) -> None:
        """Condition on finite `rows`; a ValueError names one that the model cannot explain."""

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        """`update` for a single row of columns. Subclasses make this fast."""
        self.update(Rows.of(arm, weight, **{name: [value] for name, value in row.items()}))

    @abstractmethod
    def decay(self, factor: float) -> None:
        """Multiply the weight of every row so far by `factor`, in [0, 1]."""

    @abstractmethod
    def add_arm(self, arm_features: Floats | None = None) -> None:
        """Append an arm that has no rows yet."""

    @abstractmethod
    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        """Independent draws of the arms' values to decide on, [count, arms].

        `features` may also be [count, d], a context for each draw. This is not a read: particles
        are renewed as they are used.
        """

    @abstractmethod
    def mean_values(self, features: Floats | None) -> Floats:
        """The posterior mean of each arm's value, [arms], fast enough to decide on."""

    @abstractmethod
    def value_quantiles(self, level: float, features: Floats | None) -> Floats:
        """A quantile of each arm's value, [arms], fast enough to decide on."""

    @abstractmethod
    def sample(
        self, count: int, features: Floats | None, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        """Draws to report, by site. Per-arm copies and "value" are [count, arms, ...].

        A contextual model that is given no `features` leaves "value" out.
        """

    @abstractmethod
    def log_evidence(self) -> float:
        """The log marginal likelihood of the weighted rows."""

    @abstractmethod
    def state(self) -> dict[str, NDArray[Any]]:
        """Copies of all that `restore` needs, as arrays of numbers or text."""

    @abstractmethod
    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Continue exactly from `state`; a ValueError if another model made it."""
