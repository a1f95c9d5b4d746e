"""A model before any data: made-up rows, and rewards for them from its prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.features import Encoder
from bayesbandit.diagnostics.as_program import program_for
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.particles.models import has_open_units
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.programs.rewards import draw_rewards
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.values import listed, numbers, whole
from bayesbandit.models.arrays import Floats

_MOST_ROWS = 10**7


@dataclass(frozen=True)
class Design:
    model: Any
    """With its open units set to 1."""
    arms: Arms
    rows: Rows
    """All but the outcomes. Without a joint model there is one arm, since all are alike."""

    @classmethod
    def of(
        cls,
        model: Any,
        arms: Any,
        rows: int,
        features: Any,
        arm_features: Any,
        columns: Mapping[str, Any],
    ) -> Self:
        table = Arms.of(arms, arm_features)
        posterior: Any = make_posterior(model, len(table.names), table.features)
        table, given = Arms.of(1) if posterior.independent else table, {}
        if features is not None and not posterior.contextual:
            raise ValueError("the model takes no features")
        if features is not None:
            given["features"] = Encoder().encode_many(features)[0]
        elif posterior.contextual and table.features is None:
            raise ValueError("the model is contextual: give features, a table of typical rows")
        count = len(given["features"]) if given else whole(rows, "rows", 1) * len(table.names)
        whole(count, "the number of rows over all arms", 0, _MOST_ROWS)
        if posterior.contextual:
            given.setdefault("features", np.empty((count, 0)))
        model = posterior.model
        if has_open_units(model):
            model = model.scaled_to(np.ones(1), *given.values())
        if unknown := columns.keys() - {*posterior.columns, *posterior.optional_columns}:
            raise ValueError(f"the model has no column {listed(sorted(unknown))}")
        if missing := [name for name in posterior.columns if name not in columns]:
            raise ValueError(f"the model needs the column {listed(missing)}: give it by keyword")
        given |= {name: numbers(column, name, count) for name, column in columns.items()}
        made_up = Rows.of(np.arange(count) % len(table.names), reward=np.ones(count), **given)
        return cls(model, table, made_up)

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        return replace(self, rows=self.rows[rng.permutation(len(self.rows))[:most]])

    def program(self) -> RewardProgram:
        features = self.rows.columns.get("features")
        return program_for(self.model, len(self.arms.names), self.arms.features, features)

    def simulate(
        self, program: RewardProgram, position: Floats, rng: np.random.Generator
    ) -> list[Rows]:
        """For each particle, the rows with outcomes drawn from it."""
        arms, columns = self.rows.arm, self.rows.columns
        if program.contract.observes_reward:
            lines = program.arguments.lines(arms, columns)
            rewards = program.simulate(position, lines, rng)["reward"]
        elif len(columns) == 1:
            rewards = draw_rewards(program, position, arms, rng)
        else:
            raise ValueError(
                "with features or further columns, rewards can be simulated only from a single "
                'site "reward" with obs=reward (see Hurdle and Censored)'
            )
        return [Rows.of(arms, **{**columns, "reward": each.ravel()}) for each in rewards]
