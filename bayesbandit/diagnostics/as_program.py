"""Any posterior as a Pyro program, so that closed forms get the checks that programs do."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesbandit.inference.diagnostics.program_sites import positions_of
from bayesbandit.inference.particles.posterior import ProgramPosterior
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats
from bayesbandit.models.conjugate import Normal
from bayesbandit.models.linear import Linear

_RESAMPLED = 100_000
"""Evenly weighted rewards that stand for weighted ones."""


def program_of(
    posterior: Any, rows: Rows, arm_features: Floats | None, context: Floats | None
) -> RewardProgram:
    """The program, for a closed form in the units that it has taken from the rows."""
    if isinstance(posterior, ProgramPosterior) and (len(rows) or not posterior.contextual):
        return posterior.program
    features = rows.columns.get("features") if len(rows) else context
    if posterior.contextual and features is None:
        raise ValueError("the model is contextual and has seen no features yet: give some")
    model = _in_units(posterior.model, rows) if len(rows) else posterior.model
    return program_for(model, posterior.n_arms, arm_features, features)


def _in_units(model: Any, rows: Rows) -> Any:
    rewards = rows.columns["reward"]
    if isinstance(model, Normal):
        return model.scaled_to(rewards, rows.arm, rows.weight)
    if isinstance(model, Linear):
        return model.scaled_to(rewards, rows.columns["features"], rows.arm, rows.weight)
    if np.ptp(rows.weight):
        rewards = rewards[resample(rows.weight, _RESAMPLED, np.random.default_rng(0))]
    return model.scaled_to(rewards)


def program_for(
    model: Any, n_arms: int, arm_features: Floats | None, features: Floats | None
) -> RewardProgram:
    arguments = Arguments.of(model, n_arms, arm_features)
    width = 0 if features is None else features.shape[-1]
    return RewardProgram(model, replace(arguments, n_features=width))


def exact_positions(program: RewardProgram, sites: dict[str, Floats]) -> list[Floats]:
    """A closed form's draws as positions of its program: for each arm, or once if it is joint."""
    if program.arguments.joint:
        return [positions_of(program.contract, sites)]
    latents = {name: sites[name].swapaxes(0, 1) for name in program.contract.latents}
    n_arms = len(next(iter(latents.values())))
    stacked = {name: np.concatenate(values) for name, values in latents.items()}
    parts = np.split(positions_of(program.contract, stacked), n_arms, axis=1)
    return [np.ascontiguousarray(part) for part in parts]
