"""Point-based value iteration (Pineau, Gordon and Thrun 2003).

Every belief of a set is backed up in each round, at the cost of beliefs x actions x signals x
vectors. The set doubles by each belief's successor that is farthest from it.
"""

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Ints
from bayesbandit.solvers.point_based.belief_sets import DISTINCT, add_successor, draw_edge, nearest
from bayesbandit.solvers.point_based.rounds import back_up_short, run_rounds
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage.crew import SLICE, must_pause
from bayesbandit.solvers.storage.state import Worker


def pbvi(search: Search, rounds: int | None, may_grow: bool) -> None:
    run_rounds(search, rounds, _back_up, _add_farthest if may_grow else None)


def _back_up(search: Search, nodes: Ints, _: float) -> None:
    # Later beliefs follow earlier ones, so this order carries values towards the start.
    back_up_short(search, nodes[::-1], np.full(len(search.nodes), np.inf))


@entry
def _add_farthest(worker: Worker, first: int, last: int) -> int:
    """From each node, draw a successor for each action and keep the farthest. See `Growth`."""
    end = worker.work[0] + SLICE
    for node in range(first, last):
        if must_pause(worker, end):
            return node
        if worker.graph.nodes[node].corner >= 0:
            continue
        best_action, best_edge, farthest = -1, -1, DISTINCT
        for action in range(worker.dynamics.n_actions):
            edge = draw_edge(worker, node, action)
            distance = nearest(worker, node, action, edge)[1]
            if distance > farthest:
                best_action, best_edge, farthest = action, edge, distance
        if best_action >= 0:
            add_successor(worker, node, best_action, best_edge)
    return last
