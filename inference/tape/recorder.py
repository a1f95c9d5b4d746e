"""Record what a function does to its tensors, as a graph.

The function runs on real tensors. Beside the storage of each one that depends on the inputs lies
an array of nodes, so views and in-place changes need no rules of their own. Where the function
branches on such a tensor, it is run again down the other side and the results are merged.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from bayesbandit.inference.tape import operators
from bayesbandit.inference.tape.graph import Graph, Node
from bayesbandit.inference.tape.indexing import INDEXING
from bayesbandit.inference.tape.operators import OPERATORS, Symbols

MAX_RUNS = 64
MAX_NODES = 500_000

# Operators whose result shares their argument's storage, or ignores its content.
_BLIND = frozenset(
    [
        "_unsafe_view",
        "squeeze_",
        "unsqueeze_",
        "t_",
        "transpose_",
        "detach_",
        "empty_like",
        "zeros_like",
        "ones_like",
        "full_like",
        "new_empty",
        "new_zeros",
        "new_ones",
        "new_full",
    ]
)
# Operators that only move elements about, as long as their indices are constant.
_MOVING = frozenset(
    [
        "cat",
        "stack",
        "flip",
        "roll",
        "repeat",
        "tril",
        "triu",
        "diag_embed",
        "constant_pad_nd",
        "index",
        "gather",
        "index_select",
        "index_put",
    ]
)
_FIRST_LABEL = 2.0**50


class Untraceable(BaseException):
    """The function does what no graph can. No `except Exception` of its own may swallow this."""


def record(
    function: Callable[..., dict[str, torch.Tensor]], inputs: Sequence[tuple[torch.Tensor, Any]]
) -> dict[str, Symbols]:
    """The nodes of `function`'s results. Each input is an example tensor and its nodes."""
    runs = 0

    def follow(forced: list[bool]) -> dict[str, Symbols]:
        nonlocal runs
        if (runs := runs + 1) > MAX_RUNS:
            raise Untraceable("it branches too often")
        recorder = _Recorder(forced)
        tensors = [recorder.bind(example.clone(), nodes) for example, nodes in inputs]
        with recorder, _Escapes(recorder):
            outputs = function(*tensors)
        results = {name: recorder.symbols(tensor) for name, tensor in outputs.items()}
        conditions = list(recorder.branches)
        for depth in reversed(range(len(forced), len(conditions))):
            other = follow([*list(recorder.branches.values())[:depth], False])
            results = {
                name: np.asarray(operators.where(conditions[depth], nodes, other[name]), object)
                for name, nodes in results.items()
            }
        return results

    with np.errstate(all="ignore"):  # constants may be infinite
        return follow([])


class _Recorder(TorchDispatchMode):
    def __init__(self, forced: list[bool]) -> None:
        super().__init__()
        self.forced = forced
        self.branches: dict[Node, bool] = {}
        self.shadows: dict[int, tuple[torch.Tensor, Symbols]] = {}
        self.graph: Graph | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise torch imports its compiler, which takes seconds

    def knows(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.untyped_storage()._cdata in self.shadows

    def symbols(self, tensor: torch.Tensor) -> Symbols:
        if not self.knows(tensor):
            return np.array(tensor.double().tolist(), object).reshape(tensor.shape)
        flat = self.shadows[tensor.untyped_storage()._cdata][1][tensor.storage_offset() :]
        strides = [stride * flat.itemsize for stride in tensor.stride()]
        return np.lib.stride_tricks.as_strided(flat, tensor.shape, strides)

    def bind(self, tensor: torch.Tensor, nodes: Any) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if not self.knows(tensor):
            whole = tensor.as_strided([storage.nbytes() // tensor.element_size()], [1], 0)
            self.shadows[storage._cdata] = (tensor, self.symbols(whole))
        nodes = np.array(nodes, object).reshape(tensor.shape)
        self.symbols(tensor)[...] = nodes
        if nodes.size and isinstance(nodes.flat[0], Node):
            self.graph = nodes.flat[0].graph
        return tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Untraceable("it draws random numbers outside pyro.sample")
        if func.is_view or name in _BLIND or not any(map(self.knows, tree_leaves((args, kwargs)))):
            return func(*args, **kwargs)
        if name == "_is_all_true":  # a distribution's validation, which a density does not need
            return torch.tensor(True)
        if name == "_local_scalar_dense":
            return self._branch(args[0])
        if self.graph and len(self.graph.nodes) > MAX_NODES:
            raise Untraceable("it is too large")
        name = name.removesuffix("_")
        if name in _MOVING or name in OPERATORS:
            return self._apply(name, func, args, kwargs)
        if func not in decomposition_table:
            raise Untraceable(f"it uses torch's {name}")
        with self:
            return decomposition_table[func](*args, **kwargs)

    def _apply(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in _MOVING:
            nodes = self._move(name, func, args, kwargs)
        else:
            arguments, options = tree_map_only(torch.Tensor, self.symbols, (args, kwargs))
            nodes = OPERATORS[name](*arguments, **options)
        result = func(*args, **kwargs)
        if isinstance(nodes, tuple):
            for tensor, each in zip(result, nodes, strict=False):
                self.bind(tensor, each)
            return result
        if name.startswith("bitwise") and result.dtype != torch.bool:
            raise Untraceable("it works on the bits of integers")
        if name in ("_to_copy", "copy", "add") and not result.is_floating_point():
            nodes = (operators.truth if result.dtype == torch.bool else operators.truncate)(nodes)
        return self.bind(result, nodes)

    def _move(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Let torch move labels about in place of the elements."""
        data = (0, 2) if name == "index_put" else (0,)
        indices = tree_leaves([a for at, a in enumerate(args) if at not in data])
        if any(map(self.knows, indices)):
            return self._index(name, args, indices)
        if name == "index_put" and any(args[3:]):
            raise Untraceable("it accumulates by index")
        elements: list[Any] = []

        def label(tensor: torch.Tensor) -> torch.Tensor:
            start = _FIRST_LABEL + len(elements)
            elements.extend(self.symbols(tensor).flat)
            return start + torch.arange(tensor.numel(), dtype=torch.float64).view(tensor.shape)

        labelled = [
            tree_map_only(torch.Tensor, label, a) if at in data else a for at, a in enumerate(args)
        ]
        moved = func(*labelled, **kwargs).flatten().tolist()
        return [elements[int(x - _FIRST_LABEL)] if _FIRST_LABEL <= x < np.inf else x for x in moved]

    def _index(self, name: str, args: Any, indices: list[Any]) -> Any:
        masks = [i for i in indices if isinstance(i, torch.Tensor) and i.dtype == torch.bool]
        arguments = tree_map_only(torch.Tensor, self.symbols, args)
        if name in INDEXING and not masks:
            return INDEXING[name](*arguments)
        if name == "index_put" and len(indices) == len(masks) == 1 and args[2].ndim == 0:
            x, (mask,), value = arguments
            return operators.where(np.expand_dims(mask, tuple(range(mask.ndim, x.ndim))), value, x)
        raise Untraceable("it selects elements by a mask")

    def _branch(self, tensor: torch.Tensor) -> Any:
        condition = self.symbols(tensor).item()
        if not isinstance(condition, Node):
            return tensor.item()
        if tensor.dtype != torch.bool:
            raise Untraceable("it turns a tensor into a Python number")
        depth = len(self.branches)
        return self.branches.setdefault(condition, depth >= len(self.forced) or self.forced[depth])


class _Escapes(TorchFunctionMode):
    """Notice the ways out of a tensor that no operator sees."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("numpy", "tolist", "__array__", "__dlpack__", "data_ptr"):
            escaping = args[:1]
        elif name in ("tensor", "as_tensor", "new_tensor"):
            escaping = tree_leaves([a for a in args if isinstance(a, list | tuple)])
        else:
            escaping = []
        if any(map(self.recorder.knows, escaping)):
            raise Untraceable(f"it takes numbers out of a tensor with {name}")
        if name == "one_hot" and self.recorder.knows(args[0]):  # it would read the largest index
            count = kwargs["num_classes"] if kwargs else args[1]
            return (args[0][..., None] == torch.arange(count)).long()
        if name == "__bool__" and self.recorder.knows(args[0]):
            args = (args[0] != 0,) if args[0].dtype != torch.bool else args
        return func(*args, **(kwargs or {}))
