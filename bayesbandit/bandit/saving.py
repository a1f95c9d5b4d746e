"""A bandit as an archive, from which it continues exactly."""

import dataclasses
import io
import os
from typing import IO, Any

import numpy as np

from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.descriptions import describe, rebuild, storable, with_tuples
from bayesbandit.bandit.features import Encoder
from bayesbandit.bandit.learner import Learner
from bayesbandit.bandit.state import State
from bayesbandit.inference.archive import Arrays, PathLike, read_archive, replacing, write_archive

KIND, VERSION = "bandit", 1


def save(state: State, target: PathLike | IO[bytes]) -> None:
    arms, learner = state.arms, state.learner
    header = {
        "model": describe(learner.model, "models"),
        "policy": describe(state.policy, "policies"),
        "propensities": state.propensities,
        "arms": [storable(name) for name in arms.names],
        "retired": sorted(arms.retired),
        "arm_encoder": dataclasses.astuple(arms.encoder),
        "encoder": dataclasses.astuple(state.encoder),
        "clock": dataclasses.asdict(learner.clock),
        "prune_at": learner.prune_at,
        "seed": learner.seed,
        "rng": state.rng.bit_generator.state,
    }
    cache = state.cache.items()
    arrays = {
        "counts": learner.counts,
        "faded": learner.faded,
        "history": learner.history.records(),
        **({} if arms.features is None else {"arm_features": arms.features}),
        **{f"posterior/{name}": array for name, array in learner.posterior.state().items()},
        **{f"cache/{name}": array for name, array in cache if _is_plain_array(name, array)},
    }
    if isinstance(target, (str, os.PathLike)):
        with replacing(target) as file:
            write_archive(file, KIND, VERSION, header, arrays)
    else:
        write_archive(target, KIND, VERSION, header, arrays)


def to_bytes(state: State) -> bytes:
    save(state, file := io.BytesIO())
    return file.getvalue()


def load(source: PathLike | IO[bytes], model: Any, policy: Any) -> State:
    """A `model` or `policy` that is None is rebuilt from the file."""
    header, arrays = read_archive(source, KIND, VERSION)
    try:
        return _restore(header, arrays, model, policy)
    except (KeyError, IndexError) as error:
        raise ValueError(f"{source} is damaged: it lacks {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot load {source}: {error}") from error


def _restore(header: dict[str, Any], arrays: Arrays, model: Any, policy: Any) -> State:
    model = rebuild(header["model"], "models", "model") if model is None else model
    same_policy = policy is None or describe(policy, "policies") == header["policy"]
    policy = rebuild(header["policy"], "policies", "policy") if policy is None else policy
    arms = Arms(
        with_tuples(header["arms"]),
        frozenset(header["retired"]),
        arrays.get("arm_features"),
        Encoder(*with_tuples(header["arm_encoder"])),
    )
    learner = Learner(
        model, len(arms.names), arms.features, Clock(**header["clock"]), header["seed"]
    )
    learner.set_counts(arrays["counts"], arrays["faded"])
    try:
        learner.posterior.restore(_under("posterior/", arrays))
    except KeyError:
        raise ValueError(
            f"it was saved under a different model: {header['model']['name']}"
        ) from None
    learner.history.replace(arrays["history"])
    learner.prune_at = header["prune_at"]
    rng = np.random.default_rng()
    rng.bit_generator.state = header["rng"]
    encoder = Encoder(*with_tuples(header["encoder"]))
    cache = _under("cache/", arrays) if same_policy else {}
    return State(arms, encoder, learner, policy, header["propensities"], rng, cache)


def _is_plain_array(name: Any, value: Any) -> bool:
    return isinstance(name, str) and isinstance(value, np.ndarray) and not value.dtype.hasobject


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
