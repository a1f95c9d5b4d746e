"""The one module that knows how ArviZ 0.23 differs from 1.x."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbandit.models.arrays import Floats

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.0 on import
    import arviz

Arrays = Mapping[str, NDArray[Any]]

_IS_OLD = arviz.__version__.startswith("0.")
_NO_TAIL = 2.0
"""Importance weights whose logarithms span less than this have no tail to smooth."""


def inference_data(
    groups: Mapping[str, Arrays],
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
) -> Any:
    """An InferenceData, or on 1.x a DataTree, with the groups that are not empty.

    Arrays are [chains, draws, ...], but in the groups "observed_data" and "constant_data".
    `dims` names a variable's first axes after those. A variable with the name of an axis would
    vanish behind it, so it gets an underscore at the end.
    """
    axes = {"chain", "draw", *(coords or ())}

    def renamed(variables: Mapping[str, Any]) -> dict[str, Any]:
        return {name + "_" * (name in axes): value for name, value in variables.items()}

    given: Any = {group: renamed(arrays) for group, arrays in groups.items() if arrays}
    labels: Any = {
        "coords": dict(coords or {}),
        "dims": renamed({n: list(d) for n, d in (dims or {}).items()}),
    }
    if _IS_OLD:
        return arviz.from_dict(**given, **labels)
    return arviz.from_dict(given, **labels)


def convergence(chains: Floats) -> tuple[Floats, Floats]:
    """Rank-normalised R-hat and bulk effective sample size, of [chains, draws, quantities]."""
    data = inference_data({"posterior": {"x": chains}})
    return np.asarray(arviz.rhat(data)["x"]), np.asarray(arviz.ess(data)["x"])


def leave_one_out(log_likelihood: Floats) -> tuple[Floats, Floats]:
    """Each row's PSIS-LOO log score and Pareto k, from independent draws [draws, rows].

    ArviZ smooths the weights row by row, so it gets only the rows that need it: few, among many.
    """
    least, most = log_likelihood.min(axis=0), log_likelihood.max(axis=0)
    with np.errstate(all="ignore"):
        scores = least - np.log(np.exp(least - log_likelihood).mean(axis=0))
    shapes = np.zeros(len(scores))
    if (varies := most - least > _NO_TAIL).any():
        rows = log_likelihood[None, :, varies.nonzero()[0]]
        data = inference_data({"posterior": {"x": rows[..., 0]}, "log_likelihood": {"y": rows}})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of large k, which the caller reports
            result = arviz.loo(data, pointwise=True, reff=1.0)
        scores[varies] = np.asarray(result.loo_i if _IS_OLD else result.elpd_i)
        shapes[varies] = np.asarray(result.pareto_k)
    return scores, shapes
