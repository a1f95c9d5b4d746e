"""Kernels that never allocate, and so need no reference counts.

entry     Called from Python.
inner     Called only from kernels, with positional arguments.
inlined   An inner kernel that is always inlined.
view      An inner kernel that returns a slice, which numba allows only with reference counting on.

Numba optimises and assembles every function together with all that it calls, so the work on a deep
call graph is repeated at each level. An inner kernel is only translated to LLVM's language, and
becomes machine code once, as part of the entries that call it.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from numba.core import codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from bayesbandit.inference.kernel import kernel

Function = TypeVar("Function", bound=Callable[..., Any])

_FASTMATH = {"contract"}


def entry(function: Function) -> Function:
    return kernel(_nrt=False, no_cfunc_wrapper=True, fastmath=_FASTMATH)(function)


def inner(function: Function) -> Function:
    return _callable_from_kernels(function, nrt=False)


def inlined(function: Function) -> Function:
    return _callable_from_kernels(function, nrt=False, forceinline=True)


def view(function: Function) -> Function:
    return _callable_from_kernels(function, nrt=True)


class _Unassembled(codegen.JITCodeLibrary):
    """Overrides private steps of numba. If they are ever renamed, compiling is only slower."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _callable_from_kernels(function: Function, **options: bool) -> Function:
    translated = functools.cache(functools.partial(_translate, function, options))

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, _: Any) -> Any:
            return translated(tuple(map(_widened, args))).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = translated(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)

    return function


def _widened(kind: Any) -> Any:
    """Otherwise a kernel is translated anew for each width of integer, and for each constant."""
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def _translate(function: Any, options: dict[str, bool], args: tuple[Any, ...]) -> Any:
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.fastmath = "numpy", _FASTMATH
    for name, value in options.items():
        setattr(flags, name, value)
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unassembled(target.codegen(), function.__qualname__)
    return compiler.compile_extra(typing, target, function, args, None, flags, {}, library)
