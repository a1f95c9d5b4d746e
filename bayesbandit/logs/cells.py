"""Cells as names, or as numbers the way people write them: 1,234.5, 1.234,5, $12, 5%, TRUE, yes."""

import contextlib
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.inference.values import plain
from bayesbandit.models.arrays import Floats, Ints

_WORDS = {
    **dict.fromkeys(["true", "yes", "t", "y"], "1"),
    **dict.fromkeys(["false", "no", "f", "n"], "0"),
}
_CURRENCY = "[$€£¥₹]"
_THOUSANDS = {".": ", '", ",": ". '"}
"""For each decimal mark, the marks that may stand between thousands."""


def as_label(cell: Any) -> str:
    """Empty for an empty cell."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if pd.isna(cell):
        return ""
    cell = plain(cell)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_labels(cells: pd.Series) -> tuple[Ints, np.ndarray]:
    """Each row's code, and the label of each different cell."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, np.array(list(map(as_label, distinct.tolist())), object)


def as_numbers(
    cells: pd.Series, decimal: str | None, doubtful_point: bool, words: bool
) -> list[Floats]:
    """The numbers under each decimal mark that may be meant; NaN where a cell has none."""
    if pd.api.types.is_numeric_dtype(cells):
        return [cells.to_numpy(np.float64, copy=True, na_value=np.nan)]
    marks = decimal or (".," if doubtful_point else ".")
    if isinstance(cells.dtype, pd.StringDtype) and marks == ".":
        with contextlib.suppress(ValueError):  # most columns need no tidying
            return [cells.astype("float64[pyarrow]").to_numpy(np.float64, True, np.nan)]
    codes, index = pd.factorize(cells, use_na_sentinel=False)
    distinct = np.asarray(index, object)
    is_text = np.array([type(cell) is str for cell in distinct], bool)
    texts = _tidy(pd.Series(distinct[is_text], dtype="string[pyarrow]"), words)
    marks = decimal or (".," if texts.str.contains(",").any() else marks)
    readings = np.empty((len(marks), len(distinct)))
    readings[:, ~is_text] = [_typed_number(cell) for cell in distinct[~is_text]]
    readings[:, is_text] = [_parse(texts, mark) for mark in marks]
    return list(readings[:, codes])


def _typed_number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _tidy(texts: pd.Series, words: bool) -> pd.Series:
    """Lower case ASCII digits and signs, without a currency that the whole column shares."""
    texts = texts.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-").str.strip().str.lower()
    texts = texts.replace(_WORDS) if words else texts
    if len(priced := texts[texts.str.contains(_CURRENCY)]):
        symbol = priced.iloc[:1].str.extract(f"({_CURRENCY})").iloc[0, 0]
        texts = texts.str.replace(rf"^(-?)[{symbol}] ?| ?[{symbol}]$", r"\1", regex=True)
    return texts


def _parse(texts: pd.Series, decimal: str) -> Floats:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_THOUSANDS[decimal]}][0-9]{{3}})+)"
    size = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    valid = texts.str.fullmatch(f"[+-]?{size}(?:e[+-]?[0-9]+| ?%)?").to_numpy(bool)
    digits = texts[valid]
    for mark, meaning in (
        dict.fromkeys(_THOUSANDS[decimal], "") | {decimal: ".", "%": "e-2"}
    ).items():
        digits = digits.str.replace(mark, meaning)
    values = np.full(len(texts), np.nan)
    values[valid] = digits.astype("float64[pyarrow]")
    return values
