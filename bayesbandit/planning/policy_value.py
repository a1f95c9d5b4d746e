"""What a policy is worth, given that the model is uncertain.

The policy is simulated in many posterior draws at once. Simulation noise would pass for doubt about
the model, so the draws' mean returns are pulled together until only their true spread is left
(Louis 1984).
"""

import contextlib
import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesbandit.acting.evaluation import episode_length
from bayesbandit.inference.pomdp import NotFinite, tabulate
from bayesbandit.inference.pomdp.learning import Ensemble, POMDPPosterior
from bayesbandit.inference.pomdp.learning.ensemble import model_numbers
from bayesbandit.inference.pomdp.states import sums_by
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.values import check_level, whole
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.planning.adaptive import ensemble
from bayesbandit.solvers import Solution

_CUT_OFF = 1e-4
"""By default, episodes stop where the discount leaves this share of the weight."""
_BATCH_ENTRIES = 20_000_000


@dataclass(frozen=True, eq=False)
class PolicyValues:
    """The posterior of a policy's expected discounted return.

    values           One for each draw. `lower` and `upper` are their central interval at `level`.
    parameters       The program's sites in each draw, [draws, ...].
    standard_error   The simulation noise in one draw's mean return, which `values` allows for.
    """

    mean: float
    sd: float
    lower: float
    upper: float
    level: float
    standard_error: float
    values: Floats = field(repr=False)
    parameters: Mapping[str, Floats] = field(repr=False)

    def __str__(self) -> str:
        return (
            f"{self.mean:.4g}, {100 * self.level:g}% interval {self.lower:.4g} to "
            f"{self.upper:.4g}, over {len(self.values):,} models"
        )


def policy_values(
    solution: Solution,
    posterior: POMDPPosterior,
    draws: int = 100,
    episodes: int = 200,
    steps: int | None = None,
    seed: Any = 0,
    level: float = 0.95,
) -> PolicyValues:
    """The value of `solution`'s policy in each of `draws` models, from about `episodes` each.

    The agent goes on believing the model that was solved, whichever one it acts in.
    """
    if not isinstance(solution, Solution):
        raise ValueError(f"expected what solve returns, not {solution!r}")
    check_level(level)
    draws, episodes = whole(draws, "draws", 2, 10**5), whole(episodes, "episodes", 20, 10**5)
    rng = np.random.default_rng(seed)
    worlds = ensemble(posterior, draws, rng)
    length = episode_length(solution, worlds.discount, steps, _CUT_OFF)
    numbers, returns = _simulate(solution, worlds, draws * episodes, length, rng)

    counts = np.bincount(numbers, minlength=len(worlds.weights)).clip(2)
    means = sums_by(numbers, returns, len(counts)) / counts
    noise = sums_by(numbers, (returns - means[numbers]) ** 2, len(counts)) / (counts * (counts - 1))
    each = np.repeat(np.arange(len(counts)), np.rint(worlds.weights * draws).astype(np.int64))
    mean, spread, error = means[each].mean(), means[each].var(), noise[each].mean()
    values = mean + (means[each] - mean) * math.sqrt(1 - error / spread if spread > error else 0)
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="hazen").tolist()
    parameters = {name: found[each] for name, found in worlds.draws.items()}
    return PolicyValues(
        float(mean), float(values.std()), lower, upper, level, math.sqrt(error), values, parameters
    )


def _simulate(
    solution: Solution, worlds: Ensemble, count: int, steps: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The model and the discounted return of each episode."""
    world: Any = worlds
    if not hasattr(solution, "programs"):  # a sampled solution runs on programs only
        with contextlib.suppress(NotFinite):
            world = tabulate(worlds)
    rollout = solution.rollout(world)
    starts, returns = rollout.simulator.initial(count, rng), np.zeros(count)
    # The rollout does not say where its episodes began, so it is given their first states.
    rollout.simulator = given = copy.copy(rollout.simulator)
    batch = max(_BATCH_ENTRIES // solution.model.n_states, 256)
    with progress_bar("episodes", count) as report:
        for first in range(0, count, batch):
            size = min(batch, count - first)
            given.initial = lambda size, _, first=first: starts[first : first + size].copy()
            for turn in rollout.turns(size, steps, rng):
                returns[first + turn.episodes] += worlds.discount**turn.step * turn.rewards
                report(first + size * turn.step / steps)
    return model_numbers(starts if world is worlds else world.states.rows[starts]), returns
