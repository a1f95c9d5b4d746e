"""Steps from a node to a new belief, for PBVI and Perseus. Neither keeps a duplicate."""

from bayesbandit.inference.native.kernels import inner
from bayesbandit.solvers.storage.graph import (
    add_node,
    expand,
    publish,
    successor,
    uniform,
)
from bayesbandit.solvers.storage.pages import overlap_rows
from bayesbandit.solvers.storage.state import Worker

DISTINCT = 2e-6  # in total variation


@inner
def draw_edge(worker: Worker, node: int, action: int) -> int:
    edges, rest = expand(worker, node, action), uniform(worker)
    k = 0
    while k < len(edges) - 1 and rest >= edges[k].mass:
        rest -= edges[k].mass
        k += 1
    return worker.graph.choices[node, action].first + k


@inner
def nearest(worker: Worker, node: int, action: int, k: int) -> tuple[int, float]:
    """The node nearest to edge k's belief, and how far it is."""
    edge, pages, overlaps = worker.graph.edges[k], worker.graph.pages, worker.lanes[0]
    positions, probs, _ = successor(worker, node, action, edge.branch)
    belief, total = worker.singles[: len(probs)], 0.0
    for i in range(len(probs)):
        belief[i] = probs[i] / edge.mass
        total += belief[i]
    page, found, most = pages.newest[edge.block], -1, 0.0
    while page >= 0:
        overlap_rows(pages.lines[pages.pages[page].line :], positions, belief, overlaps)
        for lane in range(pages.pages[page].size):
            if overlaps[lane] > most:
                found, most = pages.owners[page, lane], overlaps[lane]
        worker.work[0] += 2 * len(probs) + 30
        page = pages.pages[page].older
    return found, total - most


@inner
def add_successor(worker: Worker, node: int, action: int, k: int) -> int:
    edge = worker.graph.edges[k]
    positions, probs, _ = successor(worker, node, action, edge.branch)
    child = add_node(worker, edge.block, positions, probs, 0.0)
    publish(worker, child)
    return child
