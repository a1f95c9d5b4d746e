"""The cells of chosen columns, from each kind of file that logs are kept in.

The caller names the columns it needs, and that settles what is usually guessed: the header is the
first row that has those names, and the separator is the one that sets them apart.
"""

import csv
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow.csv

from bayesbandit.inference.values import listed
from bayesbandit.logs.table import HEADER_WITHIN, Cells, Wanted, collect, key, without_totals

_SEPARATORS = ",;\t|"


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
        with opener(path, "rt", encoding=encoding) as file:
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
    # Line by line, so that a stray quote in a title cannot hide the header.
    headers = {sep: wanted.header_among([_split(line, sep) for line in top]) for sep in _SEPARATORS}
    separator = max(headers, key=headers.__getitem__)
    above = headers[separator].rows_above
    text = "".join(top[above:]) + file.read()
    if cells := _regular(text.rstrip("\n"), above, wanted, separator):
        return cells
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return collect(reader, above, wanted, separator)
    except csv.Error as error:
        raise ValueError(
            f"a quote is misplaced or never closed, at or before line {above + reader.line_num} "
            f"({error})"
        ) from None


def _split(line: str, separator: str) -> list[str]:
    lines = [line[: csv.field_size_limit()]]
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])


def _regular(text: str, above: int, wanted: Wanted, separator: str) -> Cells | None:
    """The cells if every line is one full row, as programs write them. Arrow is five times as
    quick as `collect`, but cannot tell an untidy row from a faulty one, nor say where it is."""
    first, last, count = text[: text.find("\n")], text[text.rfind("\n") + 1 :], text.count("\n")
    if not count or ' "' in text or first.count('"') % 2 or last.count('"') % 2:
        return None
    names = {name: f"f{at}" for name, at in wanted.places(_split(first, separator)).items()}
    kept = dict.fromkeys(names.values(), "large_string")
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=kept, include_columns=list(kept)),
        )[1:]
    except pyarrow.ArrowException:
        return None
    columns = {name: pd.Series(table[names[name]], dtype="string[pyarrow]") for name in names}
    if len(table) != count or (next(iter(columns.values())).str.strip() == "").any():
        return None
    cells = Cells(columns, above + 2 + np.arange(count), doubtful_point=separator == ";")
    return without_totals(cells, _split(last, separator))


def _xlsx(file: IO[bytes], wanted: Wanted, sheet: str | None) -> Cells:
    pages = _pages(file, computed=True)
    if sheet is not None and sheet not in pages:
        raise ValueError(f"there is no sheet {sheet!r}; the sheets are {listed(pages)}")
    headers = {
        title: wanted.header_among(list(islice(pages[title].values, HEADER_WITHIN)))
        for title in (pages if sheet is None else [sheet])
    }
    complete = [title for title in headers if headers[title].names_found == len(wanted.required)]
    if len(complete) > 1:
        raise ValueError(f"the sheets {listed(complete)} all have these columns: give --sheet")
    title = max(headers, key=headers.__getitem__)
    above = headers[title].rows_above
    # A formula whose result is "" has the type of text; one that was never computed has none.
    rows = [
        ["" if cell.value is None and cell.data_type != "n" else cell.value for cell in row]
        for row in islice(pages[title].rows, above, None)
    ]
    gaps = _cells_with((None, 0) if _awaits_results(file) else (None,), rows, above, wanted)
    for cell in chain.from_iterable(_pages(file, computed=False)[title].rows if gaps else ()):
        if cell.data_type == "f" and (cell.row, cell.column) in gaps:
            raise ValueError(
                f"the cell {cell.coordinate} of the sheet {title!r} has a formula that was never "
                "computed: open the workbook in a spreadsheet and save it"
            )
    return collect(iter(rows), above, wanted, None)


def _awaits_results(file: IO[bytes]) -> bool:
    """XlsxWriter puts 0 in the place of each formula's result, and marks the workbook so."""
    book = zipfile.ZipFile(file)
    parts = [name for name in book.namelist() if "workbook" in name]
    return any(b'fullCalcOnLoad="1"' in book.read(name) for name in parts)


def _cells_with(
    values: tuple[Any, ...], rows: list[list[Any]], above: int, wanted: Wanted
) -> set[tuple[int, int]]:
    """The row and column, from 1, of each cell in the wanted columns that has one of `values`."""
    places = wanted.places(rows[0]).values() if rows else []
    return {
        (number, place + 1)
        for number, row in enumerate(rows, above + 1)
        for place in places
        if place < len(row) and row[place] in values
    }


def _pages(file: IO[bytes], computed: bool) -> dict[str, Any]:
    """A workbook's sheets by title, with their formulas or else with the saved results."""
    import openpyxl

    pages = openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets
    for page in pages:
        page.reset_dimensions()  # some exporters state a size that would cut the table short
    return {page.title: page for page in pages}


def _parquet(file: IO[bytes], wanted: Wanted) -> Cells:
    from pyarrow import parquet

    table = parquet.ParquetFile(file)
    header = table.schema_arrow.names
    stored = {name: header[place] for name, place in wanted.places(header).items()}
    read = table.read(list(set(stored.values())))
    columns = {name: read[stored[name]].to_pandas(integer_object_nulls=True) for name in stored}
    return Cells(columns, 1 + np.arange(read.num_rows))


def _json(file: IO[str], wanted: Wanted) -> Cells:
    """One object a line, or one array of them."""
    columns: dict[str, list[Any]] = {name: [] for name in (*wanted.required, *wanted.optional)}
    layouts: dict[tuple[str, ...], list[tuple[Any, str | None]]] = {}
    numbers, lenient = [], Wanted((), list(columns))
    for number, record in _json_records(file):
        if type(record) is not dict:
            raise ValueError(f"row {number} is not a JSON object")
        if (fields := tuple(record)) not in layouts:
            places = lenient.places(fields)
            layouts[fields] = [
                (column.append, fields[places[name]] if name in places else None)
                for name, column in columns.items()
            ]
        for append, field in layouts[fields]:
            append(record.get(field))
        numbers.append(number)
    if not numbers:
        raise ValueError("it is empty")
    present = wanted.places(list({key(field): field for field in chain(*layouts)}.values()))
    return Cells.of({name: columns[name] for name in present}, numbers, doubtful_point=False)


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
