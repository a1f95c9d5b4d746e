"""The streams of a bandit, and their upkeep. A group is one arm, or all of a joint model."""

from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.inference.smc.stream import Stream, Table
from bayesbandit.models.arrays import Floats

_FREE_RENEWAL_ROWS = 512
"""A group with more distinct rows is renewed less often, so that a decision's cost stays flat."""
_CANNOT_WAIT = 10.0
"""Below this effective size, a refresh is not left to the background."""


class Groups:
    def __init__(self, program: RewardProgram, seed: int, size: int | None = None) -> None:
        self.program, self.seed, self.requested_size = program, seed, size
        self.sampler = Sampler(program, np.random.default_rng([seed, 0]), size)
        self.streams: list[Stream] = []
        self.versions: list[int] = []
        """For each group, a number that changes whenever its stream does."""
        self.deadlines: list[int] = []
        """For each group, the value of `uses` at which its particles are used up."""
        self.uses = 0
        self.next_deadline = 0
        self.cumulative = np.empty((0, self.sampler.size))
        """The streams' running sums of weights, side by side."""
        self.renewed: set[int] = set()
        """The groups with new particles; whoever caches what depends on them clears this."""
        self.executor: Executor | None = None
        self._jobs: dict[int, tuple[Stream, Future[Stream]]] = {}
        self.grow(1 if program.arguments.joint else program.arguments.n_arms)

    def grow(self, count: int) -> None:
        """Add groups without rows."""
        start, first = self.sampler.start(), len(self.streams)
        self.streams += [start._replace(pending=[]) for _ in range(count)]
        self.versions += [0] * count
        self.deadlines += [self.uses + self.sampler.size] * count
        self.cumulative = np.vstack([self.cumulative, np.tile(start.cumulative, (count, 1))])
        self.renewed.update(range(first, first + count))

    def take(self, groups: Any, lines: Floats, weights: Any) -> None:
        """Add rows, or raise and add none. For one line, `groups` and `weights` may be numbers."""
        tables = _by_group(groups, lines, weights)
        streams = [(group, self._with_rows(group, new, total)) for group, new, total in tables]
        for group, stream in streams:
            self.put(group, stream)

    def _with_rows(self, group: int, new: Table, weight: float) -> Stream:
        return self._settled(group, self.sampler.absorb(self.streams[group], new, weight))

    def _settled(self, group: int, stream: Stream, used_up: bool = False) -> Stream:
        if self._jobs:
            stream, used_up = self._adopting(group, stream), used_up and group not in self._jobs
        if not (used_up or stream.watch.due or self.sampler.is_stale(stream)):
            return stream
        rng = np.random.default_rng([self.seed, group + 1, self.versions[group]])
        if self.executor is None or stream.effective_size < _CANNOT_WAIT:
            return self.sampler.settle(stream, rng, used_up)
        if group not in self._jobs:
            snapshot = stream._replace(pending=stream.pending[: stream.n_pending])
            job = self.executor.submit(self.sampler.settle, snapshot, rng, used_up)
            self._jobs[group] = stream, job
        return stream

    def _adopting(self, group: int, stream: Stream) -> Stream:
        """Take over a finished background refresh, if it was of this stream's own past."""
        if group not in self._jobs or not self._jobs[group][1].done():
            return stream
        snapshot, job = self._jobs.pop(group)
        count = snapshot.n_pending
        same_past = snapshot.population is stream.population and count <= stream.n_pending
        if not same_past or (
            count and stream.pending[count - 1] is not snapshot.pending[count - 1]
        ):
            return stream
        return self.sampler.catch_up(job.result(), snapshot, stream)

    def put(self, group: int, stream: Stream) -> None:
        if stream.population is not self.streams[group].population:
            patience = max(1, len(stream.table.rows) // _FREE_RENEWAL_ROWS)
            self.deadlines[group] = self.uses + patience * self.sampler.size
            self.next_deadline = min(self.next_deadline, self.deadlines[group])
            self.renewed.add(group)
        self.streams[group] = stream
        self.versions[group] += 1
        self.cumulative[group] = stream.cumulative

    def use(self, count: int) -> None:
        """Count draws. An idle arm's particles would otherwise never show it a lucky one."""
        if self.uses >= self.next_deadline or self._jobs:
            for group, stream in enumerate(self.streams):
                if (used_up := self.deadlines[group] <= self.uses) or group in self._jobs:
                    settled = self._settled(group, stream, used_up)
                    if settled is not stream:
                        self.put(group, settled)
            self.next_deadline = min(self.deadlines)
        self.uses += count

    def decay(self, factor: float) -> None:
        settled = [self._settled(g, self.faded(g, factor)) for g in range(len(self.streams))]
        for group, stream in enumerate(settled):
            self.put(group, stream)

    def empty_for(self, program: RewardProgram) -> "Groups":
        """Groups without rows for another program, which carry on these versions."""
        fresh = Groups(program, self.seed, self.requested_size)
        fresh.versions[: len(self.versions)] = [version + 1 for version in self.versions]
        return fresh

    def refitted(self, program: RewardProgram) -> "Groups":
        fresh = self.empty_for(program)
        for group, stream in enumerate(self.streams):
            if len((table := stream.current_table()).rows):
                fresh.put(group, fresh._with_rows(group, table, float(table.weights.sum())))
        return fresh

    def faded(self, group: int, factor: float) -> Stream:
        """The group's stream after more forgetting. Nothing changes."""
        stream = self.streams[group]
        return stream if factor == 1 else self.sampler.decay(stream, factor)

    def weights(self, group: int) -> Floats:
        return np.diff(self.cumulative[group], prepend=0.0)


def _by_group(groups: Any, lines: Floats, weights: Any) -> list[tuple[int, Table, float]]:
    """Each group with its rows, equal ones merged, and their total weight."""
    if not isinstance(groups, np.ndarray):
        return [(groups, Table(lines, np.array([weights])), weights)]
    order = np.flatnonzero(weights > 0)
    order = order[np.argsort(groups[order], kind="stable")]
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    tables = {int(groups[rows[0]]): Table(lines[rows], weights[rows]).merged() for rows in parts}
    return [(group, table, float(table.weights.sum())) for group, table in tables.items()]
