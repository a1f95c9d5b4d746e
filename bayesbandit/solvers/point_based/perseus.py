"""Perseus (Spaan and Vlassis 2005).

A stage backs up beliefs in random order, and skips those that it has already improved. It costs one
backup for each new vector, and scoring each belief against those. The set doubles by simulation.
"""

import functools

import numpy as np

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Ints
from bayesbandit.solvers.lower.backup import node_lower
from bayesbandit.solvers.point_based.belief_sets import DISTINCT, add_successor, draw_edge, nearest
from bayesbandit.solvers.point_based.rounds import back_up_short, run_rounds
from bayesbandit.solvers.search import Search
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.crew import SLICE, must_pause
from bayesbandit.solvers.storage.graph import (
    best_of,
    uniform,
)
from bayesbandit.solvers.storage.state import Worker

_MAX_STAGES = 16  # in a round
_VECTORS_PER_BELIEF = 0.25  # a stage makes few vectors, so a round goes on until it has these
_EXPLORING = 0.4  # the share of episodes
_STRAYING = 0.2  # the chance of leaving the policy at a step of the others
_REPEATING = 0.7  # the chance that an exploring episode repeats its action


def perseus(search: Search, rounds: int | None, may_grow: bool, seed: int | None) -> None:
    stages = functools.partial(_stages, np.random.default_rng(seed))
    grow = functools.partial(_add_simulated, len(search.chances))
    run_rounds(search, rounds, stages, grow if may_grow else None)


def _stages(rng: np.random.Generator, search: Search, nodes: Ints, tolerance: float) -> None:
    wanted = search.pools.used[pools.VECTORS] + _VECTORS_PER_BELIEF * len(nodes)
    for _ in range(_MAX_STAGES):
        enough = search.nodes["lower"] + tolerance
        back_up_short(search, rng.permutation(nodes), enough)
        search.score_nodes()
        is_still = (search.nodes["lower"] <= enough).all()
        if is_still or search.run.stopped or search.pools.used[pools.VECTORS] > wanted:
            break


@entry
def _add_simulated(n_starts: int, worker: Worker, first: int, last: int) -> int:
    """Keep the beliefs of simulated steps first:last. See `Growth`.

    Some episodes mostly follow the present policy. The others explore, and tend to repeat an
    action, since it can take a long spell of looking or walking to find any reward.
    """
    graph, end, node, action, explores = worker.graph, worker.work[0] + SLICE, -1, 0, False
    for step in range(first, last):
        if must_pause(worker, end):
            return step
        is_new = node < 0 or uniform(worker) > worker.dynamics.discount
        if is_new:
            node, explores = int(uniform(worker) * n_starts), uniform(worker) < _EXPLORING
        node_lower(worker, node)
        if not explores and uniform(worker) > _STRAYING:
            action = worker.vectors.records[graph.nodes[node].vector].action
        elif is_new or not explores or uniform(worker) > _REPEATING:
            action = int(uniform(worker) * worker.dynamics.n_actions)
            if uniform(worker) < 0.5:
                action = best_of(graph.q[worker.dynamics.n_states + node])
        edge = draw_edge(worker, node, action)
        known, distance = nearest(worker, node, action, edge)
        node = add_successor(worker, node, action, edge) if distance > DISTINCT else known
    return last
