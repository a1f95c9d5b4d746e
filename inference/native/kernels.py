"""Three settings of `kernel` for code that works on structs and never allocates.

entry   Called from Python.
inner   Called only from kernels, which saves compiling a wrapper.
view    An inner kernel that returns a slice, which numba allows only with reference counting on.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from numba.core import types

from bayesbandit.inference.kernel import kernel

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "fastmath": {"contract"}}


def entry(function: Function) -> Function:
    return _compiled_once(kernel(_nrt=False, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    return _compiled_once(kernel(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def view(function: Function) -> Function:
    return _compiled_once(kernel(_nrt=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def _compiled_once(dispatcher: Any) -> Any:
    """Widen integer arguments to int64: numba would compile anew for each width and constant."""
    template = dispatcher.get_call_template

    def widen(kind: Any) -> Any:
        return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)

    dispatcher.get_call_template = lambda args, named: template(tuple(map(widen, args)), named)
    return dispatcher
