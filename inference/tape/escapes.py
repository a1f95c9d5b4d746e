"""The ways out of a tensor that no operator sees: keep to tensors where that means the same."""

import itertools
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_EXITS = ("numpy", "tolist", "__array__", "__dlpack__", "data_ptr")
_ALSO_IN_TORCH = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "erf", "lgamma")


class Untraceable(BaseException):
    """The function does what no graph can. No `except Exception` of its own may swallow this."""


class _Number(torch.Tensor):
    """What `.item()` gives. Like a Python number it never changes in place, and compares to True
    or False; it refuses to be a key, or text."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __hash__(self) -> int:
        raise Untraceable("it uses a tensor's number as a key")

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        raise Untraceable("it turns a tensor's number into text")


def _number(x: torch.Tensor) -> _Number | bool:
    """A truth value is a branch."""
    return bool(x) if x.dtype == torch.bool else x.reshape(()).clone().as_subclass(_Number)


def _plain(x: Any) -> Any:
    """With an ordinary tensor for a `_Number`, also in a list."""
    if type(x) in (list, tuple):
        return type(x)(map(_plain, x))
    return x.as_subclass(torch.Tensor) if isinstance(x, _Number) else x


def _method(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        result = operation(*_plain(operands[::-1] if reflected else operands))
        return (
            _number(result)
            if all(isinstance(x, _Number | int | float) for x in operands)
            else result
        )

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _side in ("", "i", "r"):
        setattr(_Number, f"__{_side}{_name}__", _method(getattr(operator, _name), _side == "r"))
for _name in ("neg", "pos", "abs", "lt", "le", "eq", "ne", "ge", "gt"):
    setattr(_Number, f"__{_name}__", _method(getattr(operator, _name)))


class Escapes(TorchFunctionMode):
    """`knows` tells the tensors that depend on the function's inputs."""

    def __init__(self, knows: Callable[[Any], bool]) -> None:
        super().__init__()
        self.knows = knows
        self.last_call = ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        self.last_call, args = name, _plain(args)
        if name in ("tensor", "as_tensor", "new_tensor") and args:
            data, dtype = args[name == "new_tensor"], kwargs.get("dtype")
            if isinstance(data, list | tuple) and any(map(self.knows, tree_leaves(data))):
                return _stacked(data).to(dtype)
            if name == "tensor" and self.knows(data):  # without the warning that it is a tensor
                return data.to(dtype, copy=True)
        elif name == "__getitem__" and (picked := self._picked(*args)) is not None:
            return picked
        elif name == "__setitem__" and self._fills_by_mask(*args):
            x, mask, value = args
            return x.masked_fill_(mask[(..., *[None] * (x.ndim - mask.ndim))], value)
        elif name in _REWRITES and self.knows(args[0]):
            return _REWRITES[name](*args, **kwargs)
        elif name in _EXITS and self.knows(args[0]):
            raise Untraceable(f"it takes numbers out of a tensor with {name}")
        return func(*args, **kwargs)

    def _picked(self, x: torch.Tensor, index: Any) -> torch.Tensor | None:
        """Torch would read a single leading index as a Python number."""
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if not self.knows(first) or first.ndim or first.dtype != torch.int64:
            return None
        return x[first[None]][0][tuple(rest)]

    def _fills_by_mask(self, x: torch.Tensor, mask: Any, value: Any) -> bool:
        return self.knows(mask) and mask.dtype == torch.bool and isinstance(value, int | float)


def _index(x: torch.Tensor) -> int:
    """A branch for each whole number, until the list that it indexes has ended."""
    return next(k for k in (itertools.count(-1, -1) if x < 0 else itertools.count()) if x == k)


_REWRITES: dict[str, Callable[..., Any]] = {
    "item": _number,
    "__index__": _index,
    "__bool__": lambda x: bool(x if x.dtype == torch.bool else x != 0),
    # Torch's would read the largest index.
    "one_hot": lambda x, num_classes: (x[..., None] == torch.arange(num_classes)).long(),
}


def _stacked(data: Any) -> torch.Tensor:
    if isinstance(data, list | tuple):
        return torch.stack([_stacked(part) for part in data])
    return torch.as_tensor(data).clone()


def keeping_tensors(function: types.FunctionType) -> types.FunctionType:
    """A copy of a plain function, in which `float`, `math.exp`, `np.log` and the like give a
    tensor for a tensor. The functions that it calls stay as they are."""
    names = {"float": float, **function.__globals__}
    changed = {name: _STAND_INS[id(x)] for name, x in names.items() if id(x) in _STAND_INS}
    copy = types.FunctionType(
        function.__code__, names | changed, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _or_else(
    on_tensor: Callable[..., Any], otherwise: Callable[..., Any], gives_number: bool
) -> Callable[..., Any]:
    def either(*args: Any, **kwargs: Any) -> Any:
        is_tensor = len(args) == 1 and not kwargs and isinstance(args[0], torch.Tensor)
        if not is_tensor:
            return otherwise(*args, **kwargs)
        result = on_tensor(args[0].double())
        return _number(result) if gives_number or isinstance(args[0], _Number) else result

    return either


def _stand_ins() -> dict[int, Any]:
    found: dict[int, Any] = {id(float): _or_else(torch.clone, float, True)}
    for module in (math, np):
        found[id(module)] = twin = types.SimpleNamespace(**vars(module))
        for name in vars(module).keys() & _ALSO_IN_TORCH:
            original = getattr(module, name)
            found[id(original)] = vars(twin)[name] = _or_else(
                getattr(torch, name), original, module is math
            )
    return found


_STAND_INS = _stand_ins()
