"""What every solver returns: bounds on the optimal value, and a policy that earns the lower."""

import functools
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit import acting
from bayesbandit.inference.archive import PathLike, replacing
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.lookahead import look_ahead

_SUM_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The optimal value at the start lies in [lower, upper], and `action` earns `lower` or more.

    model     The tables that were solved.
    stages    The alpha vectors: one set for ever, or one for each step of a finite `horizon`.
    stopped   Why the solver returned: "precision", "converged", "time limit", "memory limit",
              "trial limit" or "interrupted".
    history   Rows of (seconds, lower, upper).
    """

    model: TabularPOMDP
    stages: tuple[AlphaVectors, ...]
    lower: float
    upper: float
    method: str
    stopped: str
    seconds: float
    history: Floats
    horizon: int | None = None

    def __repr__(self) -> str:
        return (
            f"Solution(value in [{self.lower:.6g}, {self.upper:.6g}], {len(self.stages[0])} "
            f"vectors, {self.method} stopped after {self.seconds:.3g} s: {self.stopped})"
        )

    @property
    def gap(self) -> float:
        """The most that the policy can lose against the optimal one."""
        return self.upper - self.lower

    @functools.cached_property
    def alphas(self) -> Floats:
        """The first step's vectors [vectors, states]."""
        return self.stages[0].dense()

    @property
    def alpha_actions(self) -> list[Any]:
        """The action of each row of `alphas`."""
        return [self.model.actions[a] for a in self.stages[0].actions]

    def action(self, belief: Any, step: int | None = None) -> Any:
        """What to do at a belief, or at a vector of probabilities.

        `step` counts from 0 and matters only with a horizon. By default it is the number of
        updates that the belief has had.
        """
        return self.model.actions[self._decide(belief, step)[0]]

    def value(self, belief: Any, step: int | None = None) -> float:
        """A lower bound on the return of following `action` from this belief on."""
        return self._decide(belief, step)[1]

    def _decide(self, belief: Any, step: int | None) -> tuple[int, float]:
        vectors = self.vectors(getattr(belief, "steps", 0) if step is None else step)
        states, probs = sparse_belief(belief, self.model)
        winner, value, is_spread = vectors.best(states, probs)
        if is_spread:
            return look_ahead(self.model, vectors, states, probs)
        return vectors.actions[winner], value

    def vectors(self, step: int = 0) -> AlphaVectors:
        """The alpha vectors that decide a step."""
        if self.horizon is None:
            return self.stages[0]
        if not (isinstance(step, Integral) and 0 <= step < self.horizon):
            raise ValueError(f"step must be between 0 and {self.horizon - 1}, not {step!r}")
        return self.stages[step]

    def rollout(self, model: Any = None) -> Any:
        """What plays the episodes of `run` and `evaluate`."""
        return acting.Rollout(self, model)

    def run(
        self, model: Any = None, steps: int | None = None, seed: Any = None
    ) -> list[tuple[Any, Any, float]]:
        """One episode in `model`, by default the solved one: each (action, observation, reward)."""
        return acting.run_episode(self, model, steps, seed)

    def evaluate(
        self,
        model: Any = None,
        episodes: int = 1000,
        steps: int | None = None,
        seed: Any = None,
        level: float = 0.95,
    ) -> "acting.ReturnEstimate":
        """The mean discounted return in `model`, by default the solved one, with an interval."""
        return acting.evaluate(self, model, episodes, steps, seed, level)

    def save(self, path: PathLike) -> None:
        """Write the policy, its bounds and the model's tables to one file, without pickle."""
        acting.save_solution(self, path)

    @staticmethod
    def load(path: PathLike, model: Any = None) -> "Solution":
        """Read what `save` wrote. Pass the `model` to act on particle beliefs of its programs."""
        return acting.load_solution(path, model)

    def write_policy_xml(self, path: PathLike, step: int = 0, flat: bool = False) -> None:
        """Export for APPL. `flat` ignores fully observed variables, to go with a .pomdp file."""
        acting.write_policy_xml(self, path, step, flat)

    def write_alpha(self, path: PathLike, step: int = 0) -> None:
        """Export as pomdp-solve's .alpha file."""
        acting.write_alpha(self, path, step)

    def to_dot(self, max_nodes: int = 100) -> str:
        """The policy graph, in Graphviz's DOT language."""
        return acting.policy_graph(self, max_nodes)

    def write_dot(self, path: PathLike, max_nodes: int = 100) -> None:
        """Write `to_dot` to a file."""
        with replacing(path) as file:
            file.write(self.to_dot(max_nodes).encode())


def sparse_belief(belief: Any, model: TabularPOMDP) -> tuple[NDArray[Any], Floats]:
    """The possible states and their probabilities, from either filter or a plain vector."""
    if hasattr(belief, "steps"):
        return belief.sparse(model)
    try:
        vector = np.asarray(belief, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected a belief or a vector of probabilities: {error}") from error
    if vector.shape != (model.n_states,):
        raise ValueError(
            f"a belief needs one probability for each of the {model.n_states} states, "
            f"but this one has shape {vector.shape}"
        )
    states = (vector != 0).nonzero()[0]
    probs = vector[states]
    total = probs.sum()
    if not abs(total - 1) <= _SUM_TOLERANCE:
        raise ValueError(f"a belief's probabilities must sum to 1, not {total:g}")
    if probs.min() < 0:
        raise ValueError(f"a belief's probabilities cannot be negative, as {probs.min():g} is")
    return states, probs / total
