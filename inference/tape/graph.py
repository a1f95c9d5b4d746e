"""Scalar expressions in a particle and a row. Constants are plain floats.

Equal expressions are one node, and products are regrouped so that factors which do not change
from row to row, or from particle to particle, are multiplied with each other first.

That changes the last digit, which a threshold or a floor can turn into a different model where
numbers are round. So what depends only on the row and on finite latents is computed exactly as it
was written.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from bayesbandit.inference.tape import machine
from bayesbandit.inference.tape.instructions import Op

# What a node depends on, as bits.
PARTICLE, ROW = 1, 2
BOTH = PARTICLE | ROW

_LONG_DOT = 8
_STEPS = (Op.FLOOR, Op.LESS, Op.LESS_EQUAL, Op.EQUAL)
_EXACT = {Op.EXP: Op.EXACT_EXP, Op.LOG: Op.EXACT_LOG}


class Form(Enum):
    """Nodes that are not one instruction of the machine."""

    ADD = auto()
    TABLE = auto()  # its arguments, side by side
    DOT = auto()  # (a table, as many numbers of the row)
    SUM = auto()  # over the rows
    SUMS = auto()  # a table of sums: (term, index of the sum that it goes to)
    SUMS_TIMES = auto()  # a table of sums: (term, the number of the row that scales it for each)
    ENTRY = auto()  # of a table of sums


class Node:
    __slots__ = ("arguments", "detail", "graph", "level", "op", "smooth")

    def __init__(
        self, graph: "Graph", op: Op | Form, arguments: tuple[Any, ...], detail: Any, level: int
    ) -> None:
        self.graph, self.op, self.arguments = graph, op, arguments
        self.detail, self.level = detail, level
        self.smooth: bool = op is Op.POSITION or (op not in _STEPS and is_smooth(*arguments))

    def __add__(self, other: "Scalar") -> "Scalar":
        return self if other == 0 else _node(Form.ADD, self, other)

    def __mul__(self, other: "Scalar") -> "Scalar":
        return _multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Scalar":
        return self * -1.0

    def __sub__(self, other: "Scalar") -> "Scalar":
        return self + -other

    def __rsub__(self, other: "Scalar") -> "Scalar":
        return -self + other


Scalar = Node | float


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[tuple[Any, ...], Node] = {}

    def node(self, op: Op | Form, *arguments: Scalar, level: int, detail: Any = None) -> Node:
        key = (op, arguments, detail)
        if key not in self.nodes:
            self.nodes[key] = Node(self, op, arguments, detail, level)
        return self.nodes[key]

    def position(self, index: int) -> Node:
        return self.node(Op.POSITION, level=PARTICLE, detail=index)

    def cell(self, first: int, stride: int) -> Node:
        """An input for each particle and row: line `first + stride * row` of the position."""
        return self.node(Op.POSITION, level=BOTH, detail=(first, stride))

    def column(self, index: int) -> Node:
        return self.node(Op.COLUMN, level=ROW, detail=index)

    def weight(self) -> Node:
        return self.node(Op.WEIGHT, level=ROW, detail=0)

    def sum_over_rows(self, term: Scalar) -> Node:
        return self.node(Form.SUM, term, level=PARTICLE)


def level(*scalars: Scalar) -> int:
    bits = 0
    for scalar in scalars:
        bits |= scalar.level if isinstance(scalar, Node) else 0
    return bits


def is_smooth(*scalars: Scalar) -> bool:
    """Whether any moves with the particle otherwise than in steps, and so is no round number."""
    return any(isinstance(scalar, Node) and scalar.smooth for scalar in scalars)


def _node(op: Op | Form, *arguments: Scalar, detail: Any = None) -> Node:
    graph = next(argument.graph for argument in arguments if isinstance(argument, Node))
    return graph.node(op, *arguments, level=level(*arguments), detail=detail)


def _multiply(a: Scalar, b: Scalar) -> Scalar:
    """A product is kept as (the factor that varies more, the other)."""
    if level(a) < level(b):
        a, b = b, a
    if not isinstance(a, Node):
        return a * b
    if b == 1:
        return a
    if a.op is Op.MULTIPLY and is_smooth(a, b):
        inner, factor = a.arguments
        if level(factor, b) < level(inner):
            return _multiply(inner, factor * b)
    return _node(Op.MULTIPLY, a, b)


def call(op: Op, *arguments: Any) -> Scalar:
    """One of the machine's pure functions."""
    op = op if is_smooth(*arguments) else _EXACT.get(op, op)
    if level(*arguments):
        return _node(op, *arguments)
    return float(machine.evaluate(op, *arguments)[0])


def total(terms: Iterable[Scalar]) -> Scalar:
    """The sum. Many products of a row's number and a particle's become one dot product."""
    products: list[Any] = []
    rest: list[Scalar] = []
    for term in terms:
        factors = term.arguments if isinstance(term, Node) and term.op is Op.MULTIPLY else ()
        (products if list(map(level, factors)) == [ROW, PARTICLE] else rest).append(term)
    if len(products) >= _LONG_DOT:
        of_row, of_particle = zip(*(term.arguments for term in products), strict=True)
        products = [_node(Form.DOT, _node(Form.TABLE, *of_particle), *of_row)]
    return sum(sorted([*rest, *products], key=level), 0.0)


def divide(a: Scalar, b: Scalar) -> Scalar:
    if level(b) != level(a, b) == BOTH and is_smooth(a, b):
        return a * call(Op.DIVIDE, 1.0, b)  # the reciprocal leaves the loop over rows
    return call(Op.DIVIDE, a, b)


def scale(a: Scalar, b: Scalar) -> Scalar:
    """a * b, but 0 where a is 0, whatever b is."""
    if isinstance(a, Node) and (isinstance(b, Node) or not np.isfinite(b)):
        return call(Op.SCALE, a, b)
    return 0.0 if a == 0 else a * b


def where(condition: Scalar, chosen: Scalar, other: Scalar) -> Scalar:
    if not isinstance(condition, Node):
        return chosen if condition else other
    return chosen if chosen == other else call(Op.WHERE, condition, chosen, other)


def choose(index: Scalar, options: Sequence[Scalar]) -> Scalar:
    """options[index], for an index that is not negative; NaN past the end."""
    if not isinstance(index, Node):
        return options[int(index)]
    if not level(*options):
        return _node(Op.LOOKUP, index, detail=tuple(options))
    if (level(index), level(*options)) == (ROW, PARTICLE):
        return _node(Op.GATHER, _node(Form.TABLE, *options), index)
    result: Scalar = np.nan
    for k, option in enumerate(options):
        result = where(call(Op.EQUAL, index, float(k)), option, result)
    return result


def in_order(roots: Iterable[Scalar]) -> Iterator[Node]:
    """The nodes that `roots` need, each after its arguments, depth first."""
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Scalar]]] = [(None, iter(roots))]
    while stack:
        parent, children = stack[-1]
        for child in children:
            if isinstance(child, Node) and child not in seen:
                seen.add(child)
                stack.append((child, iter(child.arguments)))
                break
        else:
            stack.pop()
            if parent is not None:
                yield parent
