"""Observations, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesbandit.models.arrays import Floats, Ints


@dataclass(frozen=True)
class Rows:
    """A batch of rows. Each row's likelihood is raised to its weight: a count, or what is left
    of it after forgetting."""

    arm: Ints
    columns: Mapping[str, Floats]
    """"reward" [rows]; "features" [rows, d] for a contextual model; the model's own columns."""
    weight: Floats
    time: Floats

    @classmethod
    def of(cls, arm: Any, weight: Any = 1.0, time: Any = 0.0, **columns: Any) -> Self:
        """Rows from array-likes; a scalar `arm`, `weight` or `time` holds for every row."""
        arrays = {name: np.asarray(column, np.float64) for name, column in columns.items()}
        count = len(arrays["reward"])
        return cls(
            np.full(count, arm, np.int64),
            arrays,
            np.full(count, weight, np.float64),
            np.full(count, time, np.float64),
        )

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, which: Any) -> Self:
        """The rows that a slice, a mask or an array of indices picks."""
        columns = {name: column[which] for name, column in self.columns.items()}
        return type(self)(self.arm[which], columns, self.weight[which], self.time[which])
