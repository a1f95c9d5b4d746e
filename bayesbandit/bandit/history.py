"""The rows that a bandit has seen, in the order of arrival, at 8 bytes a number."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats

ARM, WEIGHT, TIME, REWARD = range(4)


class History:
    """A record is the arm, the weight, the time, the reward, the other columns and the features."""

    def __init__(self, defaults: Mapping[str, float], contextual: bool) -> None:
        """`defaults` has each of the other columns, with the value for rows that lack it."""
        self._defaults, self._contextual = dict(defaults), contextual
        self._fixed = REWARD + 1 + len(defaults)
        self._pack = struct.Struct(f"{self._fixed}d").pack
        self._usual = tuple(defaults.values())
        self._usual_bytes = np.array(self._usual, np.float64).tobytes()
        self._pack_bare = struct.Struct(f"{REWARD + 1}d").pack
        self.replace(np.empty((0, self._fixed)))

    def __len__(self) -> int:
        return len(self._bytes) // (8 * self._width)

    def append_bare(self, arm: int, time: float, reward: float) -> None:
        """`append` for a row of weight 1 that has nothing but a reward."""
        self._bytes += self._pack_bare(arm, 1.0, time, reward) + self._usual_bytes

    def append(self, arm: int, weight: float, time: float, row: Mapping[str, Any]) -> None:
        others = map(row.get, self._defaults, self._usual)
        record = self._pack(arm, weight, time, row["reward"], *others)
        self._bytes += record + row["features"].tobytes() if self._contextual else record

    def extend(self, rows: Rows) -> None:
        given, count = rows.columns, len(rows)
        others = [np.full(count, given.get(name, value)) for name, value in self._defaults.items()]
        features = [given["features"]] if self._contextual else []
        parts = [rows.arm, rows.weight, rows.time, given["reward"], *others, *features]
        self._bytes += np.ascontiguousarray(np.column_stack(parts)).data

    def records(self, n_features: int | None = None) -> Floats:
        """A copy of all records; features are padded with zeros to `n_features`."""
        extra = 0 if n_features is None else self._fixed + n_features - self._width
        return np.pad(self._view(), ((0, 0), (0, extra)))

    def replace(self, records: Floats) -> None:
        self._bytes, self._width = bytearray(records.ravel().data), records.shape[1]

    def rows(self) -> Rows:
        """A copy, with the weights that the rows were given."""
        records = self._view()
        weight, time, *values = records[:, WEIGHT : self._fixed].T.copy()
        columns = dict(zip(["reward", *self._defaults], values, strict=True))
        if self._contextual:
            columns["features"] = records[:, self._fixed :].copy()
        return Rows(records[:, ARM].astype(np.int64), columns, weight, time)

    def _view(self) -> Floats:
        """No row can be added while this lives, so only copies of it may leave."""
        return np.frombuffer(self._bytes).reshape(-1, self._width)
