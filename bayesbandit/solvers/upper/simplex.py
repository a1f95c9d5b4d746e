"""A small simplex method that writes a belief as the most valuable mixture of given points.

    maximise    sum of gain[j] w[j]  -  sum of penalty[s] overshoot[s]
    subject to  sum of w[j] point[j]  +  residual  -  overshoot  =  belief,   all three >= 0

A state's residual and overshoot share one slack variable, whose sign flips; a step passes such
flips while it still gains, as in Barrodale and Roberts (1973). The tableau holds only non-basic
columns, so a pivot costs states x (points offered + points in use). Its answer need not be optimal
or even feasible: the caller works out the bound from the weights alone.
"""

from dataclasses import dataclass

import numpy as np

from bayesbandit.inference.native.kernels import inner
from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Floats, Ints

MAX_POINTS = 64
MAX_COLUMNS = 2 * MAX_POINTS + 32

_PIVOT_TOLERANCE = 1e-9
_INFINITY = int(np.float64(np.inf).view(np.int64))
_MAX_FLIPS = 32  # in one step


@dataclass
class Simplex(Struct):
    """A variable is a point's label, 0 and up, or -1 - s for the slack of state s."""

    shape: Ints  # rows, columns, points in the basis
    table: Floats  # [columns, rows], packed
    values: Floats  # of the basic variables
    basic: Ints
    nonbasic: Ints
    gains: Floats  # reduced, by column
    signs: Floats
    penalties: Floats
    duals: Floats
    ratios: Floats
    point: Floats
    row_of: Ints  # the caller's map from a block's positions to rows; -1 between uses
    offers: Ints
    offer_scores: Floats
    row_bits: int

    @classmethod
    def empty(cls, rows: int) -> "Simplex":
        return cls(
            shape=np.zeros(16, np.int64),
            table=np.empty(MAX_COLUMNS * rows),
            values=np.zeros(rows),
            basic=np.zeros(rows, np.int64),
            nonbasic=np.zeros(MAX_COLUMNS, np.int64),
            gains=np.zeros(MAX_COLUMNS),
            signs=np.zeros(rows),
            penalties=np.zeros(rows),
            duals=np.zeros(rows),
            ratios=np.zeros(rows),
            point=np.zeros(rows),
            row_of=np.full(rows, -1, np.int64),
            offers=np.zeros(MAX_COLUMNS, np.int64),
            offer_scores=np.zeros(MAX_COLUMNS),
            row_bits=(1 << rows.bit_length()) - 1,
        )


@inner
def begin(lp: Simplex, rows: int) -> None:
    """Start with no points. The caller sets `values` to the belief, and `penalties`."""
    lp.shape[0], lp.shape[1], lp.shape[2] = rows, 0, 0
    for s in range(rows):
        lp.basic[s], lp.signs[s], lp.duals[s] = -1 - s, 1.0, 0.0


@inner
def offer(lp: Simplex, label: int, gain: float) -> None:
    """Add `lp.point` as a column."""
    rows, columns, point = lp.shape[0], lp.shape[1], lp.point
    column = lp.table[columns * rows :]
    for i in range(rows):
        s = -1 - lp.basic[i]
        column[i] = lp.signs[s] * point[s] if s >= 0 else 0.0
        gain -= lp.duals[i] * point[i]
    for j in range(lp.shape[2]):
        s = -1 - lp.nonbasic[j]
        if point[s] != 0:
            _add_multiple(column, lp.table[j * rows : (j + 1) * rows], lp.signs[s] * point[s])
    lp.nonbasic[columns], lp.gains[columns] = label, gain
    lp.shape[1] += 1


@inner
def optimise(lp: Simplex, tolerance: float, max_pivots: int) -> int:
    """Pivot while a column gains more than `tolerance`, then drop unused points and set `duals`.

    Returns the number of pivots.
    """
    rows, pivots = lp.shape[0], 0
    while pivots < max_pivots:
        entering = _entering(lp, tolerance)
        row = _leaving(lp, entering) if entering >= 0 else -1
        if row < 0:
            break
        _pivot(lp, row, entering)
        pivots += 1
    for i in range(rows):
        s = -1 - lp.basic[i]
        if s >= 0:
            lp.duals[s] = lp.penalties[s] if lp.signs[s] < 0 else 0.0
    kept = 0
    for j in range(lp.shape[1]):
        s = -1 - lp.nonbasic[j]
        if s >= 0:
            lp.duals[s] = lp.penalties[s] + lp.gains[j] if lp.signs[s] < 0 else -lp.gains[j]
            lp.nonbasic[kept], lp.gains[kept] = lp.nonbasic[j], lp.gains[j]
            source, target = lp.table[j * rows :], lp.table[kept * rows :]
            for i in range(rows if kept < j else 0):
                target[i] = source[i]
            kept += 1
    lp.shape[1] = kept
    return pivots


@inner
def _entering(lp: Simplex, tolerance: float) -> int:
    best, top = -1, tolerance
    for j in range(lp.shape[1]):
        gain, s = lp.gains[j], -1 - lp.nonbasic[j]
        if s >= 0:
            gain = max(gain, -gain - lp.penalties[s])
        elif lp.shape[2] >= MAX_POINTS:
            continue
        if gain > top:
            best, top = j, gain
    if best >= 0 and lp.gains[best] != top:
        column = lp.table[best * lp.shape[0] :]
        for i in range(lp.shape[0]):
            column[i] = -column[i]
        lp.gains[best] = top
        lp.signs[-1 - lp.nonbasic[best]] *= -1
    return best


@inner
def _leaving(lp: Simplex, entering: int) -> int:
    rows, values = lp.shape[0], lp.values
    column, keys = lp.table[entering * rows :], lp.ratios.view(np.int64)
    for i in range(rows):
        lp.ratios[i] = abs(values[i] / column[i]) if column[i] > _PIVOT_TOLERANCE else np.inf
    # With the row in a ratio's last bits, the least one is found by a minimum that vectorises.
    for i in range(rows):
        keys[i] = keys[i] & ~lp.row_bits | i
    row = -1
    for flips in range(_MAX_FLIPS + 1):
        least = _INFINITY
        for i in range(rows):
            least = min(least, keys[i])
        if least == _INFINITY:
            return -1
        row = least & lp.row_bits
        s = -1 - lp.basic[row]
        if s < 0 or flips == _MAX_FLIPS or lp.gains[entering] <= lp.penalties[s] * column[row]:
            break
        for j in range(lp.shape[1]):
            lp.gains[j] -= lp.penalties[s] * lp.table[j * rows + row]
            lp.table[j * rows + row] *= -1
        values[row], lp.signs[s], keys[row] = -values[row], -lp.signs[s], _INFINITY
    return row


@inner
def _pivot(lp: Simplex, row: int, entering: int) -> None:
    rows = lp.shape[0]
    column = lp.table[entering * rows : (entering + 1) * rows]
    scale = 1 / column[row]
    for i in range(rows):
        column[i] *= -scale
    column[row] = scale - 1
    gain = lp.gains[entering] * scale
    for j in range(lp.shape[1]):
        factor = lp.table[j * rows + row]
        if j != entering and factor != 0:
            _add_multiple(lp.table[j * rows :], column, factor)
            lp.gains[j] -= gain * factor
    _add_multiple(lp.values, column, lp.values[row])
    column[row], lp.gains[entering] = scale, -gain
    lp.shape[2] += np.int64(lp.nonbasic[entering] >= 0) - np.int64(lp.basic[row] >= 0)
    lp.basic[row], lp.nonbasic[entering] = lp.nonbasic[entering], lp.basic[row]


@inner
def _add_multiple(target: Floats, source: Floats, factor: float) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]
