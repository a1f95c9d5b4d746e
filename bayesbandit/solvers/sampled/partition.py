"""Group sampled states or observations into cells whose members behave alike.

A regression tree (Breiman et al. 1984), grown best split first on histograms: a level of it costs
samples x columns x targets. Columns that predict nothing are never split, however many there are.
"""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats, Ints

_THRESHOLDS = 1023
_LEAST_MEMBERS = 8
_BLOCK = 256
# A split of pure noise seldom removes more than this many samples' worth of variance.
_SIGNIFICANT = 14.0


@dataclass(frozen=True)
class Partition:
    """Split k sends a point to `children[k, int(point[columns[k]] > thresholds[k])]`.

    A child is a later split, or ~cell. Cells are numbered from left to right.
    """

    columns: Ints
    thresholds: Floats
    children: Ints
    gains: Floats

    def __post_init__(self) -> None:
        # The kernel checks no index, and these arrays may come from a file.
        splits = np.arange(len(self.columns))[:, None]
        if not (
            self.children.shape == (len(splits), 2)
            and self.thresholds.shape == (len(splits),)
            and (self.columns >= 0).all()
            and ((self.children < 0) | (self.children > splits)).all()
            and (np.maximum(self.children, ~self.children - 1) < len(splits)).all()
        ):
            raise ValueError("the arrays of this partition do not fit each other")

    def __len__(self) -> int:
        return len(self.columns) + 1

    def __call__(self, points: Floats) -> Ints:
        """The cell of each row."""
        if not len(self.columns):
            return np.zeros(len(points), np.int64)
        if points.ndim != 2 or points.shape[1] <= self.columns.max():
            raise ValueError("these states or observations are not of the model that was solved")
        return _descend(self.columns, self.thresholds, self.children, np.ascontiguousarray(points))


def grow(points: Floats, targets: Floats, cells: int, noisy: bool) -> Partition:
    """At most `cells` cells of `points`, within which `targets` vary least.

    If the targets are `noisy`, only splits that noise would not explain are made.
    """
    if not len(points):
        return Partition(np.empty(0, np.int64), np.empty(0), _with_cells([]), np.empty(0))
    edges = [_edges(column) for column in points.T]
    codes = np.array(
        [np.searchsorted(*pair) for pair in zip(edges, points.T, strict=True)], np.int16
    )
    sizes = np.array([len(each) + 1 for each in edges])
    targets = np.ascontiguousarray(targets - targets.mean(axis=0))
    least_gain = 1e-12 * (targets**2).sum()
    splits: list[tuple[int, float, float]] = []
    children: list[list[int]] = []
    waiting: list[Any] = []

    def consider(rows: Ints, parent: int, side: int) -> None:
        gain, column, code, variance = _best_split(codes, sizes, targets, rows)
        if gain > max(least_gain, noisy * _SIGNIFICANT * variance):
            heapq.heappush(waiting, (-gain, parent, side, column, code, rows))

    consider(np.arange(len(points)), -1, 0)
    while waiting and len(splits) + 1 < cells:
        loss, parent, side, column, code, rows = heapq.heappop(waiting)
        if parent >= 0:
            children[parent][side] = len(splits)
        splits.append((column, edges[column][code], -loss))
        children.append([-1, -1])
        goes_right = codes[column, rows] > code
        consider(rows[~goes_right], len(splits) - 1, 0)
        consider(rows[goes_right], len(splits) - 1, 1)
    columns, thresholds, gains = np.array(splits).reshape(-1, 3).T.copy()
    return Partition(columns.astype(np.int64), thresholds, _with_cells(children), gains)


def cell_means(cells: Ints, values: Floats, count: int) -> Floats:
    """[count, columns of `values`]; 0 for a cell without members."""
    sums = np.array([np.bincount(cells, column, count) for column in values.T]).T
    return sums / np.maximum(np.bincount(cells, minlength=count), 1)[:, None]


def principal(values: Floats, most: int) -> Floats:
    """The axes [columns, at most `most`] along which the rows vary most."""
    if values.shape[1] <= most:
        return np.eye(values.shape[1])
    centred = values - values.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, -most:]


def _edges(column: Floats) -> Floats:
    """Thresholds between neighbouring values, at evenly spaced ranks."""
    ordered = np.sort(column)
    below = np.unique(ordered[np.linspace(0, len(ordered) - 1, _THRESHOLDS).astype(int)])[:-1]
    return (below + ordered[np.searchsorted(ordered, below, side="right")]) / 2


def _with_cells(children: list[list[int]]) -> Ints:
    """Number the leaves from left to right."""
    waiting, cell = [(0, 1), (0, 0)] * bool(children), 0
    while waiting:
        split, side = waiting.pop()
        if (child := children[split][side]) >= 0:
            waiting += [(child, 1), (child, 0)]
        else:
            children[split][side], cell = ~cell, cell + 1
    return np.array(children, np.int64).reshape(-1, 2)


@kernel(fastmath=True)
def _best_split(
    codes: Any, sizes: Ints, targets: Floats, rows: Ints
) -> tuple[float, int, int, float]:
    """The fall in squared error, the column, the last code on the left, and the rows' variance."""
    width = targets.shape[1]
    total, squares = np.zeros(width), 0.0
    for row in rows:
        for j in range(width):
            total[j] += targets[row, j]
            squares += targets[row, j] ** 2
    mean = total / len(rows)
    best, best_column, best_code = 0.0, 0, 0
    for column in range(len(sizes)):
        sums, counts = np.zeros((sizes[column], width)), np.zeros(sizes[column], np.int64)
        for row in rows:
            counts[codes[column, row]] += 1
            for j in range(width):
                sums[codes[column, row], j] += targets[row, j]
        left, members = np.zeros(width), 0
        for code in range(sizes[column] - 1):
            if counts[code] == 0:
                continue
            members += counts[code]
            excess = 0.0
            for j in range(width):
                left[j] += sums[code, j]
                excess += (left[j] - members * mean[j]) ** 2
            if min(members, len(rows) - members) >= _LEAST_MEMBERS:
                gain = excess * len(rows) / (members * (len(rows) - members))
                if gain > best:
                    best, best_column, best_code = gain, column, code
    return best, best_column, best_code, squares / len(rows) - (mean**2).sum()


@kernel
def _descend(columns: Ints, thresholds: Floats, children: Ints, points: Floats) -> Ints:
    """A block of points goes down a level at a time, so that none waits for its last look-up."""
    nodes, going = np.zeros(len(points), np.int64), np.empty(_BLOCK, np.uint64)
    for first in range(0, len(points), _BLOCK):
        count = min(_BLOCK, len(points) - first)
        for at in range(count):
            going[at] = first + at
        while count:
            kept = np.uint64(0)
            for at in range(count):
                point = going[kept] = going[at]
                split = np.uint64(nodes[point])
                is_above = points[point, np.uint64(columns[split])] > thresholds[split]
                child = nodes[point] = children[split, np.uint64(is_above)]
                kept += np.uint64(child >= 0)
            count = int(np.int64(kept))
    return ~nodes
