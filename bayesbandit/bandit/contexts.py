"""Contexts as users have them (arrays, dicts, rows of a DataFrame), put in two plain forms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.values import as_array, listed

Table = dict[Any, Any]
"""A column of values for each feature."""


def as_context(features: Any) -> Any:
    """A copy of one context: a dict if its features have names, and otherwise a 1-D array."""
    if isinstance(features, Mapping):
        return dict(features)
    if hasattr(features, "_asdict"):  # a row of DataFrame.itertuples()
        return {name: value for name, value in features._asdict().items() if name != "Index"}
    if hasattr(features, "columns") and len(features) == 1:
        return as_contexts(features)[0]
    if hasattr(features, "to_dict") and features.ndim == 1:
        return _unique(features.index, features.tolist())
    array = np.atleast_1d(as_array(features))
    if array.size != array.shape[-1]:
        raise ValueError(f"expected the features of one context, not the shape {array.shape}")
    return array.flatten()


def copy_of(features: Any) -> Any:
    """What a decision keeps of the features that it was given, if any."""
    if type(features) is np.ndarray and features.ndim == 1:
        return features.copy()
    return None if features is None else as_context(features)


def as_table(features: Any) -> Table | np.ndarray:
    """Many contexts: columns by name, or else a 2-D array."""
    if hasattr(features, "columns"):
        return _unique(features.columns, [column for _, column in features.items()])
    if isinstance(features, Mapping):
        if not all(np.ndim(column) == 1 for column in features.values()):
            raise ValueError("a dict of many contexts must hold a column for each feature")
        return dict(features)
    if isinstance(features, Sequence) and features and type(as_context(features[0])) is dict:
        contexts = [as_context(context) for context in features]
        for row, context in enumerate(contexts):
            if type(context) is not dict or context.keys() != contexts[0].keys():
                raise ValueError(f"the features of row {row} are not {listed(contexts[0])}")
        return {name: [context[name] for context in contexts] for name in contexts[0]}
    matrix = as_array(features)
    if matrix.ndim != 2:
        raise ValueError(
            f"features must be [rows, features], in rows of equal length, not {matrix.shape}"
        )
    return matrix


def as_contexts(features: Any) -> list[Any]:
    """Many contexts, each as `as_context` gives it."""
    table = as_table(features)
    if not isinstance(table, dict):
        return list(table.copy())
    columns = [as_array(column).tolist() for column in table.values()]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def _unique(names: Any, values: list[Any]) -> dict[Any, Any]:
    if not names.is_unique:
        raise ValueError(f"features have the same name: {listed(names[names.duplicated()])}")
    return dict(zip(names.tolist(), values, strict=True))
