"""Run a study. Blocks of runs are seeded by their place alone, so who plays them changes nothing.

Every policy gets the same arms, contexts and reward streams, which makes the differences between
policies less noisy than their standard errors suggest.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.inference.spread import Report, spread
from bayesbandit.inference.values import number, whole
from bayesbandit.models.arrays import Ints
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.thompson import Thompson
from bayesbandit.studies.environment import Environment, Model
from bayesbandit.studies.fixed_arms import BernoulliArms
from bayesbandit.studies.measures import MEASURES, SIMPLE_REGRET, set_simple_regret
from bayesbandit.studies.players import make_player, plays_side_by_side
from bayesbandit.studies.prior_arms import PriorArms
from bayesbandit.studies.study import Study, Tally

MAX_RUNS = 10**6
_BLOCK_RUNS, _BLOCK_ARMS = 500, 2_000_000  # the second, over all its runs, bounds its memory
_POINTS = 100  # recorded at equal distances, and as many again at equal ratios
_STRETCH = 1000  # the most steps between reports


class _Block(NamedTuple):
    environment: Environment
    model: Model
    policy: Policy
    runs: int
    recorded: Ints
    discount: float
    seed: tuple[int, int]


def simulate(
    environment: Environment | int | Iterable[float],
    policies: Policy | Iterable[Policy] | Mapping[str, Policy] | None = None,
    model: Model | None = None,
    *,
    steps: int = 1000,
    runs: int = 100,
    discount: float = 0.99,
    seed: int | None = 0,
    jobs: Any = None,
    progress: bool | None = None,
) -> Study:
    """Play each policy for `runs` runs of `steps` steps, with `model` as what it believes.

    In place of an environment, a list of means is `BernoulliArms` and a count is `PriorArms`.
    `discount` affects only the discounted columns. `jobs` is a number of processes or a Dask
    client.
    """
    environment, named = _as_environment(environment), _named(policies)
    model = environment.default_model() if model is None else model
    steps, discount = whole(steps, "steps", 1), number(discount, "discount")
    runs = whole(runs, "runs", 1, MAX_RUNS)
    if not 0 <= discount <= 1:
        raise ValueError(f"discount must be from 0 to 1, not {discount:g}")
    entropy: Any = np.random.SeedSequence().entropy if seed is None else whole(seed, "seed", 0)
    for policy in named.values():  # fail before the first policy has spent its time
        Bandit(environment.n_arms, model, policy, seed=0, arm_features=environment.arm_features)

    points = np.r_[np.linspace(0, steps, _POINTS + 1), np.geomspace(1, steps, _POINTS)]
    recorded = np.unique(np.ceil(points.round(6)).clip(1).astype(np.int64))
    fitting = min(max(_BLOCK_ARMS // environment.n_arms, 1), _BLOCK_RUNS)
    size = fitting if plays_side_by_side(model, environment) else 1
    blocks = [
        _Block(environment, model, policy, min(size, runs - at), recorded, discount, (entropy, at))
        for policy in named.values()
        for at in range(0, runs, size)
    ]
    played = spread(_play, blocks, jobs, progress, "simulating")
    each = len(blocks) // len(named)
    results = {name: played[at * each : (at + 1) * each] for at, name in enumerate(named)}
    return Study.of(results, recorded, discount, environment.lai_robbins())


def _as_environment(given: Any) -> Environment:
    if isinstance(given, Environment):
        return given
    if callable(given):
        raise ValueError("regret needs the arms' true means: pass FunctionArms(function, means)")
    return BernoulliArms(given) if isinstance(given, Iterable) else PriorArms(given)


def _named(policies: Any) -> dict[str, Policy]:
    if isinstance(policies, Mapping):
        named = {str(name): policy for name, policy in policies.items()}
    else:
        many = isinstance(policies, Iterable) and not isinstance(policies, str)
        policies = list(policies) if many else [Thompson() if policies is None else policies]
        named = {_name(policy): policy for policy in policies}
    if len(named) != len(policies):
        raise ValueError("two policies have the same name: pass a dict of names to policies")
    if not named:
        raise ValueError("there must be at least one policy")
    return named


def _name(policy: Any) -> str:
    """The class, with the settings that are not its defaults."""
    settings = [
        f"{field.name}={getattr(value, '__name__', value)}"
        for field in (dataclasses.fields(policy) if dataclasses.is_dataclass(policy) else ())
        if not np.array_equal(value := getattr(policy, field.name), field.default)  # type: ignore[arg-type]
    ]
    return type(policy).__name__ + (f"({', '.join(settings)})" if settings else "")


def _play(block: _Block, report: Report) -> Tally:
    environment, model, policy, runs, recorded, discount, seed = block
    world_rng, rng = np.random.default_rng(seed).spawn(2)
    world = environment.start(model, runs, world_rng)
    player = make_player(model, policy, environment, world, rng)
    totals, records, step = np.zeros((len(MEASURES), runs)), [], 0
    totals[SIMPLE_REGRET] = np.nan
    for due in recorded.tolist():
        while step < due:
            first, step = step, min(step + _STRETCH, due)
            player.play(discount ** np.arange(first, step), totals)
            report(step / recorded[-1])
        if (believed := player.believed()) is not None:
            set_simple_regret(world.means, believed, totals)
        records.append(totals.copy())
    return Tally.of(np.array(records))
