"""Run users' programs in float64, apart from Pyro's and torch's global state."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import pyro
import torch
from pyro.poutine import runtime
from torch.overrides import TorchFunctionMode

# Pyro has one handler stack for all threads, so programs run one at a time.
_RUNNING = threading.RLock()


@contextlib.contextmanager
def isolated(seed: int = 0) -> Iterator[None]:
    """An empty handler stack, no validation, float64 and a seeded RNG; all restored on exit."""
    with _RUNNING, pyro.validation_enabled(False), _Float64():
        stack, dtype = runtime._PYRO_STACK[:], torch.get_default_dtype()
        random_state = torch.get_rng_state()
        runtime._PYRO_STACK.clear()
        torch.set_default_dtype(torch.float64)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            runtime._PYRO_STACK[:] = stack
            torch.set_default_dtype(dtype)
            torch.set_rng_state(random_state)


class _Float64(TorchFunctionMode):
    """Upcast users' float32 constants where torch refuses to mix them with float64."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.float:
            return args[0].double()
        try:
            return function(*args, **(kwargs or {}))
        except RuntimeError:
            return function(*map(_upcast, args), **(kwargs or {}))


def _upcast(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_upcast, value))
    is_single = isinstance(value, torch.Tensor) and value.dtype == torch.float32
    return value.double() if is_single else value
