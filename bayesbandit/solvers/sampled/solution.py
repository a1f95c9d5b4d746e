"""The solution of programs that could only be sampled."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.inference.archive import PathLike
from bayesbandit.inference.pomdp import Belief
from bayesbandit.inference.pomdp.states import sums_by
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers import sampled
from bayesbandit.solvers.sampled.cells.stand_in import Cells
from bayesbandit.solvers.sampled.graphs.drawing import graph_to_dot
from bayesbandit.solvers.sampled.graphs.policy_graph import PolicyGraph
from bayesbandit.solvers.sampled.rollout import FilteringAgent, GraphAgent, SampledRollout
from bayesbandit.solvers.solution import Solution

CONFIDENCE = 0.99


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledSolution(Solution):
    """`lower` and `upper` are statistical: each holds with about the chance `confidence`.

    model       The table that stood in for the programs; its observations are bins.
    programs    The POMDP that was solved.
    certain     Wider bounds that involve no sampling; infinite unless the states are finite.
    cells       Unless the states are finite: which of the table's states each belongs to,
    graph       and the policy graph whose simulated return is `lower`. `upper` is then infinite,
                and `value` is the table's estimate, not a bound.
    """

    programs: POMDP
    certain: tuple[float, float] = (-np.inf, np.inf)
    confidence: float = CONFIDENCE
    cells: Cells | None = None
    graph: PolicyGraph | None = None

    @classmethod
    def of(cls, solution: Solution, **changes: Any) -> "SampledSolution":
        """The stand-in's solution, with what is known of the programs."""
        fields = {f.name: getattr(solution, f.name) for f in dataclasses.fields(solution)}
        return cls(**fields | changes)

    def __repr__(self) -> str:
        size = f"{len(self.graph)} nodes" if self.graph else f"{len(self.stages[0])} vectors"
        return (
            f"SampledSolution(value in [{self.lower:.6g}, {self.upper:.6g}], statistical at "
            f"{self.confidence:.0%}, {size}, {self.method} stopped after {self.seconds:.3g} s: "
            f"{self.stopped})"
        )

    def action(self, belief: Any, step: int | None = None) -> Any:
        return super().action(self._on_table(belief), step)

    def value(self, belief: Any, step: int | None = None) -> float:
        """The stand-in table's value at this belief."""
        return super().value(self._on_table(belief), step)

    def _on_table(self, belief: Any) -> Any:
        if self.cells is None or not isinstance(belief, Belief):
            return belief
        return on_cells(belief, self.cells)

    def rollout(self, model: Any = None) -> Any:
        """What `run` and `evaluate` follow: `graph` if there is one, and else exact beliefs."""
        agent = GraphAgent(self.graph) if self.graph else FilteringAgent(self)
        return SampledRollout(agent, self.programs, model)

    def save(self, path: PathLike) -> None:
        sampled.save_sampled(self, path)

    def write_policy_xml(self, path: PathLike, step: int = 0, flat: bool = False) -> None:
        self._check_states_are_listed()
        super().write_policy_xml(path, step, flat)

    def write_alpha(self, path: PathLike, step: int = 0) -> None:
        self._check_states_are_listed()
        super().write_alpha(path, step)

    def _check_states_are_listed(self) -> None:
        if self.cells is not None:
            raise ValueError(
                "this model's states cannot be listed, so it has no alpha vectors to export: "
                "use save or write_dot"
            )

    def to_dot(self, max_nodes: int = 100) -> str:
        if self.graph is None:
            raise ValueError(
                "this policy acts on the likelihoods of observations that cannot be listed, so it "
                "has no graph: use save or write_alpha"
            )
        return graph_to_dot(self.graph, max_nodes)


def on_cells(belief: Belief, cells: Cells) -> Floats:
    """The chance of each cell, and last that of having ended."""
    states, probs = belief.weighted()
    where = np.full(len(probs), len(cells)) if belief.done else cells(states)
    return sums_by(where, probs, len(cells) + 1)
