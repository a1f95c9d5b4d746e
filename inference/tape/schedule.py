"""From a graph to a tape: stages, fused multiply-adds and registers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.inference.tape.graph import (
    BOTH,
    PARTICLE,
    ROW,
    Form,
    Node,
    Scalar,
    in_order,
    level,
)
from bayesbandit.inference.tape.instructions import Op
from bayesbandit.inference.tape.machine import BLOCK, Tape

_ROWS, _BEFORE, _BODY, _AFTER = range(4)
_SUMS = (Form.SUM, Form.SUMS, Form.SUMS_TIMES)


class _Slot(NamedTuple):
    """A register that has no number yet: place `offset` of the `size` that belong to `owner`."""

    owner: Any
    size: int = 1
    offset: int = 0


def make_tape(outputs: Sequence[Scalar], per_row: bool = False) -> Tape:
    """A tape that computes `outputs`; with `per_row`, all of them for each row in turn."""
    return _Scheduler(outputs, per_row).tape()


def _is_coordinate(scalar: Scalar) -> bool:
    return isinstance(scalar, Node) and scalar.op is Op.POSITION


class _Scheduler:
    def __init__(self, outputs: Sequence[Scalar], per_row: bool) -> None:
        self.stages: list[list[tuple[Any, ...]]] = [[], [], [], []]
        self.constants: list[float] = []
        self.constant_places: dict[Any, int] = {}
        self.scalars: dict[tuple[Node, ...], int] = {}
        self.n_scalars = 0
        self.slots: dict[Any, _Slot] = {}
        self.n_outputs = (0, len(outputs)) if per_row else (len(outputs), 0)

        nodes = list(in_order(outputs))
        self.uses = Counter([*outputs, *(a for node in nodes for a in node.arguments)])
        looped = [node.arguments[0] for node in nodes if node.op in _SUMS]
        self.needed_by_body = set(in_order(outputs if per_row else looped))
        self.fused = {product for node in nodes if (product := self._fusable(node)) is not None}
        tables = [node for node in nodes if node.op is Form.TABLE]
        self.fused |= {
            x for t in tables for x in t.arguments if _is_coordinate(x) and self.uses[x] == 1
        }
        last = _BODY if per_row else _AFTER
        stores: dict[Scalar, list[int]] = {}
        for index, output in enumerate(outputs):
            stores.setdefault(output, []).append(index)
        for node in nodes:
            if node not in self.fused:
                self._compute(node, self._stage(node))
            if self._stage(node) == last:  # storing at once frees the register
                self._store(node, stores.pop(node, []), last)
        for output, indices in stores.items():
            self._store(output, indices, last)

    def _stage(self, node: Node) -> int:
        if node.level == ROW:
            return _ROWS
        if node.level == BOTH or node.op in _SUMS:
            return _BODY
        return _BEFORE if node in self.needed_by_body else _AFTER

    def _fusable(self, node: Node) -> Node | None:
        """A product that only this sum uses. Fusing rounds differently, so spares round numbers."""
        if node.op is Form.SUM or (node.op is Form.ADD and node.smooth):
            for term in reversed(node.arguments):
                is_product = isinstance(term, Node) and term.op is Op.MULTIPLY
                if is_product and self.uses[term] == 1 and self._stage(term) == self._stage(node):
                    return term
        return None

    def _store(self, output: Scalar, indices: list[int], stage: int) -> None:
        for index in indices:
            register = self._vector(output, stage)
            self.stages[stage].append((Op.STORE, register, 0, index, self.n_outputs[1]))

    def _compute(self, node: Node, stage: int) -> None:
        op, arguments, emit = node.op, node.arguments, self.stages[stage].append
        out = self.slots[node] = _Slot(node)
        if op in (Form.ADD, Op.MULTIPLY):
            emit(self._arithmetic(node, stage))
        elif op in _SUMS:
            emit(self._accumulation(node))
        elif op is Form.ENTRY:
            self.slots[node] = self.slots[arguments[0]]._replace(offset=node.detail)
        elif op is Form.TABLE:
            out = self.slots[node] = _Slot(node, len(arguments))
            for k, entry in enumerate(arguments):
                emit(self._copy(entry, out._replace(offset=k), stage))
        elif op is Op.GATHER:
            table = self.slots[arguments[0]]
            emit((op, out, table, self._scalar(arguments[1]), table.size))
        elif op is Form.DOT:
            table, block = self.slots[arguments[0]], self._block(node)
            emit((Op.DOTS, block, table, self._scalars(arguments[1:]), table.size))
            emit((Op.FROM_BLOCK, out, block, 0, 0))
        elif op is Op.LOOKUP:
            index = self._vector(arguments[0], stage)
            emit((op, out, index, self._constants(node.detail), len(node.detail)))
        elif op is Op.POSITION and node.level == BOTH:
            emit((op, out, 0, *node.detail))
        elif not arguments:
            emit((op, out, 0, node.detail, 0))
        else:
            emit((op, out, *(self._vector(a, stage) for a in arguments), 0, 0)[:5])

    def _copy(self, entry: Any, out: _Slot, stage: int) -> tuple[Any, ...]:
        if _is_coordinate(entry):
            return (Op.POSITION, out, 0, entry.detail, 0)
        return (Op.AFFINE, out, self._vector(entry, stage), self._scalar(1.0), self._scalar(0.0))

    def _arithmetic(self, node: Node, stage: int) -> tuple[Any, ...]:
        """The node as x * y + z, by the cheapest instruction for that."""
        if node.op is Op.MULTIPLY:
            x, y, z = *node.arguments, 0.0
        elif (product := self._fusable(node)) is not None:
            x, y, z = *product.arguments, node.arguments[node.arguments[0] is product]
        else:
            (z, x), y = sorted(node.arguments, key=lambda a: not self._is_scalar(a, stage)), 1.0
        if self._is_scalar(x, stage):
            x, y = y, x
        head = (self.slots[node], self._vector(x, stage))
        if not self._is_scalar(y, stage):
            if z == 0:
                return (Op.MULTIPLY, *head, self._vector(y, stage), 0)
            return (Op.MULTIPLY_ADD, *head, self._vector(y, stage), self._vector(z, stage))
        if self._is_scalar(z, stage):
            return (Op.AFFINE, *head, self._scalar(y), self._scalar(z))
        return (Op.AXPY, *head, self._scalar(y), self._vector(z, stage))

    def _accumulation(self, node: Node) -> tuple[Any, ...]:
        out = self.slots[node] = _Slot(node, node.detail or 1)
        for k in range(out.size):
            self.stages[_BEFORE].append((Op.FILL, out._replace(offset=k), 0, self._scalar(0.0), 0))
        if node.op is Form.SUMS:
            term, index = node.arguments
            return (Op.SCATTER, out, self._vector(term, _BODY), self._scalar(index), out.size)
        if node.op is Form.SUMS_TIMES:
            block, term = self._block(node), self._vector(node.arguments[0], _BODY)
            self.stages[_BODY].append((Op.TO_BLOCK, block, term, 0, 0))
            return (Op.ADD_DOTS_TO, out, block, self._scalars(node.arguments[1:]), out.size)
        product = self._fusable(node)
        factors = product.arguments if product is not None else (node.arguments[0], 1.0)
        x, y = sorted(factors, key=lambda a: self._is_scalar(a, _BODY))
        if self._is_scalar(y, _BODY):
            return (Op.ADD_SCALED_TO, out, self._vector(x, _BODY), self._scalar(y), 0)
        return (Op.ADD_PRODUCT_TO, out, self._vector(x, _BODY), self._vector(y, _BODY), 0)

    def _block(self, node: Node) -> _Slot:
        """Registers that last from row to row, as all do that are first written before the body."""
        block = _Slot((node, "block"), BLOCK)
        self.stages[_BEFORE].append((Op.FILL, block, 0, self._scalar(0.0), 0))
        return block

    def _is_scalar(self, value: Scalar, stage: int) -> bool:
        return not level(value) & (ROW if stage == _ROWS else PARTICLE)

    def _scalar(self, value: Scalar) -> int:
        return self._scalars((value,)) if isinstance(value, Node) else ~self._constants((value,))

    def _scalars(self, nodes: tuple[Node, ...]) -> int:
        """The first of consecutive scalars of the row."""
        if nodes not in self.scalars:
            self.scalars[nodes] = self.n_scalars
            for node in nodes:
                self.stages[_ROWS].append((Op.STORE_SCALAR, self.slots[node], 0, self.n_scalars, 0))
                self.n_scalars += 1
        return self.scalars[nodes]

    def _constants(self, values: tuple[float, ...]) -> int:
        if values not in self.constant_places:
            self.constant_places[values] = len(self.constants)
            self.constants += values
        return self.constant_places[values]

    def _vector(self, value: Scalar, stage: int) -> _Slot:
        if not self._is_scalar(value, stage):
            return self.slots[value]
        key = (stage, value)
        if key not in self.slots:
            self.slots[key] = _Slot(key)
            hoisted = _BEFORE if stage == _BODY and not isinstance(value, Node) else stage
            self.stages[hoisted].append((Op.FILL, self.slots[key], 0, self._scalar(value), 0))
        return self.slots[key]

    def tape(self) -> Tape:
        bounds = np.cumsum([0, *map(len, self.stages)])
        lines = [line for stage in self.stages for line in stage]
        numbered, n_registers = _number_registers(lines, range(bounds[_BODY], bounds[_AFTER]))
        header = [bounds + 2, (n_registers, self.n_scalars, *self.n_outputs, 0)]
        return Tape(np.array([*header, *numbered], np.int32), np.array(self.constants, np.float64))


def _number_registers(lines: list[tuple[Any, ...]], loop: range) -> tuple[list[list[int]], int]:
    """Linear scan. What enters the loop from before it lives until the loop has ended."""
    born: dict[Any, int] = {}
    dies: dict[Any, int] = {}
    for at, line in enumerate(lines):
        for slot in line:
            if isinstance(slot, _Slot):
                enters_loop = born.setdefault(slot.owner, at) < loop.start and at in loop
                dies[slot.owner] = loop[-1] if enters_loop else at
    released: dict[int, list[Any]] = {}
    for owner, at in dies.items():
        released.setdefault(at, []).append(owner)

    numbers: dict[Any, range] = {}
    free: list[int] = []
    count, numbered = 1, []  # register 0 stands in for unused operands
    for at, line in enumerate(lines):
        if (out := line[1]).owner not in numbers:
            start = free.pop() if free and out.size == 1 else count
            numbers[out.owner] = range(start, start + out.size)
            count = max(count, start + out.size)
        numbered.append([numbers[x.owner][x.offset] if isinstance(x, _Slot) else x for x in line])
        # Released only now: an instruction that wrote over its operand would not vectorise.
        for owner in released.get(at, ()):
            free += numbers[owner]
    return numbered, count
