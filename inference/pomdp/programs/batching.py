"""Run code that was written for one state on many, as `torch.vmap` does, and past its limits.

vmap stops at code that reads a tensor's value: `if`, `int()`, `.item()`, a boolean mask. Here the
value is looked at. If all rows agree on it the code goes on; if not, `Disagreement` says how to
split the rows, and each group is run anew. So a program with a few branches costs a few runs.

This is the only module that uses functorch's private calls: the public vmap cannot hand out a
tensor's rows while it runs.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_pop_interpreter_stack
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from bayesbandit.models.arrays import Ints

_functorch: Any = torch._C._functorch

_READS = {torch.equal, torch.allclose, torch.is_nonzero} | {
    getattr(Tensor, name)
    for name in (
        *("__bool__", "__int__", "__float__", "__index__", "__contains__", "__array__"),
        *("item", "tolist", "numpy", "equal", "allclose"),
    )
}


class Disagreement(BaseException):
    """The rows go different ways. Not an Exception, so that a program cannot catch it."""

    def __init__(self, groups: list[Ints]) -> None:
        self.groups = groups


class Batch(TorchFunctionMode):
    """Inside this context, a wrapped tensor [count, ...] looks like one of its rows.

    With `vectorised` off, `count` is 1 and the code gets ordinary tensors.
    """

    def __init__(self, count: int, vectorised: bool) -> None:
        super().__init__()
        self.count, self.vectorised = count, vectorised
        self.reads = 0
        """How many times the code has looked at a value, and so may have branched on it."""

    def __enter__(self) -> Self:
        if self.vectorised:
            self._level = _functorch._vmap_increment_nesting(self.count, "error")
            _functorch._set_vmap_fallback_warning_enabled(False)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        if self.vectorised:
            _functorch._set_vmap_fallback_warning_enabled(True)
            _functorch._vmap_decrement_nesting()

    def wrap(self, rows: Any) -> Any:
        """A tensor, or each in a dict."""
        if isinstance(rows, dict):
            return {name: self.wrap(field) for name, field in rows.items()}
        return _functorch._add_batch_dim(rows, 0, self._level) if self.vectorised else rows[0]

    def unwrap(self, tensor: Tensor) -> Tensor:
        """[count, ...], whether or not the tensor differs by row."""
        if self.vectorised:
            return _functorch._remove_batch_dim(tensor, self._level, self.count, 0)
        return tensor[None]

    def varies(self, value: Any) -> bool:
        """Whether a tensor, or any in a list or a distribution, may differ by row."""
        if isinstance(value, Tensor):
            return self.vectorised and _functorch.maybe_get_level(value) == self._level
        if isinstance(value, Distribution):
            return self.varies(list(vars(value).values()))
        return isinstance(value, list | tuple) and any(map(self.varies, value))

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Step outside, to work on unwrapped tensors."""
        reads = self.reads
        with temporarily_pop_interpreter_stack() if self.vectorised else contextlib.nullcontext():
            yield
        self.reads = reads

    def lift(self, distribution: Any) -> Any:
        """An ordinary distribution whose first batch axis is the rows."""
        lifted, shape = copy.copy(distribution), distribution.batch_shape
        for name, value in vars(distribution).items():
            if isinstance(value, Distribution):
                vars(lifted)[name] = self.lift(value)
            elif isinstance(value, Tensor):
                if value.shape[: len(shape)] != shape:
                    raise NotImplementedError(f"{name} is not broadcast to the batch shape")
                vars(lifted)[name] = self.unwrap(value)
        lifted._batch_shape = torch.Size([self.count, *shape])
        return lifted

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if _builds_from_list(function, args) and self.varies(args[0]):
            return _stack(args[0]).to(dtype=kwargs.get("dtype"))
        if function not in _READS:
            try:
                return function(*args, **kwargs)
            except RuntimeError:
                if not self.varies(args):
                    raise
        self.reads += 1
        kept = int(_writes(function))  # a write to a copy would be lost
        return function(*args[:kept], *self._agreed(args[kept:]), **kwargs)

    def _agreed(self, value: Any) -> Any:
        """`value` with ordinary tensors in place of wrapped ones, whose rows must all be equal."""
        if not self.varies(value):
            return value
        if not isinstance(value, Tensor):
            return type(value)(map(self._agreed, value))
        rows = self.unwrap(value)
        if (rows == rows[0]).all():
            return rows[0].clone()
        flat = rows.detach().reshape(self.count, -1).numpy()
        order = np.lexsort(flat.T)
        changes = (flat[order[1:]] != flat[order[:-1]]).any(axis=1)
        if not changes.any():
            raise RuntimeError("a program read a NaN")
        raise Disagreement(np.split(order, np.flatnonzero(changes) + 1))


class Stacking(TorchFunctionMode):
    """`torch.tensor([p, 1 - p])` copies numbers out of `p`. Stacking keeps them tied to it.

    `one_hot` reads its indices to check them, so it becomes a comparison.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _builds_from_list(func, args) and any(map(torch.is_tensor, tree_leaves(args[0]))):
            return _stack(args[0]).to(dtype=kwargs.get("dtype"))
        if func is torch.nn.functional.one_hot and min([*args[1:], *kwargs.values()] or [0]) > 0:
            return (args[0][..., None] == torch.arange(*args[1:], *kwargs.values())).long()
        return func(*args, **kwargs)


def _builds_from_list(function: Any, args: Any) -> bool:
    builds = function is torch.tensor or function is torch.as_tensor
    return builds and bool(args) and type(args[0]) in (list, tuple)


def _stack(items: Any) -> Tensor:
    if isinstance(items, list | tuple):
        return torch.stack([_stack(item) for item in items])
    return torch.as_tensor(items)


def _writes(function: Callable[..., Any]) -> bool:
    name = getattr(function, "__name__", "")
    if name.startswith("__"):
        return name == "__setitem__" or (name.startswith("__i") and function not in _READS)
    return name.endswith("_")
