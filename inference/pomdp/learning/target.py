"""The likelihood of episodes, as a target for SMC. A row is the number of a distinct episode."""

import functools
from collections.abc import Sequence

import numpy as np

from bayesbandit.inference.pomdp.learning import forward
from bayesbandit.inference.pomdp.learning.episodes import ROLES, Episode, lay_out
from bayesbandit.inference.pomdp.learning.tables import NO_VALUE, Evidence, Tables
from bayesbandit.inference.smc.target import Evaluation, Target, evaluation
from bayesbandit.inference.tape.machine import LANES
from bayesbandit.models.arrays import Floats, Ints

Needs = list[tuple[Evidence, Floats]]

_BLOCK_CELLS = 1024
"""Continuous observations have a line each, so they are scored for a few episodes at a time."""
_NUMBERS = 2**18
"""Cells times particles in one table: it should stay in the processor's cache."""
_REWARD_HINT = (
    ". Logged rewards count as evidence: leave them out, or let reward draw them from a "
    "distribution around the amount"
)


class EpisodeTarget(Target):
    width = 1

    def __init__(self, tables: Tables) -> None:
        self.tables, self._prior = tables, tables.parameters.prior
        self.discrete, self.has_factors = self._prior.discrete, self._prior.has_factors
        self.chart = self._prior.chart
        self.episodes: list[Episode] = []
        self._numbers: dict[bytes, int] = {}
        self._blocks = functools.lru_cache(4)(self._make_blocks)

    def rows_of(self, episodes: Sequence[Episode]) -> Floats:
        """Episodes are only ever added, so the rows of earlier streams stay valid."""
        rows = np.empty((len(episodes), 1))
        for index, episode in enumerate(episodes):
            rows[index] = number = self._numbers.setdefault(episode.tobytes(), len(self.episodes))
            if number == len(self.episodes):
                self.episodes.append(episode)
        return rows

    def lengths(self, rows: Floats) -> Ints:
        return np.array([len(self.episodes[int(row)]) for row in rows[:, 0]], np.int64)

    @property
    def has_gradient(self) -> bool:
        return self._prior.has_gradient and all(part.has_gradient for part in self.tables.parts)

    @property
    def costly(self) -> bool:
        return self._prior.costly or any(part.one_by_one for part in self.tables.parts)

    def draw_source(self, count: int, rng: np.random.Generator) -> Floats:
        return self._prior.draw_source(count, rng)

    def source_density(self, position: Floats, gradient: bool) -> Evaluation:
        return self._prior.source_density(position, gradient)

    def log_density(
        self, position: Floats, gradient: bool, rows: Floats, weights: Floats
    ) -> Evaluation:
        prior = self._prior.prior(position, gradient)
        if not len(rows):
            return prior
        each, slope = self._evaluate(position, rows, weights, gradient)
        return evaluation(np.vstack([prior.log_density + weights @ each, prior.gradient + slope]))

    def log_likelihood(self, position: Floats, rows: Floats) -> Floats:
        return self._evaluate(position, rows, np.ones(len(rows)), False)[0]

    @np.errstate(invalid="ignore")
    def total_log_likelihood(self, position: Floats, rows: Floats, weights: Floats) -> Floats:
        return weights @ self._evaluate(position, rows, weights, False)[0]

    @np.errstate(all="ignore")
    def _evaluate(
        self, position: Floats, rows: Floats, weights: Floats, gradient: bool
    ) -> tuple[Floats, Floats]:
        """The log likelihood of each row, and the gradient of their weighted sum."""
        each = np.empty((len(rows), position.shape[1]))
        slope = np.zeros((len(position) * gradient, position.shape[1]))
        if len(rows):
            blocks = self._blocks(rows.tobytes(), weights.tobytes())
            cells = max(block.lines[-1] for block, _ in blocks)
            size = LANES * max(_NUMBERS // (LANES * cells * min(len(blocks), 4)), 1)
            for first in range(0, position.shape[1], size):
                some = slice(first, first + size)
                part = np.ascontiguousarray(position[:, some])
                each[:, some] = self._sum_out(part, blocks, slope[:, some])
        return each, slope

    def _sum_out(
        self, position: Floats, blocks: list[tuple[forward.Block, Needs]], slope: Floats
    ) -> Floats:
        """The episodes' log likelihoods. The gradient is added to `slope`, if that has lines."""
        tables, results = self.tables, []
        dynamics = tables.dynamics.logs(position, NO_VALUE)
        used = np.zeros_like(dynamics)
        for block, needs in blocks:
            logs = _table(position, dynamics, needs)
            result, counts = forward.forward_backward(tables.chain, block, logs, len(slope) > 0)
            results.append(result)
            if len(slope):
                first = len(used)
                used += counts[:first]
                for evidence, values in needs:
                    own = counts[first : (first := first + len(values) * evidence.cells)]
                    slope += evidence.chances.pull_back(position, values, own)
        if len(slope):
            slope += tables.dynamics.pull_back(position, NO_VALUE, used)
        return np.vstack(results)

    def _make_blocks(self, rows: bytes, weights: bytes) -> list[tuple[forward.Block, Needs]]:
        episodes = [self.episodes[int(row)] for row in np.frombuffer(rows)]
        counts = np.frombuffer(weights).copy()
        whole = lay_out(self.tables, episodes, counts)
        cells = whole[0].lines[-1] - whole[0].lines[0]
        # Splitting helps only where few values recur.
        recur = len(whole[0].lines) < 0.1 * len(whole[0].steps) and cells < 16 * _BLOCK_CELLS
        parts = min(cells // max(_BLOCK_CELLS, len(self.tables.sources)), len(episodes))
        if recur or parts < 2:
            return [whole]
        return [
            lay_out(self.tables, [episodes[i] for i in some], counts[some])
            for some in np.array_split(np.arange(len(episodes)), parts)
        ]

    def filtered(
        self, particle: Floats, episodes: Sequence[Episode]
    ) -> list[tuple[Floats, Floats]]:
        """`forward.log_filter` of each episode, at one particle."""
        position = np.ascontiguousarray(particle[:, None])
        block, needs = lay_out(self.tables, episodes, np.ones(len(episodes)))
        logs = _table(position, self.tables.dynamics.logs(position, NO_VALUE), needs)
        each = np.split(block.steps, block.episodes[1:-1])
        return [forward.log_filter(self.tables.chain, steps, logs, 0) for steps in each]

    def explain_nan(self, particle: Floats, row: Floats) -> str | None:
        parameters = self.tables.parameters
        found = parameters.sites(particle[:, None]).values()
        sizes = np.abs(np.concatenate([values.ravel() for values in found]))
        if not (sizes < 1e100).all() or (np.abs(particle).max() > 30 and sizes.min() < 1e-100):
            return None
        return (
            f"step {self._first_fault(particle, self.episodes[int(row[0])])}: the POMDP's programs "
            f"give no probability distribution at {parameters.describe(particle)}, which the prior "
            "allows"
        )

    def explain_impossible(self, particle: Floats, row: Floats) -> str:
        episode = self.episodes[int(row[0])]
        at = self._first_fault(particle, episode)
        action, done = divmod(int(episode[at, 0]), 2)
        what = "the end of the episode" if done else "going on"
        hint = "" if done else ". If the episode ended there, give None as its observation"
        # What the step shows is taken back piece by piece: the last piece to matter is at fault.
        fewer = episode[: at + 1].copy()
        for column in (2, 1):
            number, fewer[at, column] = fewer[at, column], -1
            if number >= 0 and np.isfinite(self.filtered(particle, [fewer])[0][1][-1]):
                evidence = self.tables.evidence(ROLES[column - 1], action)
                what = f"{evidence.role} {evidence.layout.label(evidence.values.rows[number])!r}"
                hint = _REWARD_HINT * (column == 2)
                break
        return (
            f"step {at}: {what} after action {self.tables.typical.actions[action]!r} is impossible "
            f"under all parameters, given the steps before it{hint}"
        )

    def _first_fault(self, particle: Floats, episode: Episode) -> int:
        return int(np.isfinite(self.filtered(particle, [episode])[0][1][1:]).argmin())


def _table(position: Floats, dynamics: Floats, needs: Needs) -> Floats:
    return np.vstack([dynamics, *(each.chances.logs(position, values) for each, values in needs)])
