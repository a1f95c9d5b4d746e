"""Numbers as people write them: 1,234.5, 1.234,5, $12, TRUE, yes."""

import numpy as np
import pandas as pd

from bayesbandit.models.arrays import Floats

_WORDS = {
    **dict.fromkeys(["true", "yes", "t", "y"], "1"),
    **dict.fromkeys(["false", "no", "f", "n"], "0"),
}
_CURRENCY = "[$€£¥₹]"
_MARKS = {".": ",", ",": "."}
"""Each decimal mark, with the mark between thousands that goes with it."""


def tidy(texts: pd.Series) -> pd.Series:
    """Lower case ASCII digits and signs, without a currency that the whole column shares."""
    if not texts.str.fullmatch("[ -~]*").all():
        texts = texts.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    texts = texts.str.strip().str.lower().replace(_WORDS)
    priced = texts[texts.str.contains(_CURRENCY)]
    if len(priced):
        symbol = priced.iloc[:1].str.extract(f"({_CURRENCY})").iloc[0, 0]
        texts = texts.str.replace(rf"^(-?)[{symbol}] ?| ?[{symbol}]$", r"\1", regex=True)
    return texts


def parse(texts: pd.Series, decimal: str) -> Floats:
    """Tidy `texts` under this decimal mark; NaN where one is not a number."""
    group = f"[{_MARKS[decimal]} ']"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    pattern = f"[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?"
    valid = texts.str.fullmatch(pattern).to_numpy(bool)
    digits = texts[valid].str.replace(group, "", regex=True).str.replace(decimal, ".")
    values = np.full(len(texts), np.nan)
    values[valid] = digits.to_numpy(object).astype(np.float64)
    return values
