"""Running a policy against a model, and estimating its return by Monte Carlo."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.values import check_level, whole
from bayesbandit.models.arrays import Bools, Floats
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.solution import Solution

# By default, episodes are cut off where the discount leaves this share of the weight.
_CUT_OFF = 1e-6
# Or past this share, once the rest is worth less than a quarter of the standard error.
_EARLY_CUT_OFF = 1e-3
_BATCH_ENTRIES = 20_000_000  # of the beliefs that are held at once
_LEAST_BATCH, _MOST_BATCH = 256, 2**15  # episodes
_MAX_EPISODES = 10**8


@dataclass(frozen=True, eq=False)
class ReturnEstimate:
    """The mean discounted return, and a confidence interval at `level` for its expectation."""

    mean: float
    lower: float
    upper: float
    standard_error: float
    level: float
    steps: int
    returns: Floats = field(repr=False)

    def __str__(self) -> str:
        return (
            f"{self.mean:.6g}, {100 * self.level:g}% interval {self.lower:.6g} to "
            f"{self.upper:.6g}, from {len(self.returns):,} episodes"
        )


def run_episode(
    solution: Solution, model: Any = None, steps: int | None = None, seed: Any = None
) -> list[tuple[Any, Any, float]]:
    """One episode, as (action, observation, reward) for each step. See `evaluate`.

    The step into a terminal state has the observation None, which is how `learn` knows an end.
    """
    rollout = solution.rollout(model)
    world = rollout.simulator
    length = episode_length(solution, world.discount, steps)
    turns = rollout.turns(1, length, np.random.default_rng(seed))
    return [
        (
            world.actions[action],
            None if done[0] else world.observation_value(seen[0], action),
            float(rewards[0]),
        )
        for _, _, action, seen, rewards, done in turns
    ]


def evaluate(
    solution: Solution,
    model: Any = None,
    episodes: int = 1000,
    steps: int | None = None,
    seed: Any = None,
    level: float = 0.95,
) -> ReturnEstimate:
    """Estimate the policy's discounted return in `model`, by default the one that was solved.

    In another model, actions and observations are matched by name, and the agent goes on believing
    its own. An episode ends at a terminal state or after `steps`: by default the horizon, or when
    the discount leaves a millionth of the weight (up to a thousandth, if noise would hide the
    rest), which the interval then allows for.
    """
    whole(episodes, "episodes", 2, _MAX_EPISODES)
    check_level(level)
    rollout = solution.rollout(model)
    discount = rollout.simulator.discount
    length = episode_length(solution, discount, steps)
    is_cut_off = steps is None and solution.horizon is None
    shortest = _steps_until(_EARLY_CUT_OFF, discount) if is_cut_off else length
    returns, length, largest = _returns(rollout, episodes, range(shortest, length), seed)
    mean, error = float(returns.mean()), float(returns.std(ddof=1) / math.sqrt(episodes))
    margin = float(special.stdtrit(episodes - 1, (1 + level) / 2)) * error
    if is_cut_off:
        margin += largest * discount**length / (1 - discount)
    return ReturnEstimate(mean, mean - margin, mean + margin, error, level, length, returns)


def _returns(rollout: Any, episodes: int, lengths: range, seed: Any) -> tuple[Floats, int, float]:
    """Each episode's return, the steps that they took, and the largest reward in size.

    The first batch picks the length: the first of `lengths` that will do, or else their end.
    """
    discount, rng = rollout.simulator.discount, np.random.default_rng(seed)
    idle = _idle_states(rollout.world) if isinstance(rollout.world, TabularPOMDP) else None
    batch = min(max(_BATCH_ENTRIES // rollout.numbers_per_episode, _LEAST_BATCH), _MOST_BATCH)
    returns, largest, next_look, length = np.zeros(episodes), 0.0, lengths.start, lengths.stop
    with progress_bar("Simulating episodes", episodes) as report:
        for first in range(0, episodes, batch):
            count = min(batch, episodes - first)
            for turn in rollout.turns(count, length, rng, idle):
                if first == 0 and turn.step == next_look:
                    next_look = math.ceil(1.05 * turn.step)
                    rest = largest * discount**turn.step / (1 - discount)
                    if 4 * rest < returns[:batch].std() / math.sqrt(episodes):
                        length = turn.step
                        break
                returns[first + turn.episodes] += discount**turn.step * turn.rewards
                largest = max(largest, float(np.abs(turn.rewards).max()))
                report(first + count * turn.step / length)
    return returns, length, largest


def episode_length(
    solution: Solution, discount: float, steps: int | None, cut_off: float = _CUT_OFF
) -> int:
    """`steps`, or else the horizon, or else until the discount leaves `cut_off` of the weight."""
    if steps is not None:
        whole(steps, "steps", 1)
        if steps > (solution.horizon or steps):
            raise ValueError(f"the policy has a horizon of {solution.horizon}, not {steps} steps")
        return steps
    if solution.horizon is not None:
        return solution.horizon
    if discount == 1:
        raise ValueError("this model has a discount of 1, so pass steps=")
    return _steps_until(cut_off, discount)


def _steps_until(weight: float, discount: float) -> int:
    return math.ceil(math.log(weight) / math.log(discount)) if discount else 1


def _idle_states(table: TabularPOMDP) -> Bools:
    """States that pay nothing and are never left: a file has no other way to end an episode."""
    stays = [matrix.diagonal() == 1 for matrix in table.transitions]
    return np.all(stays, axis=0) & ~table.rewards.any(axis=0)
