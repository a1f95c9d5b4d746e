"""A bandit as an archive, from which it continues exactly."""

import dataclasses
import importlib
import json
import os
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from bayesbandit.archive import Arrays, PathLike, read_archive, replacing, write_archive
from bayesbandit.bandit.arms import Arms
from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.features import Encoder
from bayesbandit.bandit.learner import Learner
from bayesbandit.inference.values import plain, shown

if TYPE_CHECKING:
    from bayesbandit.bandit.bandit import Bandit

KIND, VERSION = "bandit", 1


def save(bandit: "Bandit", target: PathLike | IO[bytes]) -> None:
    arms, learner = bandit._arms, bandit._learner
    header = {
        "model": _describe(bandit.model, "models"),
        "policy": _describe(bandit.policy, "policies"),
        "propensities": bandit.propensities,
        "arms": [_storable(name) for name in arms.names],
        "retired": sorted(arms.retired),
        "arm_encoder": dataclasses.astuple(arms.encoder),
        "encoder": dataclasses.astuple(bandit._encoder),
        "clock": dataclasses.asdict(learner.clock),
        "prune_at": learner.prune_at,
        "seed": learner.seed,
        "rng": bandit._rng.bit_generator.state,
    }
    cache = bandit._cache.items()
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


def load(bandit: "Bandit", source: PathLike | IO[bytes], model: Any, policy: Any) -> None:
    """Set up `bandit`, which is blank, as the saved one."""
    header, arrays = read_archive(source, KIND, VERSION)
    try:
        _restore(bandit, header, arrays, model, policy)
    except (KeyError, IndexError) as error:
        raise ValueError(f"{source} is damaged: it lacks {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot load {source}: {error}") from error


def _restore(
    bandit: "Bandit", header: dict[str, Any], arrays: Arrays, model: Any, policy: Any
) -> None:
    model = _rebuild(header["model"], "models", "model") if model is None else model
    same_policy = policy is None or _describe(policy, "policies") == header["policy"]
    policy = _rebuild(header["policy"], "policies", "policy") if policy is None else policy
    arms = Arms(
        _tuples(header["arms"]),
        frozenset(header["retired"]),
        arrays.get("arm_features"),
        Encoder(*_tuples(header["arm_encoder"])),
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
    encoder = Encoder(*_tuples(header["encoder"]))
    bandit._assemble(arms, learner, encoder, policy, header["propensities"], rng)
    if same_policy:
        bandit._cache.update(_under("cache/", arrays))


def _describe(thing: Any, package: str) -> dict[str, Any]:
    """Its name, and its settings if it is one of ours that plain data can rebuild."""
    kind, settings = type(thing), None
    if kind.__module__.startswith(f"bayesbandit.{package}.") and dataclasses.is_dataclass(thing):
        given = {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing) if f.init}
        try:
            settings = json.loads(json.dumps(given, default=lambda value: value.tolist()))
        except AttributeError:
            settings = None
    return {"name": getattr(thing, "__name__", kind.__name__), "settings": settings}


def _rebuild(description: dict[str, Any], package: str, argument: str) -> Any:
    module, name = importlib.import_module(f"bayesbandit.{package}"), description["name"]
    if description["settings"] is None or name not in module.__all__:
        raise ValueError(f"a file holds no code, so pass its {argument}, {name}, as {argument}=")
    settings = description["settings"].items()
    return getattr(module, name)(**{key: _tuples(value) for key, value in settings})


def _storable(name: Any) -> Any:
    if isinstance(name, tuple):
        return [_storable(plain(part)) for part in name]
    if not isinstance(name, (str, int, float)):
        raise ValueError(
            f"cannot save the arm {shown(name)}: names must be text, numbers or tuples of those"
        )
    return name


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _is_plain_array(name: Any, value: Any) -> bool:
    return isinstance(name, str) and isinstance(value, np.ndarray) and not value.dtype.hasobject


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
