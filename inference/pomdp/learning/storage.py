"""A fit and its episodes as arrays. The program is code: it is known again by its results."""

from dataclasses import replace

import numpy as np

from bayesbandit.inference.archive import Arrays
from bayesbandit.inference.pomdp.learning.episodes import by_evidence
from bayesbandit.inference.pomdp.learning.fit import Fit
from bayesbandit.inference.smc.mixture import Mixture
from bayesbandit.inference.smc.stream import Stream
from bayesbandit.models.arrays import Floats


def to_arrays(fit: Fit) -> Arrays:
    target = fit.target
    steps = np.concatenate([np.empty((0, 3), np.int64), *target.episodes])
    arrays = {
        "steps": steps,
        "lengths": np.array([len(episode) for episode in target.episodes], np.int64),
        "fingerprint": _fingerprint(fit),
        **{f"stream.{name}": array for name, array in fit.stream.to_arrays().items()},
    }
    for evidence, _, _ in by_evidence(target.tables, steps):
        arrays[f"values.{evidence.role}.{evidence.action}"] = evidence.values.rows
    if fit.warp:
        arrays |= {f"warp.{name}": part for name, part in fit.warp.estimate._asdict().items()}
    return arrays


def from_arrays(fit: Fit, arrays: Arrays, steps: int) -> Fit | None:
    """From a new `fit` of the prior. None if the arrays are of another program."""
    target = fit.target
    for evidence, _, _ in by_evidence(target.tables, arrays["steps"]):
        values = arrays[f"values.{evidence.role}.{evidence.action}"]
        if values.shape[1] != evidence.layout.width:
            return None
        evidence.values.add(values)
    target.rows_of(np.split(arrays["steps"], np.cumsum(arrays["lengths"]))[:-1])
    if warp := _part(arrays, "warp."):
        fit = fit.warped(Mixture(**warp))
    fit = replace(fit, stream=Stream.from_arrays(_part(arrays, "stream.")), steps=steps)
    return fit if np.allclose(_fingerprint(fit), arrays["fingerprint"], 1e-9, 1e-9) else None


def _fingerprint(fit: Fit) -> Floats:
    """The posterior's log density at a few particles."""
    density = fit.target.given(*fit.stream.current_table())
    return density(fit.particles(np.arange(16)), False).log_density


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
