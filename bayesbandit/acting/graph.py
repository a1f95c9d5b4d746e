"""A policy as a graph, in Graphviz's DOT language.

A node is an alpha vector, and stands for the first belief, breadth first from the start, at which
that vector is best. Its edges lead to the vectors that are best after each observation there.
"""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.lookahead import successors
from bayesbandit.solvers.solution import Solution

_MAX_NAMES = 6
_END, MORE = 'end [label="end", shape=doublecircle]', 'more [label="...", shape=plaintext]'


def policy_graph(solution: Solution, max_nodes: int = 100) -> str:
    """DOT text. Edges that would take it past `max_nodes` actions lead to one node, "..."."""
    graph, model = _Graph(solution, max_nodes), solution.model
    starts = model.starts[1]
    firsts = starts.indices[starts.indptr[:-1]]
    names = [str(model.visible_names[label]) * (len(firsts) > 1) for label in model.visible[firsts]]
    graph.link("start", 0, starts, names)
    while graph.waiting:
        node, step, action, (states, probs) = graph.waiting.popleft()
        if step + 1 != solution.horizon:
            signals, _, beliefs = successors(model, states, probs, action)
            graph.link(node, step + 1, beliefs, list(_signal_names(model, signals)))
    return digraph(graph.lines, max_nodes)


def edge(source: str, target: str, names: list[str]) -> str:
    label = ", ".join(names[:_MAX_NAMES]) + ", ..." * (len(names) > _MAX_NAMES)
    return f"{source} -> {target} [label={quoted(label)}]"


def digraph(lines: list[str], max_nodes: int) -> str:
    if max_nodes < 1:
        raise ValueError(f"max_nodes must be 1 or more, not {max_nodes!r}")
    lines = ["rankdir=LR", "node [shape=box, style=rounded]", "start [shape=point]", *lines]
    return "digraph policy {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


class _Graph:
    def __init__(self, solution: Solution, max_nodes: int) -> None:
        self.solution, self.max_nodes = solution, max_nodes
        self.nodes: dict[tuple[int, int], str] = {}
        self.waiting: collections.deque[tuple[str, int, int, Any]] = collections.deque()
        self.lines: list[str] = []

    def link(self, source: str, step: int, beliefs: sparse.csr_array, names: list[str]) -> None:
        """Add the edges from `source` to the nodes of these beliefs."""
        winners = self.solution.vectors(step).best_rows(beliefs)[0].tolist()
        edges = collections.defaultdict(list)
        for row, (winner, name) in enumerate(zip(winners, names, strict=True)):
            entries = slice(*beliefs.indptr[row : row + 2])
            belief = beliefs.indices[entries], beliefs.data[entries]
            edges[self._node(step, winner, belief)].append(name)
        self.lines += [edge(source, target, listed) for target, listed in edges.items()]

    def _node(self, step: int, winner: int, belief: tuple[Any, Any]) -> str:
        model, key = self.solution.model, (step if self.solution.horizon else 0, winner)
        if model.terminal[belief[0][0]]:
            return self._special(_END)
        if key not in self.nodes:
            if len(self.nodes) >= self.max_nodes:
                return self._special(MORE)
            node, action = f"n{len(self.nodes)}", self.solution.vectors(step).actions[winner]
            self.nodes[key] = node
            self.lines.append(f"{node} [label={quoted(str(model.actions[action]))}]")
            self.waiting.append((node, step, action, belief))
        return self.nodes[key]

    def _special(self, declaration: str) -> str:
        if declaration not in self.lines:
            self.lines.append(declaration)
        return declaration.split()[0]


def _signal_names(model: TabularPOMDP, signals: Any) -> Iterator[str]:
    """The visible part is named only where it could have been another."""
    labels = model.signals.visible[signals]
    for observation, label in zip(model.signals.observation[signals], labels, strict=True):
        where = f" at {model.visible_names[label]}" * bool(np.ptp(labels))
        yield f"{model.observations[observation]}{where}"


def quoted(text: str) -> str:
    for mark, escaped in ("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("&", "&amp;"):
        text = text.replace(mark, escaped)
    return f'"{text}"'
