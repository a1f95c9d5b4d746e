"""Keep a tape from answering where torch might answer otherwise.

A tape's arithmetic is right to about 1e-15, but not to the last bit: it may make 7.999... of
2 ** 3. That is harmless until the number is rounded, compared or taken for a whole one. So at each
such place the tape checks that it is not that close to the edge, and that it has a number at all.
What no check on numbers could notice is refused while recording.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from bayesbandit.inference.tape.escapes import Untraceable
from bayesbandit.inference.tape.graph import Form, Node, Scalar, call, in_order, where
from bayesbandit.inference.tape.instructions import Op

_CLOSE = 1e-12
"""Relative to numbers above 1, and absolute below."""
_LARGEST_WHOLE = 2.0**52
_COMPARISONS = Op.LESS, Op.LESS_EQUAL, Op.EQUAL
_ROUNDINGS = "floor", "ceil", "round", "trunc"
_NARROW = torch.float32, torch.float16, torch.bfloat16, torch.int16, torch.int8, torch.uint8


class Faithful(TorchFunctionMode):
    """Refuses what a recording would give another meaning."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name == "item":  # it would stay a tensor, which no dict or set holds
            raise Untraceable("it turns a tensor into a Python number")
        result = func(*args, **(kwargs or {}))
        if torch.is_tensor(result) and (name in _ROUNDINGS or not result.is_floating_point()):
            tensors = filter(torch.is_tensor, tree_leaves((args, result)))
            if any(tensor.dtype in _NARROW for tensor in tensors):
                raise Untraceable("it rounds or compares numbers of fewer bits than a tape's")
        return result


def doubt(outputs: Iterable[Scalar], results: Sequence[Scalar] = ()) -> Scalar:
    """0, but NaN where a step to `outputs` is in doubt, or one of `results` is nearly whole."""
    rough: set[Scalar] = set()
    sure: Scalar = 1.0
    for node in in_order(outputs):
        if node.op in _COMPARISONS and rough.intersection(node.arguments):
            sure = sure * _is_clear(*node.arguments)
        elif node.op is Op.WHERE and node.arguments[0] in rough:
            sure = sure * _is_clear(node.arguments[0], 0.0)
        elif node.op is Op.FLOOR and (x := node.arguments[0]) in rough:
            sure = sure * _is_clear(x, _nearest(x)) * call(Op.LESS, _size(x), _LARGEST_WHOLE)
        if _is_rough(node, rough):
            rough.add(node)
    for x in results:
        sure = sure * _is_clear(x, _nearest(x)) if x in rough else sure
    return where(sure, 0.0, np.nan)


def _is_rough(node: Node, rough: set[Scalar]) -> bool:
    """Whether it may be NaN, or differ from torch's in the last bits."""
    if node.op in (Op.POSITION, Op.FLOOR, *_COMPARISONS):
        return False
    constants = [x for x in node.arguments if not isinstance(x, Node)]
    if node.op is Op.MULTIPLY:
        is_exact = constants in ([-1.0], [0.0])
    else:
        is_exact = node.op in (Form.ADD, Op.ABS, Op.WHERE) and not np.isnan(constants).any()
    return not is_exact or bool(rough.intersection(node.arguments))


def _is_clear(a: Scalar, b: Scalar) -> Scalar:
    """1 if they are equal or well apart."""
    smaller = where(call(Op.LESS, _size(a), _size(b)), _size(a), _size(b))
    return call(Op.EQUAL, a, b) + call(Op.LESS, smaller * _CLOSE + _CLOSE, _size(a - b))


def _nearest(x: Scalar) -> Scalar:
    return call(Op.FLOOR, x + 0.5)


def _size(x: Scalar) -> Scalar:
    return call(Op.ABS, x)
