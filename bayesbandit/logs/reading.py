"""The one reader of logs: CSV and TSV, JSON Lines, Parquet and xlsx, gzipped or not.

A file as people really save it gives the clean file's result, or else an error that names the
cause and the row. Only rows that are entirely empty are skipped.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.archive import PathLike
from bayesbandit.inference.values import plain, shown
from bayesbandit.logs.cells import parse, tidy
from bayesbandit.logs.files import Cells, Wanted, read_cells
from bayesbandit.models.arrays import Bools, Floats, Ints

_STATUS = "reward_status"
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
    wanted = Wanted(list(columns), [*optional, _STATUS])
    name = "the table" if isinstance(source, pd.DataFrame) else str(source)
    if _EXPERIMENT.search(name):
        from bayesbandit.experiment import read_experiment_log

        name, source = read_experiment_log(name)
    try:
        if isinstance(source, pd.DataFrame):
            places = wanted.places(list(source.columns)).items()
            cells = Cells({key: source.iloc[:, place] for key, place in places}, range(len(source)))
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
    if _STATUS not in cells.columns:
        return cells
    keep = ~pd.Series(cells.columns[_STATUS]).isin(["pending", "held"]).to_numpy()
    if not keep.any():
        raise ValueError("no decision has a reward that counts yet")
    columns = {
        name: list(compress(column, keep)) if isinstance(column, list) else column[keep]
        for name, column in cells.columns.items()
    }
    return replace(cells, columns=columns, rows=list(compress(cells.rows, keep)))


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
        codes, distinct = self._distinct(column)
        texts = np.array([_label(cell) for cell in distinct], object)
        self._refuse(column, codes, distinct, texts == "", "a name")
        names = sorted(set(texts), key=_natural)
        return pd.Categorical.from_codes(pd.Index(names).get_indexer(texts)[codes], names)

    def numbers(self, column: str, missing: float | None = None) -> Floats:
        """Finite numbers; TRUE and yes are 1. Empty cells are `missing`, or else an error."""
        codes, distinct = self._distinct(column)
        values = self._values(column, codes, distinct)
        if missing is not None:
            unread = np.flatnonzero(np.isnan(values))
            values[[index for index in unread if not _label(distinct[index])]] = missing
        self._refuse(column, codes, distinct, ~np.isfinite(values), "a finite number")
        return values[codes]

    def times(self, column: str) -> Floats:
        """Seconds since 1970 for ISO dates, which are UTC unless they say; numbers as they are."""
        codes, distinct = self._distinct(column)
        if np.isfinite(self._values(column, codes[:1], distinct[:1])).all():
            return self.numbers(column)
        texts = pd.Series([_label(cell) for cell in distinct])
        moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        self._refuse(column, codes, distinct, moments.isna().to_numpy(), "a date like 2024-01-31")
        return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()[codes]

    def features(self, columns: Sequence[str]) -> pd.DataFrame:
        """Each column as numbers if most of its cells are, and otherwise as categories."""
        table = {}
        for column in columns:
            codes, distinct = self._distinct(column)
            numeric = np.isfinite(self._values(column, codes, distinct, words=False))[codes]
            table[column] = self.numbers(column) if numeric.mean() > 0.5 else self.labels(column)
        return pd.DataFrame(table)

    def locate(self, error: ValueError) -> ValueError:
        """An error about these rows, counted from 0, with the file's name and row numbers."""

        def in_file(match: re.Match[str]) -> str:
            row = int(match[1])
            return f"row {self.cells.rows[row]}" if row < len(self) else match[0]

        return ValueError(f"{self.name}: " + re.sub(r"\brow (\d+)", in_file, str(error)))

    def _distinct(self, column: str) -> tuple[Ints, np.ndarray]:
        """Each row's code and the different cells, in order: each is then read only once."""
        cells = self.cells.columns[column]
        if isinstance(cells, list):
            cells = np.fromiter(cells, object, len(cells))
        try:
            codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        except TypeError:
            raise ValueError(f"{self.name}: column {column!r} holds lists or objects") from None
        return codes, np.asarray(distinct, object)

    def _values(self, column: str, codes: Ints, distinct: np.ndarray, words: bool = True) -> Floats:
        """The number in each distinct cell, or NaN."""
        is_text = np.fromiter((type(cell) is str for cell in distinct), bool, len(distinct))
        values = np.full(len(distinct), np.nan)
        values[~is_text] = [_typed_number(cell) for cell in distinct[~is_text]]
        if not is_text.any():
            return values
        written = pd.Series(distinct[is_text], dtype="string[pyarrow]")
        texts = tidy(written if words else written.where(written.str.contains(r"\d"), ""))
        values[is_text] = read = parse(texts, self.decimal or ".")
        if self.decimal is None and (self.cells.doubtful_point or texts.str.contains(",").any()):
            other = parse(texts, ",")
            if np.isnan(other).sum() < np.isnan(read).sum():
                values[is_text] = other
            elif np.isnan(other).sum() == np.isnan(read).sum():
                unclear = np.zeros(len(distinct), np.bool_)
                unclear[is_text] = np.abs(other - read) > 0
                advice = "clear: give the decimal mark, as --decimal . or --decimal ,"
                self._refuse(column, codes, distinct, unclear, advice)
        return values

    def _refuse(
        self, column: str, codes: Ints, distinct: np.ndarray, bad: Bools, what: str
    ) -> None:
        if not bad.any():
            return
        rows = np.flatnonzero(bad[codes])
        cell = distinct[codes[rows[0]]]
        fault = f"{shown(cell)} is not {what}" if _label(cell) else f"it is empty, not {what}"
        others = f" (and {len(rows) - 1:,} more rows)" if len(rows) > 1 else ""
        raise ValueError(
            f"{self.name}: row {self.cells.rows[rows[0]]}, column {column!r}: {fault}{others}"
        )


def _label(cell: Any) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if pd.isna(cell):
        return ""
    cell = plain(cell)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _typed_number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _natural(name: str) -> tuple[list[Any], str]:
    parts = re.split("([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
