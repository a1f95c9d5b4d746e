"""Moved to bayesbandit.inference.archive."""

import os

from bayesbandit.inference.archive import Arrays, PathLike, read_archive, replacing, write_archive

__all__ = ["Arrays", "PathLike", "os", "read_archive", "replacing", "write_archive"]
