"""Groups as arrays. A program is code and is not stored: it is known again by its results."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.particles import models
from bayesbandit.inference.particles.groups import Groups
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.smc.stream import Stream

State = Mapping[str, NDArray[Any]]


def to_arrays(groups: Groups) -> dict[str, Any]:
    """Each field of all the streams is stored end to end, beside its lengths: -1 for a number."""
    program, each = groups.program, [stream.to_arrays() for stream in groups.streams]
    arrays = {
        "scaled": models.describe(program.contract.model),
        "sites": _site_names(program),
        "fingerprint": program.fingerprint,
        "n_features": program.arguments.n_features,
        "size": groups.sampler.size,
        "versions": groups.versions,
        "deadlines": groups.deadlines,
        "uses": groups.uses,
    }
    for name, first in each[0].items():
        parts = [np.atleast_1d(found[name]) for found in each]
        arrays[f"streams.{name}"] = np.concatenate(parts)
        arrays[f"lengths.{name}"] = [len(part) if first.ndim else -1 for part in parts]
    return arrays


def from_arrays(
    state: State, model: models.Model, arguments: Arguments, seed: int, present: Groups | None
) -> Groups | None:
    """None if no groups were stored. The `present` groups' program is reused if it is the same."""
    if "scaled" not in state:
        return None
    arguments = dataclasses.replace(arguments, n_features=int(state["n_features"]))
    model = models.with_settings(model, str(state["scaled"]))
    program = present.program if present else None
    if not program or _kind(program.contract.model, program.arguments) != _kind(model, arguments):
        program = RewardProgram(model, arguments)
    _check_same_program(program, state)

    groups, fields = Groups(program, seed, int(state["size"])), {}
    for name in (key.removeprefix("streams.") for key in state if key.startswith("streams.")):
        joined, lengths = state[f"streams.{name}"], state[f"lengths.{name}"]
        fields[name] = joined if lengths[0] < 0 else np.split(joined, np.cumsum(lengths)[:-1])
    for group in range(len(groups.streams)):
        groups.put(group, Stream.from_arrays({name: x[group] for name, x in fields.items()}))
    groups.versions, groups.deadlines = state["versions"].tolist(), state["deadlines"].tolist()
    groups.uses, groups.next_deadline = int(state["uses"]), 0
    return groups


def _kind(model: models.Model, arguments: Arguments) -> tuple[str, int, int]:
    return models.describe(model), arguments.n_arms, arguments.n_features


def _site_names(program: RewardProgram) -> str:
    return ", ".join([*program.contract.latents, *program.arguments.scalars])


def _check_same_program(program: RewardProgram, state: State) -> None:
    if _site_names(program) != (names := str(state["sites"])):
        raise ValueError(
            f"it was saved under a different model, with the sites and columns {names}"
        )
    found, saved = program.fingerprint, state["fingerprint"]
    if found.shape != saved.shape or not np.allclose(found, saved, 1e-9, 1e-9, equal_nan=True):
        raise ValueError("it was saved under a different model: prior, likelihood or value differ")
