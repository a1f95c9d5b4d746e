"""The one reader of logs: CSV and TSV, JSON Lines, Parquet and xlsx, gzipped or not.

A file as people really save it gives the clean file's result, or else an error that names the
cause and the row. Only rows that are entirely empty are skipped.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.inference.archive import PathLike
from bayesbandit.inference.values import shown
from bayesbandit.logs.cells import as_label, as_labels, as_numbers
from bayesbandit.logs.files import read_cells
from bayesbandit.logs.table import Cells, Wanted
from bayesbandit.models.arrays import Bools, Floats

STATUS = "reward_status"
"""The column that marks a log as an experiment's own."""
_EXPERIMENT = re.compile(r"://|\.(db|sqlite3?)(#[^/]*)?$", re.IGNORECASE)


def read_log(
    source: PathLike | pd.DataFrame,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    *,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> "Log":
    """These `columns` of a file, a table or an experiment's URL, and any `optional` ones.

    Names match whatever their letter case and stray spaces. `decimal`, "." or ",", is needed only
    where a column's numbers could be read both ways.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    if isinstance(columns, str) or not len(columns):
        raise ValueError(f"columns must be a list of one or more names, not {columns!r}")
    wanted = Wanted(list(columns), [*optional, STATUS])
    name = "the table" if isinstance(source, pd.DataFrame) else str(source)
    if _EXPERIMENT.search(name):
        from bayesbandit.experiment import read_experiment_log

        name, source = read_experiment_log(name)
    try:
        if isinstance(source, pd.DataFrame):
            places = wanted.places(list(source.columns)).items()
            cells = Cells({key: source.iloc[:, at] for key, at in places}, np.arange(len(source)))
        else:
            cells = read_cells(Path(source), wanted, encoding, sheet)
        if not len(cells.rows):
            raise ValueError("it has a header but no rows")
        answered = _answered(cells)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return Log(name, answered, decimal, len(cells.rows) - len(answered.rows))


def _answered(cells: Cells) -> Cells:
    """Without the decisions of an experiment whose rewards do not count yet."""
    if STATUS not in cells.columns:
        return cells
    keep = ~cells.columns[STATUS].isin(["pending", "held"]).to_numpy()
    if not keep.any():
        raise ValueError("no decision has a reward that counts yet")
    columns = {name: column[keep] for name, column in cells.columns.items()}
    return replace(cells, columns=columns, rows=cells.rows[keep])


@dataclass(frozen=True)
class Log:
    """Columns whose cells become labels, numbers or times when they are asked for."""

    name: str
    cells: Cells
    decimal: str | None = None
    unanswered: int = 0
    """How many of an experiment's decisions were left out, as they await their rewards."""

    def __len__(self) -> int:
        return len(self.cells.rows)

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    def labels(self, column: str) -> pd.Categorical:
        """Text as it stands, so "NA" and "007" are names. Categories are in natural order."""
        codes, texts = as_labels(self._column(column))
        self._refuse(column, (texts == "")[codes], "a name")
        names = sorted(set(texts), key=_natural)
        return pd.Categorical.from_codes(pd.Index(names).get_indexer(texts)[codes], names)

    def numbers(self, column: str, missing: float | None = None) -> Floats:
        """Finite numbers; TRUE and yes are 1. Empty cells are `missing`, or else an error."""
        values = self._values(column, self._column(column))
        if missing is not None:
            unread = np.flatnonzero(np.isnan(values))
            codes, texts = as_labels(self._column(column).iloc[unread])
            values[unread[(texts == "")[codes]]] = missing
        self._refuse(column, ~np.isfinite(values), "a finite number")
        return values

    def times(self, column: str) -> Floats:
        """Seconds since 1970 for ISO dates, which are UTC unless they say; numbers as they are."""
        if np.isfinite(self._values(column, self._column(column).iloc[:1])).all():
            return self.numbers(column)
        codes, texts = as_labels(self._column(column))
        moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        self._refuse(column, moments.isna()[codes], "a date like 2024-01-31")
        return (moments - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()[codes]

    def features(self, columns: Sequence[str]) -> pd.DataFrame:
        """Each column as numbers if most of its cells are, and otherwise as categories."""
        table = {}
        for column in columns:
            numeric = np.isfinite(self._values(column, self._column(column), words=False))
            table[column] = self.numbers(column) if numeric.mean() > 0.5 else self.labels(column)
        return pd.DataFrame(table)

    def locate(self, error: ValueError) -> ValueError:
        """An error about these rows, counted from 0, with the file's name and row numbers."""

        def in_file(match: re.Match[str]) -> str:
            row = int(match[1])
            return f"row {self.cells.rows[row]}" if row < len(self) else match[0]

        return ValueError(f"{self.name}: " + re.sub(r"\brow (\d+)", in_file, str(error)))

    def _column(self, column: str) -> pd.Series:
        if column not in self:
            raise ValueError(f"{self.name}: column {column!r} is not among those that were read")
        cells = self.cells.columns[column]
        if cells.dtype == object and not all(kind.__hash__ for kind in set(map(type, cells))):
            raise ValueError(f"{self.name}: column {column!r} holds lists or objects")
        return cells

    def _values(self, column: str, cells: pd.Series, words: bool = True) -> Floats:
        """Under the decimal mark that reads more of the cells; NaN where there is no number."""
        values, *others = as_numbers(cells, self.decimal, self.cells.doubtful_point, words)
        for other in others:
            if (advantage := np.isnan(values).sum() - np.isnan(other).sum()) > 0:
                return other
            if advantage == 0:
                advice = "clear: give the decimal mark, as --decimal . or --decimal ,"
                self._refuse(column, np.abs(other - values) > 0, advice)
        return values

    def _refuse(self, column: str, bad: Bools, what: str) -> None:
        if not len(rows := np.flatnonzero(bad)):
            return
        cell = self.cells.columns[column].iloc[rows[0]]
        fault = f"{shown(cell)} is not {what}" if as_label(cell) else f"it is empty, not {what}"
        others = f" (and {len(rows) - 1:,} more rows)" if len(rows) > 1 else ""
        raise ValueError(
            f"{self.name}: row {self.cells.rows[rows[0]]}, column {column!r}: {fault}{others}"
        )


def _natural(name: str) -> tuple[list[Any], str]:
    """Sorts "arm 2" before "arm 10"."""
    parts = re.split("([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
