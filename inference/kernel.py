"""The one decorator for numba kernels.

Numba's disk cache notices a change only in a kernel's own file, although callees from other files
are compiled into it. So each module's cache folder is keyed by its source and by the source of
every module of this package that it imports, directly or not.
"""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE_IMPORT = re.compile(rb"^from (bayesbandit[\w.]*) import (\w+)?", re.MULTILINE)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use, cached on disk and without the GIL. `options` go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    folder = _cache_folder(function.__module__)
    if folder is None:
        return numba.njit(**options)(function)
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=True, **options)(function)
    finally:
        config.CACHE_DIR = users_folder


@functools.cache
def _cache_folder(module: str) -> Path | None:
    """Where `module`'s machine code is kept; None where nothing can be written."""
    seen, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            for parent, member in _PACKAGE_IMPORT.findall(_source(name)):
                waiting += [parent.decode(), f"{parent.decode()}.{member.decode()}"]
    digest = hashlib.sha256(b"".join(map(_source, sorted(seen)))).hexdigest()[:16]
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("bayesbandit")
    folder = Path(root, f"{module}-{digest}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@functools.cache
def _source(module: str) -> bytes:
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@functools.cache
def _say_compiling() -> None:
    """Explain the wait, once in a process."""
    print("bayesbandit: compiling for this machine; later runs will not need to", file=sys.stderr)


class _Notice(event.Listener):
    """Like a progress bar, it speaks only to a terminal."""

    def on_start(self, happening: event.Event) -> None:
        ours = str(happening.data["dispatcher"].py_func.__module__).startswith("bayesbandit.")
        if ours and sys.stderr and sys.stderr.isatty():
            _say_compiling()

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
