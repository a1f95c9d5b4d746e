"""The bounds that PBVI, Perseus and SARSOP improve, with the upkeep that they share."""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers import controller, initial_bounds, pools
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.anytime import Run
from bayesbandit.solvers.blocks import position, split
from bayesbandit.solvers.dynamics import Dynamics, Indices
from bayesbandit.solvers.fixed_point import iterate
from bayesbandit.solvers.graph import add_node, publish
from bayesbandit.solvers.native.lanes import LANES
from bayesbandit.solvers.native.structs import entry
from bayesbandit.solvers.state import Graph, Records, Vectors, Worker
from bayesbandit.solvers.upper import sweep_upper

SLICE = 30_000_000  # the work between looks at the clock: a few hundredths of a second
_LEAST_SHARED_WORK = 300_000  # handing less to another thread takes longer than doing it


class Search:
    """The first nodes are the model's start beliefs, and the next are `beliefs`."""

    def __init__(
        self,
        model: TabularPOMDP,
        run: Run,
        seed: int | None,
        helpers: Executor,
        threads: int,
        beliefs: sparse.csr_array | None = None,
    ) -> None:
        self.model, self.run, self._helpers = model, run, helpers
        self.chances, starts = model.starts
        beliefs = starts if beliefs is None else sparse.vstack([starts, beliefs], format="csr")
        self.dynamics = dynamics = Dynamics.of(model)
        self.blocks, homes = split(model, dynamics, beliefs)
        self.blind_action, self.blind, q = self._initial_bounds()
        self.pools = pools.Pools.empty()
        self.graph = Graph.empty(self.pools, self.blocks, q, threads)
        self.vectors = Vectors.empty(self.pools, self.blocks, threads)
        shared = dynamics, self.blocks, self.pools, self.graph, self.vectors
        self.workers = [Worker.of(shared, s) for s in np.random.SeedSequence(seed).spawn(threads)]

        self._reserve_vectors(np.arange(len(self.blocks)))
        controller.add_blind(self.workers[0], self.blind_action, self.blind)
        self.pools.reserve(pools.NODES, len(homes))
        self.pools.reserve(pools.ENTRIES, beliefs.nnz)
        self._reserve_pages(pools.POINT_PAGES, homes)
        rows, states = beliefs.indptr.astype(np.int64), beliefs.indices.astype(np.uint32)
        _add_beliefs(self.workers[0], homes, rows, states, np.array(beliefs.data))
        self.record()

    def _initial_bounds(self) -> tuple[int, Floats, Floats]:
        dynamics, initial, stop = self.dynamics, self.model.initial, self.run.should_stop
        span = (dynamics.ceiling - dynamics.floor) * (1 - dynamics.discount)
        tolerance = 1e-3 * span
        blinds = (
            (a, initial_bounds.blind(dynamics, a, tolerance, stop))
            for a in range(dynamics.n_actions)
        )
        action, blind = max(blinds, key=lambda pair: pair[1] @ initial)
        return action, blind, initial_bounds.informed(dynamics, 0.1 * tolerance, stop)

    @property
    def nodes(self) -> Records:
        return self.graph.nodes[: self.pools.used[pools.NODES]]

    @property
    def work(self) -> int:
        return sum(int(worker.work[0]) for worker in self.workers)

    def record(self) -> None:
        """Tell the run the present bounds at the start."""
        count, first = len(self.chances), self.model.n_states
        controller.score_nodes(self.workers[0], 0, count)
        lower = self.chances @ self.graph.nodes["lower"][:count]
        self.run.record(lower, self.chances @ self.graph.upper[first : first + count])

    def should_stop(self) -> bool:
        self.record()
        if self.run.should_stop(self.pools.bytes()):
            return True
        self.pools.make_room()
        return False

    def in_parallel(self, task: Callable[[Worker, int], Any]) -> list[Any]:
        """The results of `task(worker, its number)` on every thread."""
        others = [self._helpers.submit(task, w, k) for k, w in enumerate(self.workers) if k]
        try:
            mine = task(self.workers[0], 0)
        finally:
            theirs = [future.result() for future in others]
        return [mine, *theirs]

    def divide(self, kernel: Callable[..., Any], first: int, last: int, cost: int) -> list[Any]:
        """`kernel(worker, start, end)` over a range, in one part per thread if it is worth it."""
        if len(self.workers) == 1 or (last - first) * cost < _LEAST_SHARED_WORK:
            return [kernel(self.workers[0], first, last)]
        cuts = [
            first + (last - first) * k // len(self.workers) for k in range(len(self.workers) + 1)
        ]
        return self.in_parallel(lambda worker, k: kernel(worker, cuts[k], cuts[k + 1]))

    def sweep_upper(self, work: int) -> None:
        """Value iteration over the graph, for about so much work or until it has little effect."""
        end, horizon = self.work + work, 1 / (1 - self.dynamics.discount)
        while not self.should_stop():
            fall = max(self.divide(sweep_upper, 0, len(self.nodes), 500))
            if self.work >= end or fall * horizon <= self.workers[0].tune[12] * self.run.gap:
                break

    def score_nodes(self) -> None:
        self.divide(controller.score_nodes, 0, len(self.nodes), 500)

    def prune(self) -> Ints:
        """Search only the vectors that are best at a node, and return those."""
        nodes, vectors, worker = self.nodes, self.vectors, self.workers[0]
        self.score_nodes()
        count = self.pools.used[pools.VECTORS]
        records, best = vectors.records[:count], nodes["vector"]
        # A vector's witness is the node that it was made for if it still wins there, or the oldest.
        witness = np.full(count, -1)
        witness[best[::-1]] = np.arange(len(nodes))[::-1]
        stays = (records["witness"] >= 0) & (best[records["witness"]] == np.arange(count))
        records["witness"] = np.where(stays, records["witness"], witness)
        # The blind vectors leave no block empty.
        wins = (witness >= 0) | (np.arange(count) < len(self.blocks))
        winners, numbers = np.flatnonzero(wins), np.full(2 * count, -1, np.int64)
        controller.compact(worker, winners, numbers)
        records, winners = vectors.records[: self.pools.used[pools.VECTORS]], numbers[winners]
        vectors.pages.clear()
        vectors.centre = self.run.lower
        orders = [np.argsort(records[field], kind="stable") for field in ("values", "children")]
        controller.pack(worker, *orders, numbers, winners)
        nodes["vector"], nodes["scored"] = numbers[best], vectors.pages.counts[nodes["block"]]
        edges = self.graph.edges[: self.pools.used[pools.EDGES]]
        edges["scored"], edges["lower"] = 0, -np.inf
        return winners

    def improve_policy(self, work: int) -> None:
        """One step of policy iteration, whose evaluation may take about so much work."""
        winners, vectors, used = self.prune(), self.vectors, self.pools.used
        self.pools.reserve(pools.EDGES, len(winners) * self.blocks.most_branches)
        self._reserve_vectors(vectors.records["block"][winners])
        self.divide(
            lambda w, i, j: controller.score_witnesses(w, winners[i:j]), 0, len(winners), 5000
        )
        first, start = int(used[pools.VECTORS]), used[pools.VALUES]
        controller.copy_winners(self.workers[0], winners, np.arange(first, dtype=np.int64))
        last, values = int(used[pools.VECTORS]), vectors.values[start : used[pools.VALUES]]
        end, cost = self.work + work, 20 * len(values) // (last - first)
        margin, _ = iterate(
            lambda: np.max(self.divide(controller.sweep_vectors, first, last, cost), axis=0),
            values,
            self.dynamics.discount,
            self.workers[0].tune[12] * self.run.gap,
            lambda: self.work >= end or self.run.should_stop(),
        )
        np.maximum(values - margin, self.dynamics.floor, out=values)
        controller.activate_all(self.workers[0], np.arange(first, last, dtype=np.int64))
        self.prune()

    def policy(self) -> AlphaVectors:
        """The pruned vectors, and a blind one for beliefs that the start cannot lead to."""
        self.prune()
        self.record()
        records = self.vectors.records[: self.pools.used[pools.VECTORS]]
        records = records[np.argsort(records["block"], kind="stable")]
        cuts = np.searchsorted(records["block"], np.arange(len(self.blocks) + 1))
        parts: list[Any] = []
        for block, (i, j) in enumerate(itertools.pairwise(cuts)):
            if size := len(states := self.blocks.members(block)):
                rows = np.lib.stride_tricks.sliding_window_view(self.vectors.values, size)
                parts.append((states, rows[records["values"][i:j]], records["action"][i:j]))
        if self.blocks.largest < self.model.n_states:
            parts.append((np.arange(self.model.n_states), [self.blind], [self.blind_action]))
        return AlphaVectors.from_blocks(self.model.n_states, self.dynamics.floor, parts)

    def _reserve_vectors(self, blocks: Ints) -> None:
        self.pools.reserve(pools.VECTORS, len(blocks))
        self.pools.reserve(pools.VALUES, np.diff(self.blocks.starts)[blocks].sum())
        self.pools.reserve(pools.CHILDREN, len(blocks) * self.blocks.most_branches)
        self._reserve_pages(pools.VECTOR_PAGES, blocks)

    def _reserve_pages(self, pool: int, blocks: Ints) -> None:
        pages = -(-np.bincount(blocks, minlength=len(self.blocks)) // LANES)
        self.pools.reserve(pool, pages.sum())
        self.pools.reserve(pool + 1, pages @ np.diff(self.blocks.starts))


@entry
def _add_beliefs(worker: Worker, homes: Ints, rows: Ints, states: Indices, probs: Floats) -> None:
    for k in range(len(homes)):
        first, last = rows[k], rows[k + 1]
        for i in range(first, last):
            states[i] = position(worker.blocks, homes[k], states[i])
        publish(worker, add_node(worker, homes[k], states[first:last], probs[first:last], 0.0))
