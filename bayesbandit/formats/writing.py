"""The writer of Cassandra's .pomdp format."""

import gzip
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.formats import annotation
from bayesbandit.formats.names import NAME_FIELDS, are_positions, to_json
from bayesbandit.formats.reading import is_gzipped, is_pomdpx
from bayesbandit.inference.archive import PathLike, replacing
from bayesbandit.models.tables import entry_rows
from bayesbandit.models.tabular import TabularPOMDP

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_RESERVED = {
    *("discount", "values", "reward", "cost", "states", "actions", "observations"),
    *("start", "include", "exclude", "T", "O", "R", "uniform", "identity", "reset"),
}
_LINES = 2**16


def write_pomdp(model: Any, path: PathLike) -> None:
    """Write a model as a .pomdp file, gzipped if `path` ends in .gz. Programs are tabulated first.

    `read_pomdp` gives back the same numbers, and the same names where those are text, numbers, or
    tuples and dicts of them. The file is replaced only once it is complete.
    """
    if is_pomdpx(path):
        raise ValueError(f"cannot write {path}: only the .pomdp format can be written")
    if not isinstance(model, TabularPOMDP):
        from bayesbandit.inference.pomdp import tabulate

        model = tabulate(model)
    with replacing(path) as file:
        pieces = map(str.encode, _text(model))
        if is_gzipped(path):
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                packed.writelines(pieces)
        else:
            file.writelines(pieces)


def _text(model: TabularPOMDP) -> Iterator[str]:
    signals = model.signals
    folded = signals.matrices is not model.emissions
    names: dict[str, Sequence[Any]] = {
        "states": model.states,
        "actions": model.actions,
        "observations": range(len(signals)) if folded else model.observations,
    }
    yield annotation.comment(_beyond_the_grammar(model, folded))
    yield f"discount: {_number(model.discount)}\nvalues: reward\n"
    for what, values in names.items():
        yield f"{what}: {' '.join(values) if _are_legal(values) else len(values)}\n"
    yield f"start: {' '.join(map(_number, model.initial.tolist()))}\n"
    actions = model.actions if _are_legal(model.actions) else range(model.n_actions)
    for a, action in enumerate(actions):
        yield "\n"
        yield from _entries(f"T: {action}", model.transitions[a])
        yield from _entries(f"O: {action}", signals.matrices[a])
        for state in np.flatnonzero(model.rewards[a]).tolist():
            yield f"R: {action} : {state} : * : * {_number(model.rewards[a, state])}\n"


def _beyond_the_grammar(model: TabularPOMDP, folded: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for what in NAME_FIELDS:
        names = getattr(model, what)
        in_grammar = are_positions(names) or (what != "visible_names" and _are_legal(names))
        if what == "observations" and folded:
            fields[what] = to_json(names) or list(range(len(names)))
            fields["signals"] = model.signals.observation.tolist()
        elif not in_grammar and (listed := to_json(names)):
            fields[what] = listed
    if model.terminal.any():
        fields["terminal"] = np.flatnonzero(model.terminal).tolist()
    if model.visible.any():
        fields["visible"] = model.visible.tolist()
    return fields


def _are_legal(names: Sequence[Any]) -> bool:
    """Whether every reader of the format takes these as names."""
    words = all(isinstance(name, str) and _NAME.fullmatch(name) for name in names)
    return words and len(set(names) - _RESERVED) == len(names)


def _entries(head: str, matrix: sparse.csr_array) -> Iterator[str]:
    values, which = np.unique(matrix.data, return_inverse=True)
    numbers, rows = [_number(value) for value in values.tolist()], entry_rows(matrix)
    for first in range(0, matrix.nnz, _LINES):
        columns = (part[first : first + _LINES].tolist() for part in (rows, matrix.indices, which))
        yield "".join(
            f"{head} : {i} : {j} {numbers[k]}\n" for i, j, k in zip(*columns, strict=True)
        )


def _number(value: float) -> str:
    """The shortest digits that read back exactly, with no exponent: the grammar has none."""
    return np.format_float_positional(value, trim="0")
