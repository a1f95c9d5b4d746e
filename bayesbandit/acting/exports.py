"""Policies in the formats of APPL and of pomdp-solve."""

from collections.abc import Iterator

import numpy as np

from bayesbandit.inference.archive import PathLike, replacing
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.solution import Solution

Part = tuple[int, Ints, Floats, Ints]
"""A visible label; places within it [n]; the vectors' values there [k, n]; their actions [k]."""


def write_alpha(solution: Solution, path: PathLike, step: int = 0) -> None:
    """Write pomdp-solve's .alpha file: each vector's action number, then its values."""
    vectors = solution.vectors(step)
    with replacing(path) as file:
        for states, values, actions in vectors.blocks():
            rows = _rows(vectors.floor, vectors.n_states, states, values)
            for action, row in zip(actions, rows, strict=True):
                file.write(f"{action}\n{row}\n\n".encode())


def write_policy_xml(solution: Solution, path: PathLike, step: int = 0, flat: bool = False) -> None:
    """Write the policy file that APPL's pomdpsim and pomdpeval read.

    As APPL expects of a .pomdpx model, vectors are listed by the value of the fully observed
    variables, and span the others. With `flat` they span all states, to go with a .pomdp file.
    """
    vectors, labels = solution.vectors(step), solution.model.visible
    sizes = np.bincount(labels)
    if flat or sizes.min() < sizes.max():
        labels, sizes = np.zeros_like(labels), np.array([len(labels)])
    parts = sorted(_by_label(vectors, labels, sizes[0]), key=lambda part: part[0])
    head = (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<Policy version="0.1" type="value">\n'
        f'<AlphaVector vectorLength="{sizes[0]}" numObsValue="{len(sizes)}" '
        f'numVectors="{sum(len(part[3]) for part in parts)}">\n'
    )
    with replacing(path) as file:
        file.write(head.encode())
        for label, places, values, actions in parts:
            rows = _rows(vectors.floor, sizes[0], places, values)
            for action, row in zip(actions, rows, strict=True):
                line = f'<Vector action="{action}" obsValue="{label}">{row} </Vector>\n'
                file.write(line.encode())
        file.write(b"</AlphaVector>\n</Policy>\n")


def _by_label(vectors: AlphaVectors, labels: Ints, size: int) -> Iterator[Part]:
    """Cut the vectors by label. A label that none covers gets the floor, as APPL needs one."""
    place = np.empty_like(labels)
    place[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % size
    uncovered = set(range(len(labels) // size))
    for states, values, actions in vectors.blocks():
        present = np.unique(labels[states]).tolist()
        for label in present:
            inside = labels[states] == label if len(present) > 1 else slice(None)
            yield label, place[states[inside]], values[:, inside], actions
        uncovered.difference_update(present)
    for label in uncovered:
        yield label, np.zeros(0, np.int64), np.zeros((1, 0)), vectors.actions[:1]


def _rows(floor: float, length: int, places: Ints, values: Floats) -> Iterator[str]:
    """Each vector as text: its `values` at `places`, and the floor elsewhere."""
    cells = np.full(length, repr(floor), object)
    cells[places] = "%r"
    template = " ".join(cells)
    order = np.argsort(places)
    return (template % tuple(vector[order].tolist()) for vector in values)
