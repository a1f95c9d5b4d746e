"""The cells of chosen columns, from each kind of file that logs are kept in.

The caller names the columns it needs, and that settles what is usually guessed: the header is the
first row that has those names, and the separator is the one that sets them apart.
"""

import csv
import gzip
import json
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from bayesbandit.inference.values import listed

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100
"""Rows from the top."""
_TOTALS = {"total", "totals", "grand total", "sum", "subtotal", "summe", "gesamt"}


@dataclass(frozen=True)
class Cells:
    columns: dict[str, Any]
    """By the names asked for. Text stays text; other types stay as the file has them."""
    rows: Sequence[int]
    """Each row's number in the file, as an editor or a spreadsheet counts it."""
    doubtful_point: bool = False
    """Whether files of this kind often have points between thousands, as in 1.200."""


@dataclass(frozen=True)
class Wanted:
    required: Sequence[str]
    optional: Sequence[str] = ()

    def found_in(self, header: Iterable[Any]) -> int:
        keys = set(map(_key, header))
        return sum(_key(name) in keys for name in self.required)

    def places(self, header: Sequence[Any]) -> dict[str, int]:
        """Where each column is. An exact name wins over one that differs in case or spaces."""
        places = {}
        for name in (*self.required, *self.optional):
            alike = [place for place, cell in enumerate(header) if _key(cell) == _key(name)]
            alike = [place for place in alike if header[place] == name] or alike
            if len(alike) > 1:
                raise ValueError(f"{len(alike)} columns are named {name!r}: rename all but one")
            if alike:
                places[name] = alike[0]
            elif name in self.required:
                names = listed((cell for cell in header if _key(cell)), 30) or "none"
                raise ValueError(f"there is no column {name!r}; the columns are {names}")
        return places


def read_cells(path: Path, wanted: Wanted, encoding: str, sheet: str | None) -> Cells:
    name = path.name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    if kind in (".xls", ".ods", ".numbers", ".zip"):
        raise ValueError(f"{kind} files are not read: save the table as .xlsx or .csv")
    opener: Any = gzip.open if name.endswith(".gz") else open
    try:
        if kind in (".parquet", ".pq", ".xlsx", ".xlsm"):
            with opener(path, "rb") as file:
                return _xlsx(file, wanted, sheet) if "x" in kind else _parquet(file, wanted)
        with opener(path, "rt", encoding=encoding, newline="") as file:
            return _json(file, wanted) if "json" in kind else _delimited(file, wanted)
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding.removesuffix('-sig')} text: give its encoding, as in "
            "--encoding cp1252 or --encoding utf-16, or the file its proper extension"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"it is cut short, or not what its extension says ({error})") from None
    except LookupError as error:
        raise ValueError(f"it cannot be read: {error}") from None


def _delimited(file: IO[str], wanted: Wanted) -> Cells:
    top = list(islice(file, HEADER_WITHIN))
    separator = max(SEPARATORS, key=lambda mark: _best_header(_split(top, mark), wanted)[0])
    above = _best_header(_split(top, separator), wanted)[1]
    reader = csv.reader(
        chain(top[above:], file), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        return _collect(reader, above, wanted, separator)
    except csv.Error as error:
        raise ValueError(
            f"a quote is misplaced or never closed, at or before line {above + reader.line_num} "
            f"({error})"
        ) from None


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """Line by line, so that a stray quote in a title cannot hide the header."""
    limit = csv.field_size_limit()
    return [
        next(csv.reader([line[:limit]], delimiter=separator, skipinitialspace=True), [])
        for line in lines
    ]


def _best_header(rows: Sequence[Sequence[Any]], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """The merit and index of the first row with most of the names, or else with most cells."""
    merits = [(wanted.found_in(row), 0) for row in rows]
    if not any(found for found, _ in merits):
        merits = [(0, sum(bool(_key(cell)) for cell in row)) for row in rows]
    if max(merits, default=(0, 0)) == (0, 0):
        return (0, 0), 0
    return max(merits), merits.index(max(merits))


def _collect(rows: Iterator[Any], above: int, wanted: Wanted, separator: str | None) -> Cells:
    """`rows` start at the header, which has `above` rows over it."""
    if not (header := next(rows, None)):
        raise ValueError("it is empty")
    places = wanted.places(header)
    width = max(place for place, cell in enumerate(header) if _key(cell)) + 1
    columns: dict[str, list[Any]] = {name: [] for name in places}
    fill = [(columns[name].append, place) for name, place in places.items()]
    first, numbers, last = fill[0][1], [], ()
    for number, row in enumerate(rows, above + 2):
        if len(row) != width or not row[first]:
            if not any(map(_key, row)):
                continue
            if separator and (len(row) < width or any(map(_key, row[len(header) :]))):
                raise ValueError(
                    f"row {number} has {len(row)} cells, but the header has {width}: {listed(row)}"
                )
            row = [*row, *[None] * (width - len(row))]
        for append, place in fill:
            append(row[place])
        numbers.append(number)
        last = row
    label = next(filter(_key, last), None)
    if _key(label) in _TOTALS and all(column.count(label) <= 1 for column in columns.values()):
        raise ValueError(f"row {numbers[-1]} is a row of totals ({label!r}): remove it")
    return Cells(columns, numbers, doubtful_point=separator in (";", None))


def _xlsx(file: IO[bytes], wanted: Wanted, sheet: str | None) -> Cells:
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    if sheet is not None and sheet not in book.sheetnames:
        raise ValueError(f"there is no sheet {sheet!r}; the sheets are {listed(book.sheetnames)}")
    headers = {}
    for page in book.worksheets if sheet is None else [book[sheet]]:
        page.reset_dimensions()  # some exporters state a size that would cut the table short
        headers[page.title] = _best_header(list(islice(page.values, HEADER_WITHIN)), wanted)
    complete = [title for title, (merit, _) in headers.items() if merit[0] == len(wanted.required)]
    if len(complete) > 1:
        raise ValueError(f"the sheets {listed(complete)} all have these columns: give --sheet")
    title = max(headers, key=lambda title: headers[title][0])
    above = headers[title][1]
    return _collect(islice(book[title].values, above, None), above, wanted, None)


def _parquet(file: IO[bytes], wanted: Wanted) -> Cells:
    from pyarrow import parquet

    table = parquet.ParquetFile(file)
    header = table.schema_arrow.names
    stored = {name: header[place] for name, place in wanted.places(header).items()}
    read = table.read(list(set(stored.values())))
    columns = {name: read[stored[name]].to_pandas(integer_object_nulls=True) for name in stored}
    return Cells(columns, range(1, read.num_rows + 1))


def _json(file: IO[str], wanted: Wanted) -> Cells:
    """One object a line, or one array of them."""
    columns: dict[str, list[Any]] = {name: [] for name in (*wanted.required, *wanted.optional)}
    layouts: dict[tuple[str, ...], list[tuple[Any, str | None]]] = {}
    numbers, lenient = [], Wanted((), list(columns))
    for number, record in _json_records(file):
        if type(record) is not dict:
            raise ValueError(f"row {number} is not a JSON object")
        if (keys := tuple(record)) not in layouts:
            places = lenient.places(keys)
            layouts[keys] = [
                (column.append, keys[places[name]] if name in places else None)
                for name, column in columns.items()
            ]
        for append, key in layouts[keys]:
            append(record.get(key))
        numbers.append(number)
    if not numbers:
        raise ValueError("it is empty")
    present = wanted.places(list({_key(key): key for key in chain(*layouts)}.values()))
    return Cells({name: columns[name] for name in present}, numbers)


def _json_records(file: IO[str]) -> Iterator[tuple[int, Any]]:
    decode = json.JSONDecoder().decode
    for number, line in enumerate(file, 1):
        try:
            if number == 1 and line.lstrip().startswith("["):
                yield from enumerate(decode(line + file.read()), 1)
            elif not line.isspace():
                yield number, decode(line.rstrip())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number + error.lineno - 1} is not JSON: {error.msg}") from None


def _key(cell: Any) -> str:
    """A name without its letter case and stray spaces; empty for an empty cell."""
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell))
    return " ".join(text.casefold().split())
