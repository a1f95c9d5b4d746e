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
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from bayesbandit.inference.tape.escapes import Escapes, Untraceable
from bayesbandit.inference.tape.graph import Graph, Node, Scalar, level
from bayesbandit.inference.tape.operators.elementwise import (
    ELEMENTWISE,
    Symbols,
    truncate,
    truth,
    where,
)
from bayesbandit.inference.tape.operators.indexing import INDEXING
from bayesbandit.inference.tape.operators.matrices import MATRICES
from bayesbandit.inference.tape.operators.reductions import REDUCTIONS

_MAX_RUNS, _MAX_NODES = 64, 500_000
_OPERATORS = ELEMENTWISE | REDUCTIONS | MATRICES
# Operators whose result shares their argument's storage, or ignores its content.
_BLIND = {
    *("_unsafe_view", "squeeze_", "unsqueeze_", "t_", "transpose_", "detach_"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("new_empty", "new_zeros", "new_ones", "new_full"),
}
# Operators that only move elements about.
_MOVING = {
    *("cat", "stack", "flip", "roll", "repeat"),
    *("tril", "triu", "diag", "diag_embed", "constant_pad_nd"),
}
_FIRST_LABEL = 2.0**50


Function = Callable[..., dict[str, torch.Tensor]]
Inputs = Sequence[tuple[torch.Tensor, Any]]


def record(function: Function, inputs: Inputs) -> dict[str, Symbols]:
    """The nodes of `function`'s results. Each input is an example tensor and its nodes."""
    runs = 0

    def follow(forced: list[bool]) -> tuple[dict[str, Symbols], Scalar]:
        """The results, and whether the function raises instead, which makes them NaN."""
        nonlocal runs
        if (runs := runs + 1) > _MAX_RUNS:
            raise Untraceable("it branches too often")
        results, branches = _run_once(function, inputs, forced)
        fails: Scalar = float(not results)
        for depth, condition in reversed(list(enumerate(branches))[len(forced) :]):
            others, other_fails = follow([*list(branches.values())[:depth], False])
            fails = where(condition, fails, other_fails)
            results = {
                name: np.asarray(where(condition, nodes, others.get(name, nodes)), object)
                for name, nodes in (results or others).items()
            }
        return results, fails

    with np.errstate(all="ignore"):  # constants may be infinite
        results, fails = follow([])
        return {
            name: np.asarray(where(fails, np.nan, x), object)
            if level(*x.flat, fails) == level(*x.flat)
            else x
            for name, x in results.items()
        }


def _run_once(
    function: Function, inputs: Inputs, forced: list[bool]
) -> tuple[dict[str, Symbols], dict[Node, bool]]:
    """The results, and the branches taken: first the `forced` ones, and then always True."""
    recorder = _Recorder(forced)
    tensors = [recorder.bind(example.clone(), nodes) for example, nodes in inputs]
    try:
        with recorder, (escapes := Escapes(recorder.knows)):
            outputs = function(*tensors)
    except (IndexError, AssertionError, ValueError) as error:
        # Only the function's own refusal, straight after a branch, and not a fault of the graph's.
        is_index = isinstance(error, IndexError)
        if not recorder.branches or escapes.last_call != ("__index__" if is_index else "__bool__"):
            raise
        if is_index:
            recorder.branches.popitem()  # larger indices need not be tried
        outputs = {}
    return {name: recorder.symbols(tensor) for name, tensor in outputs.items()}, recorder.branches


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
            return self._item(args[0])
        if self.graph and len(self.graph.nodes) > _MAX_NODES:
            raise Untraceable("it is too large")
        name = name.removesuffix("_")
        if name in ("index", "index_put", "nonzero"):
            args = self._with_fixed_masks(name, args)
            if not any(map(self.knows, tree_leaves(args))):
                return func(*args, **kwargs)
        if name in _MOVING or name in INDEXING or name in _OPERATORS:
            return self._apply(name, func, args, kwargs)
        if func not in decomposition_table:
            raise Untraceable(f"it uses torch's {name}")
        with self:
            return decomposition_table[func](*args, **kwargs)

    def _apply(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in _MOVING or self._has_fixed_indices(name, args):
            nodes = self._move(name, func, args, kwargs)
        else:
            arguments, options = tree_map_only(torch.Tensor, self.symbols, (args, kwargs))
            nodes = (INDEXING.get(name) or _OPERATORS[name])(*arguments, **options)
        result = func(*args, **kwargs)
        if isinstance(nodes, tuple):
            for tensor, each in zip(result, nodes, strict=False):
                self.bind(tensor, each)
            return result
        if name.startswith("bitwise") and result.dtype != torch.bool:
            raise Untraceable("it works on the bits of integers")
        if name in ("_to_copy", "copy", "add") and not result.is_floating_point():
            nodes = (truth if result.dtype == torch.bool else truncate)(nodes)
        return self.bind(result, nodes)

    def _has_fixed_indices(self, name: str, args: Any) -> bool:
        moves = name in ("index", "index_put") and not any(args[3:])  # which would accumulate
        return moves and not any(map(self.knows, args[1]))

    def _move(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Let torch move labels about in place of the elements."""
        data = (0, 2) if name == "index_put" else (0,)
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

    def _with_fixed_masks(self, name: str, args: Any) -> Any:
        """What a mask selects has no one shape, so each of its entries is a branch."""

        def fixed(mask: Any) -> Any:
            if not self.knows(mask) or (name != "nonzero" and mask.dtype != torch.bool):
                return mask
            if 2 ** mask.numel() > _MAX_RUNS:
                raise Untraceable("it selects elements by a long mask")
            entries = [self._branch(entry) for entry in self.symbols(mask).flat]
            return torch.tensor(entries, dtype=torch.bool).reshape(mask.shape)

        if name == "nonzero":
            return (fixed(args[0]),)
        indices = [fixed(index) for index in args[1]]
        if any(map(self.knows, indices)) and any(
            getattr(i, "dtype", 0) == torch.bool for i in indices
        ):
            raise Untraceable("it selects elements by a mask and an index together")
        return (args[0], indices, *args[2:])

    def _item(self, tensor: torch.Tensor) -> Any:
        scalar = self.symbols(tensor).item()
        if tensor.dtype == torch.bool:
            return self._branch(scalar)
        if isinstance(scalar, Node):
            raise Untraceable("it turns a tensor into a Python number")
        return scalar if tensor.is_floating_point() else int(scalar)

    def _branch(self, condition: Any) -> bool:
        if not isinstance(condition, Node):
            return bool(condition)
        depth = len(self.branches)
        return self.branches.setdefault(condition, depth >= len(self.forced) or self.forced[depth])
