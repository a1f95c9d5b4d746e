"""Save files: a zip of NumPy arrays with a JSON header. Atomic, versioned and free of pickle."""

import contextlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
PathLike = str | os.PathLike[str]

_HEADER = "header.json"


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is completely on disk."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_archive(
    file: IO[bytes], kind: str, version: int, header: Mapping[str, Any], arrays: Arrays
) -> None:
    """Write `header`, which must be JSON, and `arrays`, marked as this `kind` and `version`."""
    text = json.dumps({"kind": kind, "version": version, **header})
    members: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(file, allow_pickle=False, **members)


def read_archive(
    source: PathLike | IO[bytes], kind: str, version: int
) -> tuple[dict[str, Any], Arrays]:
    """The header and arrays of an archive of this `kind`, of `version` or an earlier one."""
    file: Any = source
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
            header = json.loads(members[_HEADER].tobytes())
            found_kind, found_version = header["kind"], header["version"]
            arrays = {name: members[name] for name in members.files if name != _HEADER}
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise ValueError(
            f"{source} is not a saved {kind}: it is cut short, damaged or another kind of file"
        ) from error
    if found_kind != kind:
        raise ValueError(f"{source} holds a saved {found_kind}, not a {kind}")
    if found_version > version:
        raise ValueError(
            f"{source} has format version {found_version}, and this bayesbandit reads up to "
            f"version {version}: upgrade bayesbandit"
        )
    return header, arrays
