"""The <Parameter> of a .pomdpx function, a table or a decision diagram, as assignments."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesbandit.formats.assignments import ANY, Assignments, Draft
from bayesbandit.formats.errors import Fault, quoted
from bayesbandit.formats.markup import Node
from bayesbandit.formats.matrices import MAX_PROBABILITY
from bayesbandit.formats.tokens import to_number
from bayesbandit.formats.variables import AFTER, BEFORE, Variable

_MAX_EDGES = 1_000_000


def read_parameter(
    parameter: Node, parents: Sequence[Variable], children: Sequence[Variable]
) -> Assignments:
    """A table over parents, then children, whose places are lines. Rewards have no children."""
    reader = _Reader([*parents, *children], len(children), parameter.line)
    form = parameter.get("type", "TBL").strip()
    if form == "TBL":
        for entry in parameter.only("Entry"):
            reader.read_entry(entry)
    elif form == "DD":
        reader.read_diagram(parameter)
    else:
        raise Fault(parameter.line, f"a parameter's type is TBL or DD, not {quoted(form)}")
    return reader.finish()


class _Reader:
    """Entries are numbered as they come, since several can share a line, and batched by form."""

    def __init__(self, variables: list[Variable], n_children: int, line: int) -> None:
        if len(set(variables)) < len(variables):
            raise Fault(line, "a variable is listed twice among <Var> and <Parent>")
        self.variables, self.is_reward = variables, n_children == 0
        self.n_outcomes = math.prod(map(len, variables[len(variables) - n_children :]))
        self.draft = Draft([len(variable) for variable in variables], line)
        self.lines: list[int] = []
        self.batches: dict[tuple[str, tuple[int, ...]], list[Any]] = collections.defaultdict(list)

    def add(self, form: str, axes: Sequence[int], index: list[int], values: Any, line: int) -> None:
        self.batches[form, tuple(axes)].append((index, values, len(self.lines)))
        self.lines.append(line)

    def finish(self) -> Assignments:
        try:
            for (form, axes), batch in self.batches.items():
                index, values, order = map(np.array, zip(*batch, strict=True))
                if form == "identity":
                    self.draft.identity(index, list(axes), order)
                elif axes:
                    self.draft.fill(index, list(axes), values, order)
                else:
                    self.draft.assign(index, values[:, 0], order)
        except Fault as fault:
            raise Fault(self.lines[fault.place], fault.cause) from None
        table = self.draft.finish()
        return dataclasses.replace(table, places=np.array(self.lines, np.int64)[table.places])

    def read_entry(self, entry: Node) -> None:
        instance = entry.one("Instance")
        words = instance.words()
        if len(words) != len(self.variables):
            names = " ".join(variable.name for variable in self.variables)
            raise Fault(instance.line, f"<Instance> needs one value for each of: {names}")
        index = [
            ANY if word in ("*", "-") else variable.position(word, instance.line)
            for variable, word in zip(self.variables, words, strict=True)
        ]
        axes = [axis for axis, word in enumerate(words) if word == "-"]
        table = entry.one("ValueTable" if entry.all("ValueTable") else "ProbTable")
        words = table.words()
        if words == ["uniform"] and not self.is_reward:
            self.add("numbers", (), index, [1 / self.n_outcomes], table.line)
        elif words == ["identity"] and not self.is_reward:
            if len(axes) < 2:
                raise Fault(table.line, "identity needs two dashes in its <Instance>")
            self.add("identity", axes[-2:], index, 1.0, table.line)
        else:
            size = math.prod(len(self.variables[axis]) for axis in axes)
            self.add("numbers", axes, index, self._numbers(table, size), table.line)

    def _numbers(self, node: Node, size: int) -> list[float]:
        words = node.words()
        values = list(map(to_number, words))
        low, high = (-math.inf, math.inf) if self.is_reward else (0, MAX_PROBABILITY)
        for word, value in zip(words, values, strict=True):
            if not low <= value <= high:
                what = "number" if math.isnan(value) else "probability"
                raise Fault(node.line, f"{quoted(word)} is not a {what}")
        if len(values) != size:
            raise Fault(node.line, f"<{node.tag}> needs {size} numbers, found {len(values)}")
        return values

    def read_diagram(self, parameter: Node) -> None:
        """Each path from the root to a leaf is one assignment."""
        templates = {node.attribute("id"): node for node in parameter.all("SubDAGTemplate")}
        waiting = [(parameter.one("DAG"), [ANY] * len(self.variables), frozenset[str]())]
        for _ in range(_MAX_EDGES):
            if not waiting:
                return
            holder, index, inside = waiting.pop()
            for node in holder.only("Node", "Terminal", "SubDAG"):
                if node.tag == "Terminal":
                    self.add("numbers", (), index, self._numbers(node, 1), node.line)
                elif node.tag == "Node":
                    edges = node.only("Edge")
                    waiting += [(edge, self._set(index, node, edge), inside) for edge in edges]
                elif node.attribute("type") != "template":
                    self._read_shorthand(node, index)
                elif (name := node.attribute("idref")) in templates and name not in inside:
                    waiting.append((templates[name], index, inside | {name}))
                else:
                    cause = "contains itself" if name in inside else "is not defined"
                    raise Fault(node.line, f"the template {quoted(name)} {cause}")
        raise Fault(parameter.line, f"this diagram unfolds past the limit of {_MAX_EDGES:,} edges")

    def _read_shorthand(self, node: Node, index: list[int]) -> None:
        form, axis = node.attribute("type"), self._axis(node)
        variable = self.variables[axis]
        earlier = [
            i
            for i, other in enumerate(self.variables)
            if (other.kind, other.stride, len(other)) == (BEFORE, variable.stride, len(variable))
        ]
        if form == "deterministic":
            self.add("numbers", (), self._set(index, node, node), [1.0], node.line)
        elif form == "uniform":
            self.add("numbers", (), index, [1 / len(variable)], node.line)
        elif form != "persistent" or variable.kind != AFTER or not earlier:
            raise Fault(node.line, f"{variable.name} cannot have a <SubDAG> of type {quoted(form)}")
        elif index[earlier[0]] == ANY:
            self.add("identity", (earlier[0], axis), index, 1.0, node.line)
        else:
            kept = [*index[:axis], index[earlier[0]], *index[axis + 1 :]]
            self.add("numbers", (), kept, [1.0], node.line)

    def _axis(self, node: Node) -> int:
        names = [variable.name for variable in self.variables]
        if (name := node.attribute("var")) not in names:
            raise Fault(node.line, f"{quoted(name)} is in neither <Var> nor <Parent>")
        return names.index(name)

    def _set(self, index: list[int], node: Node, edge: Node) -> list[int]:
        """`index`, with the variable of `node` at the value of `edge`."""
        axis = self._axis(node)
        position = self.variables[axis].position(edge.attribute("val"), edge.line)
        return [*index[:axis], position, *index[axis + 1 :]]
