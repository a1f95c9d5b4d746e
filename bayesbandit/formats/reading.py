"""Opening a model file and choosing its reader."""

import gzip
import os
import zlib
from pathlib import Path
from typing import IO, Any

from bayesbandit.formats.errors import FormatError
from bayesbandit.inference.archive import PathLike
from bayesbandit.models.tabular import TabularPOMDP


def read_pomdp(path: PathLike) -> TabularPOMDP:
    """Read a .pomdpx (or .xml) file, or else a .pomdp file. A further .gz means gzipped.

    All values are rewards: a file with `values: cost` is negated. A malformed or oversized file
    raises a `FormatError`, a `ValueError` that gives the line and the cause.
    """
    name = os.fspath(path)
    if is_pomdpx(path):
        from bayesbandit.formats.pomdpx import read
    else:
        from bayesbandit.formats.cassandra import read
    try:
        return read(name)
    except FormatError:
        raise
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is cut short, damaged or not gzipped: {error}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def is_gzipped(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def is_pomdpx(path: PathLike) -> bool:
    return Path(path).name.lower().removesuffix(".gz").endswith((".pomdpx", ".xml"))


def open_model(path: str, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if is_gzipped(path) else open
    return opener(path, mode, **options)
