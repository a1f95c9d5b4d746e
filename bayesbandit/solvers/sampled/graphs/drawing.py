"""A sampled solution's policy graph in Graphviz's DOT language."""

import itertools
import math

from bayesbandit.acting.graph import MORE, digraph, edge, quoted
from bayesbandit.solvers.sampled.graphs.policy_graph import PolicyGraph
from bayesbandit.solvers.sampled.partition import Partition

Box = dict[int, tuple[float, float]]
"""The interval, open on the left, of each of an observation's numbers that is restricted."""


def graph_to_dot(graph: PolicyGraph, max_nodes: int) -> str:
    """The first nodes, breadth first. Edges carry the ranges of observations that take them."""
    boxes, shown, lines = list(map(_boxes, graph.bins)), [0], [edge("start", "n0", [])]
    for node in shown:
        lines.append(f"n{node} [label={quoted(str(graph.action(node)))}]")
        targets = graph.edges[node, : len(boxes[graph.actions[node]])].tolist()
        shown += [new for new in dict.fromkeys(targets) if new not in shown][
            : max_nodes - len(shown)
        ]
        names = [f"n{target}" if target in shown else "more" for target in targets]
        labels: dict[str, list[str]] = {}
        pairs = zip(names, boxes[graph.actions[node]], strict=True)
        for name, run in itertools.groupby(pairs, lambda pair: pair[0]):
            labels.setdefault(name, []).extend(map(_text, _joined([box for _, box in run])))
        lines += [edge(f"n{node}", name, texts) for name, texts in labels.items()]
        lines += [MORE] * ("more" in labels and MORE not in lines)
    return digraph(lines, max_nodes)


def _boxes(bins: Partition) -> list[Box]:
    boxes: list[Box] = [{} for _ in range(len(bins))]
    splits: dict[int, Box] = {0: {}}
    for split, cut in enumerate(bins.thresholds.tolist()):
        column = int(bins.columns[split])
        low, high = splits[split].get(column, (-math.inf, math.inf))
        for child, side in zip(bins.children[split], [(low, cut), (cut, high)], strict=True):
            (splits if child >= 0 else boxes)[max(child, ~child)] = splits[split] | {column: side}
    return boxes


def _joined(neighbours: list[Box]) -> list[Box]:
    """As one interval, if they restrict only the first number."""
    if all(box.keys() == {0} for box in neighbours):
        return [{0: (neighbours[0][0][0], neighbours[-1][0][1])}]
    return neighbours


def _text(box: Box) -> str:
    return " and ".join(
        f"{low:.4g} < " * (low > -math.inf)
        + ("observation" if box.keys() == {0} else f"observation[{column}]")
        + f" <= {high:.4g}" * (high < math.inf)
        for column, (low, high) in box.items()
        if math.isfinite(low) or math.isfinite(high)
    )
