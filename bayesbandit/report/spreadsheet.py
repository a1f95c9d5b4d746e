"""A table by arm as CSV, in which names stay text."""

import csv

import pandas as pd

from bayesbandit.text import as_cell


def as_csv(summary: pd.DataFrame) -> bytes:
    """With the byte order mark by which Excel knows UTF-8."""
    table = summary.rename(index=as_cell)
    return table.to_csv(quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").encode("utf-8-sig")
