"""Users' names as text that stays text, on a terminal, in a plot or in a spreadsheet."""

import math
import re
import unicodedata
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|['\t\r\n]")
_NUMBER_OR_DATE = re.compile(r"(?=.*\d)[\d\s.,:/%$€£eE+\-]+")


def printable(name: Any) -> str:
    """With line breaks, escape codes and the like spelt out."""
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else repr(char)[1:-1]
        for char in str(name)
    )


def figure(value: float, digits: int, spread: float = math.inf) -> str:
    """To so many digits, or more if a `spread` needs them; 1,200 and not 1.2e+03."""
    if 0 < spread < abs(value) < math.inf:
        digits = min(max(digits, math.ceil(math.log10(abs(value) / spread)) + 2), 15)
    text = f"{value:.{digits}g}"
    return f"{value:,.0f}" if "e+" in text and abs(value) < 1e15 else text


def as_cell(name: Any) -> Any:
    """With a leading apostrophe if a spreadsheet would run it, or turn it into a number or date."""
    is_risky = isinstance(name, str) and (_FORMULA.match(name) or _NUMBER_OR_DATE.fullmatch(name))
    return f"'{name}" if is_risky else name
