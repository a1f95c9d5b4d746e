"""Find a log's table among the rows of a file: its header, the wanted columns, and no totals."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesbandit.inference.values import listed
from bayesbandit.models.arrays import Ints

HEADER_WITHIN = 100
"""Rows from the top."""
_MOST_LISTED = 30
_TOTALS = {"total", "totals", "grand total", "sum", "subtotal", "summe", "gesamt"}

Row = Sequence[Any]


@dataclass(frozen=True)
class Cells:
    columns: dict[str, pd.Series]
    """By the names asked for. Text stays text; other types stay as the file has them."""
    rows: Ints
    """Each row's number in the file, as an editor or a spreadsheet counts it."""
    doubtful_point: bool = False
    """Whether files of this kind often have points between thousands, as in 1.200."""

    @classmethod
    def of(cls, columns: Mapping[str, list[Any]], rows: list[int], doubtful_point: bool) -> Self:
        series = {name: pd.Series(column, dtype=object) for name, column in columns.items()}
        return cls(series, np.array(rows), doubtful_point)


class Header(NamedTuple):
    """The row that is most like one. Of two, the better is the greater."""

    names_found: int
    other_cells: int
    """Counted only where no name is found, so that the error can list the columns."""
    earliness: int

    @property
    def rows_above(self) -> int:
        return -self.earliness


@dataclass(frozen=True)
class Wanted:
    required: Sequence[str]
    optional: Sequence[str] = ()

    def header_among(self, rows: Sequence[Row]) -> Header:
        headers = [Header(0, 0, 0)]
        for index, row in enumerate(rows):
            keys = list(filter(None, map(key, row)))
            found = sum(key(name) in keys for name in self.required)
            headers.append(Header(found, 0 if found else len(keys), -index))
        return max(headers)

    def places(self, header: Row) -> dict[str, int]:
        """Where each column is. An exact name wins over one that differs in case or spaces."""
        places = {}
        for name in (*self.required, *self.optional):
            alike = [place for place, cell in enumerate(header) if key(cell) == key(name)]
            alike = [place for place in alike if header[place] == name] or alike
            if len(alike) > 1:
                raise ValueError(f"{len(alike)} columns are named {name!r}: rename all but one")
            if alike:
                places[name] = alike[0]
            elif name in self.required:
                names = listed(filter(key, header), _MOST_LISTED) or "none"
                raise ValueError(f"there is no column {name!r}; the columns are {names}")
        return places


def collect(rows: Iterator[Row], above: int, wanted: Wanted, separator: str | None) -> Cells:
    """`rows` start at the header, which has `above` rows over it. A sheet has no `separator`."""
    if not (header := next(rows, None)):
        raise ValueError("it is empty")
    places = wanted.places(header)
    width = max(place for place, cell in enumerate(header) if key(cell)) + 1
    columns: dict[str, list[Any]] = {name: [] for name in places}
    fill = [(columns[name].append, place) for name, place in places.items()]
    first, numbers, last = fill[0][1], [], header
    for number, row in enumerate(rows, above + 2):
        if len(row) != width or not row[first]:
            if not any(map(key, row)):
                continue
            if separator and (len(row) < width or any(map(key, row[len(header) :]))):
                raise ValueError(
                    f"row {number} has {len(row)} cells, but the header has {width}: {listed(row)}"
                )
            row = [*row, *[None] * (width - len(row))]
        for append, place in fill:
            append(row[place])
        numbers.append(number)
        last = row
    cells = Cells.of(columns, numbers, doubtful_point=separator in (";", None))
    return without_totals(cells, last) if numbers else cells


def without_totals(cells: Cells, last: Row) -> Cells:
    """`cells`, unless their `last` row sums up the others. An arm named "total" has more rows."""
    label = next(filter(key, last), None)
    if key(label) in _TOTALS and all((c == label).sum() <= 1 for c in cells.columns.values()):
        raise ValueError(f"row {cells.rows[-1]} is a row of totals ({label!r}): remove it")
    return cells


def key(cell: Any) -> str:
    """A name without its letter case and stray spaces; empty for an empty cell."""
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell))
    return " ".join(text.casefold().split())
