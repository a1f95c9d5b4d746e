"""A bandit's rows as a table, in the names and levels that they came with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.inference.rows import Rows


def as_frame(
    rows: Rows, arms: Sequence[Any], slots: Sequence[tuple[Any, Any]], in_steps: bool
) -> pd.DataFrame:
    """`slots` are the encoder's: a feature's name and level for each place in the vector."""
    table: dict[str, Any] = {"arm": pd.Index(arms, tupleize_cols=False).take(rows.arm)}
    table |= {name: column for name, column in rows.columns.items() if name != "features"}
    table.setdefault("weight", rows.weight)
    table.setdefault("time", rows.time if in_steps else moments(rows.time))
    vectors = rows.columns["features"] if len(rows) and slots else np.empty((0, len(slots)))
    for name in dict.fromkeys(name for name, _ in slots):
        places = [place for place, slot in enumerate(slots) if slot[0] == name]
        levels, column = [slots[place][1] for place in places], vectors[:, places[0]]
        if levels != [None]:
            column = pd.Categorical.from_codes(vectors[:, places].argmax(axis=1), pd.Index(levels))
        table[feature_column(name, table)] = column
    return pd.DataFrame(table)


def feature_column(name: Any, table: dict[str, Any]) -> str:
    """A feature without a name, or with one that is taken, gets a prefix."""
    while not isinstance(name, str) or name in table:
        name = f"feature_{name}"
    return name


def moments(seconds: np.ndarray) -> Any:
    return pd.to_datetime(np.round(seconds * 1e6), unit="us", utc=True, errors="coerce")
