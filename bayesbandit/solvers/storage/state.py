"""What the point-based solvers keep: a graph of beliefs, the alpha vectors, and scratch space.

A node is a belief over one block, stored sparsely by position in the block. A choice is a node and
an action. Its edges are the signals that can follow; their beliefs are recomputed when needed, and
what is known about their values is cached, weighted by their probability.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.dynamics import Dynamics, Indices
from bayesbandit.solvers.storage import pools as pool
from bayesbandit.solvers.storage.blocks import Blocks
from bayesbandit.solvers.storage.pages import LANES, Pages, Singles
from bayesbandit.solvers.storage.pools import Pools
from bayesbandit.solvers.upper.simplex import MAX_POINTS, Simplex

Records = NDArray[Any]

MAX_DEPTH = 4096  # of a trial
MAX_TERMS = 2 * MAX_POINTS
LOCKS = 4096  # node n takes lock n % LOCKS
_PADDED = 16  # small arrays are longer than needed, so that threads share no cache line


def _record(floats: str, longs: str, ints: str) -> np.dtype[Any]:
    kinds = {"f8": floats, "i8": longs, "i4": ints}
    fields = [(name, kind) for kind, names in kinds.items() for name in names.split()]
    return np.dtype(fields, align=True)


# `lower` is the value of `vector`, the best among the first `scored` of the block's vectors.
# `corner` is the state that a node is certain of, if it stands in for that state, or else -1.
# `costs` locates its costs in the pages, and `visits` counts the upper backups of PBVI and Perseus.
NODE = _record("lower", "start costs", "size block vector scored corner visits")
# `first` is -1 until the edges exist, and `bounded` is set once they are fitted.
CHOICE = _record("reward", "first", "size bounded")
# An edge's upper bound is `rests[rest]` plus its terms. It was fitted when the block had `fitted`
# points (-1: never, EXACT: for good), and has been passed with total probability `traffic` since.
EDGE = _record(
    "mass lower traffic", "first", "size capacity rest fitted branch block vector scored"
)
TERM = np.dtype([("weight", "f8"), ("row", "u4")])
# A vector has a child for each branch of its action. `witness` is a node where it is the best.
VECTOR = _record("", "values children", "block action witness")

# A trial in progress descends from `node`, or returns home along the worker's path if that is -1.
TRIAL = _record("target gap loyalty", "node hint depth", "")

EXACT = np.iinfo(np.int32).max


@dataclass
class Graph(Struct):
    """Row s of `q` bounds the Q-values of state s from above, and row S + n those of node n.

    `upper` has each row's maximum. `corners[s]` is the node that stands in for state s, or -1.
    `pages` has the nodes' beliefs, and their costs less `centre`.
    """

    nodes: Records
    choices: Records
    q: Floats
    upper: Floats
    positions: Indices
    probs: Floats
    edges: Records
    terms: Records
    rests: Floats
    corners: Ints
    locks: Ints
    pages: Pages
    centre: float

    @classmethod
    def empty(cls, pools: Pools, blocks: Blocks, q: Floats, centre: float, threads: int) -> "Graph":
        n_states, n_actions = q.shape
        graph = cls(
            np.empty(0, NODE),
            np.empty((0, n_actions), CHOICE),
            q,
            q[np.arange(n_states), q.argmax(axis=1)],
            np.empty(0, np.uint32),
            np.empty(0),
            np.empty(0, EDGE),
            np.empty(0, TERM),
            np.empty((0, n_actions)),
            np.full(n_states, -1, np.int64),
            np.zeros(LOCKS, np.int64),
            Pages.empty(pools, pool.POINT_PAGES, blocks, blocks.largest + n_actions, threads),
            centre,
        )
        edges = 2 * threads * n_actions * blocks.most_branches
        pools.register(pool.NODES, 2 * threads, graph, "nodes", "choices", "q", "upper")
        pools.register(pool.ENTRIES, 2 * threads * blocks.largest, graph, "positions", "probs")
        pools.register(pool.EDGES, edges, graph, "edges")
        pools.register(pool.TERMS, 4 * edges * min(MAX_TERMS, 2 * blocks.largest), graph, "terms")
        pools.register(pool.RESTS, edges, graph, "rests")
        return graph


@dataclass
class Vectors(Struct):
    """Each vector is at most its action's reward plus the discounted values of its children.

    So the vectors form a finite controller that earns them. Those in `pages`, where they are stored
    less `centre`, are searched; the rest are kept while a searched one leads to them.
    """

    records: Records
    values: Floats
    children: NDArray[np.int32]
    pages: Pages
    centre: float

    @classmethod
    def empty(cls, pools: Pools, blocks: Blocks, threads: int) -> "Vectors":
        pages = Pages.empty(pools, pool.VECTOR_PAGES, blocks, blocks.largest, threads)
        vectors = cls(np.empty(0, VECTOR), np.empty(0), np.empty(0, np.int32), pages, 0.0)
        pools.register(pool.VECTORS, 2 * threads, vectors, "records")
        pools.register(pool.VALUES, 2 * threads * blocks.largest, vectors, "values")
        pools.register(pool.CHILDREN, 2 * threads * blocks.most_branches, vectors, "children")
        return vectors


@dataclass
class Successors(Struct):
    """The unnormalised beliefs that follow one choice: branch j's fill `[its start:ends[j]]`."""

    choice: Ints
    ends: Ints
    positions: Indices
    probs: Floats
    singles: Singles
    branch_of: Indices  # by signal
    by_state: Floats  # zero between uses
    reached: Indices

    @classmethod
    def empty(cls, dynamics: Dynamics, blocks: Blocks) -> "Successors":
        return cls(
            np.full(_PADDED, -1, np.int64),
            np.zeros(blocks.most_branches, np.int64),
            np.zeros(blocks.most_entries, np.uint32),
            np.zeros(blocks.most_entries),
            np.zeros(blocks.most_entries, np.float32),
            np.zeros(dynamics.n_signals, np.uint32),
            np.zeros(dynamics.n_states),
            np.zeros(dynamics.n_states + 1, np.uint32),
        )


@dataclass
class Worker(Struct):
    """One thread's view: the shared structures, then its own scratch space.

    Kernels add to `work` about what they cost, in nanoseconds on one machine. It is the repeatable
    stand-in for a clock, and the small factors in those sums only need to be roughly right.
    """

    dynamics: Dynamics
    blocks: Blocks
    pools: Pools
    graph: Graph
    vectors: Vectors
    successors: Successors
    simplex: Simplex
    random: NDArray[np.uint64]
    work: Ints
    trial: Records
    path: Ints
    lanes: Singles
    column: Singles
    singles: Singles
    dense: Floats
    by_action: Floats
    by_signal: Ints
    terms: Records

    @classmethod
    def of(
        cls, shared: tuple[Dynamics, Blocks, Pools, Graph, Vectors], seed: np.random.SeedSequence
    ) -> "Worker":
        dynamics, blocks = shared[:2]
        return cls(
            *shared,
            successors=Successors.empty(dynamics, blocks),
            simplex=Simplex.empty(blocks.largest),
            random=seed.generate_state(_PADDED, np.uint64).astype(np.uint64),
            work=np.zeros(_PADDED, np.int64),
            trial=np.array([(0, 0, 0, -1, -1, 0)] * _PADDED, TRIAL),
            path=np.zeros((MAX_DEPTH, 2), np.int64),
            lanes=np.zeros((3, LANES), np.float32),
            column=np.zeros(blocks.largest + dynamics.n_actions, np.float32),
            singles=np.zeros(blocks.largest + _PADDED, np.float32),
            dense=np.zeros(blocks.largest + _PADDED),
            by_action=np.zeros((_PADDED, dynamics.n_actions)),
            by_signal=np.zeros((dynamics.n_signals, 2), np.int64),
            terms=np.zeros(MAX_TERMS, TERM),
        )
