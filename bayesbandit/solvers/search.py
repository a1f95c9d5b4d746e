"""The state that PBVI, Perseus and SARSOP improve: blocks, a graph of beliefs, and vectors."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from scipy import sparse

from bayesbandit.inference.native.kernels import entry
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers import initial_bounds
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.dynamics import Dynamics, Indices
from bayesbandit.solvers.lower.backup import activate, add_vector, node_lower
from bayesbandit.solvers.storage import pools
from bayesbandit.solvers.storage.blocks import Blocks, branches_of, members, position, split
from bayesbandit.solvers.storage.crew import Crew
from bayesbandit.solvers.storage.graph import add_node, publish
from bayesbandit.solvers.storage.pages import LANES
from bayesbandit.solvers.storage.state import Graph, Records, Vectors, Worker

_FIRST_TOLERANCE = 1e-3  # of the initial bounds, relative to a typical reward
_INFORMED_WORK = 2e9  # multiplications; past that, search is a better use of the time
_RESOLUTION = 1e-13  # of a value, relative and for each step; a smaller gap is rounding


class Search:
    """The first nodes are the model's start beliefs, and the next are `beliefs`.

    Vector k repeats `blind_action` for ever in block k.
    """

    def __init__(
        self,
        model: TabularPOMDP,
        run: Run,
        seed: int | None,
        helpers: Executor,
        threads: int,
        beliefs: sparse.csr_array | None = None,
    ) -> None:
        self.model, self.run = model, run
        self.chances, starts = model.starts
        beliefs = starts if beliefs is None else sparse.vstack([starts, beliefs], format="csr")
        self.dynamics = dynamics = Dynamics.of(model)
        tolerance = _FIRST_TOLERANCE * _typical_size(model.rewards)
        aside = helpers.submit(self._lay_out, beliefs, tolerance) if threads > 1 else None
        q = initial_bounds.informed(dynamics, tolerance, run.should_stop, _INFORMED_WORK)
        layout = aside.result() if aside else self._lay_out(beliefs, tolerance)
        self.blocks, homes, self.blind_action, self.blind = layout

        self.pools = pools.Pools.empty()
        centre = float((starts @ q).max())
        self.graph = Graph.empty(self.pools, self.blocks, q, centre, threads)
        self.vectors = Vectors.empty(self.pools, self.blocks, threads)
        shared = dynamics, self.blocks, self.pools, self.graph, self.vectors
        seeds = np.random.SeedSequence(seed).spawn(threads)
        self.crew = Crew([Worker.of(shared, seed) for seed in seeds], helpers)

        self.reserve_vectors(np.arange(len(self.blocks)))
        _add_blind(self.crew.lead, self.blind_action, self.blind)
        self.pools.reserve(pools.NODES, len(homes))
        self.pools.reserve(pools.ENTRIES, beliefs.nnz)
        self.reserve_pages(pools.POINT_PAGES, homes, model.n_actions)
        rows, states = beliefs.indptr.astype(np.int64), beliefs.indices.astype(np.uint32)
        _add_beliefs(self.crew.lead, homes, rows, states, np.array(beliefs.data))
        self.record()

    def _lay_out(
        self, beliefs: sparse.csr_array, tolerance: float
    ) -> tuple[Blocks, Ints, int, Floats]:
        """The blocks, each belief's block, and the best blind action with its values."""
        blinds = (
            (action, initial_bounds.blind(self.dynamics, action, tolerance, self.run.should_stop))
            for action in range(self.model.n_actions)
        )
        best = max(blinds, key=lambda pair: (pair[1] * self.model.initial).sum())
        return *split(self.model, self.dynamics, beliefs), *best

    @property
    def nodes(self) -> Records:
        return self.graph.nodes[: self.pools.used[pools.NODES]]

    @property
    def work(self) -> int:
        return self.crew.work

    def start_bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper bounds at the starts, weighted by their chances."""
        count, first = len(self.chances), self.model.n_states
        _score_nodes(self.crew.lead, 0, count)
        lower, upper = self.graph.nodes["lower"][:count], self.graph.upper[first : first + count]
        return self.chances * lower, self.chances * upper

    def score_nodes(self) -> None:
        """Bring every node's lower bound up to date."""
        self.crew.divide(_score_nodes, range(len(self.nodes)), 500)

    def record(self) -> None:
        lower, upper = self.start_bounds()
        self.run.record(lower.sum(), upper.sum())

    def should_stop(self) -> bool:
        """Record the bounds and ask the run. If the answer is no, kernels have room to go on."""
        run = self.run
        self.record()
        if not run.should_stop(self.pools.bytes()):
            scale = max(abs(run.lower), abs(run.upper)) / (1 - self.model.discount)
            if run.gap <= _RESOLUTION * scale:
                run.stop("converged")
            self.pools.make_room()
        return bool(run.stopped)

    def share_out(
        self, nodes: Ints, task: Callable[[Worker, Ints], int], end: float = np.inf
    ) -> bool:
        """Call a kernel that returns how many of its nodes it did. False if some were left."""
        parts = [nodes[k :: len(self.crew)].astype(np.int64) for k in range(len(self.crew))]
        while any(map(len, parts)):
            if self.should_stop() or self.work >= end:
                return False
            done = self.crew.each(lambda worker, k: task(worker, parts[k]))
            parts[:] = [part[count:] for part, count in zip(parts, done, strict=True)]
        return True

    def reserve_vectors(self, blocks: Ints) -> None:
        """Make room for one more searched vector in each of `blocks`."""
        self.pools.reserve(pools.VECTORS, len(blocks))
        self.pools.reserve(pools.VALUES, np.diff(self.blocks.starts)[blocks].sum())
        self.pools.reserve(pools.CHILDREN, len(blocks) * self.blocks.most_branches)
        self.reserve_pages(pools.VECTOR_PAGES, blocks, 0)

    def reserve_pages(self, pool: int, blocks: Ints, extra_lines: int) -> None:
        """Make room for one more column in each of `blocks`."""
        pages = -(-np.bincount(blocks, minlength=len(self.blocks)) // LANES)
        self.pools.reserve(pool, pages.sum())
        self.pools.reserve(pool + 1, pages @ (np.diff(self.blocks.starts) + extra_lines))


def _typical_size(rewards: Floats) -> float:
    """Not the largest, which may be a huge penalty that no good policy ever pays."""
    sample = np.random.default_rng(0).choice(rewards.ravel(), 1000)
    sizes = np.abs(sample[sample != 0])
    return float(np.quantile(sizes, 0.25) if len(sizes) else np.ptp(rewards))


@entry
def _add_blind(worker: Worker, action: int, values: Floats) -> None:
    vectors = worker.vectors
    for block in range(len(worker.blocks.starts) - 1):
        vector = add_vector(worker, block, action, -1)
        record, states = vectors.records[vector], members(worker.blocks, block)
        for i in range(len(states)):
            vectors.values[record.values + i] = values[states[i]]
        branches = branches_of(worker.dynamics, worker.blocks, block, action)
        for j in range(len(branches)):
            vectors.children[record.children + j] = branches[j].target
        activate(worker, vector)


@entry
def _score_nodes(worker: Worker, first: int, last: int) -> None:
    for node in range(first, last):
        node_lower(worker, node)


@entry
def _add_beliefs(worker: Worker, homes: Ints, rows: Ints, states: Indices, probs: Floats) -> None:
    for k in range(len(homes)):
        first, last = rows[k], rows[k + 1]
        for i in range(first, last):
            states[i] = position(worker.blocks, homes[k], states[i])
        publish(worker, add_node(worker, homes[k], states[first:last], probs[first:last], 0.0))
