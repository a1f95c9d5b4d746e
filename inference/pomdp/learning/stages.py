"""Take many episodes in growing parts, so that most tempering steps are cheap."""

from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.learning import leap
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.inference.smc.stream import Stream, Table
from bayesbandit.models.arrays import Floats

_FIRST_STEPS, _GROWTH = 500, 4
_NEAR = 0.05
"""The effective share of the particles above which tempering is quicker than a leap."""


def taken(
    sampler: Sampler, stream: Stream, rows: Floats, known: int, rng: np.random.Generator
) -> Stream:
    """`stream`, which holds `known` steps, after the episodes of `rows`."""
    target: Any = sampler.target
    lengths = np.array([len(target.episodes[int(row)]) for row in rows[:, 0]], np.int64)
    if len(rows) and leap.suits(target):
        whole = sampler.absorb(stream, Table(rows, np.ones(len(rows))).merged(), len(rows))
        if whole.effective_size > _NEAR * sampler.size and not whole.watch.due:
            return sampler.settle(whole, rng)
        if (leapt := leap.leap(sampler, whole, known + lengths.sum(), rng)) is not None:
            return leapt
    for part in _growing_parts(lengths, known, rng):
        table = Table(rows[part], np.ones(len(part))).merged()
        stream = sampler.settle(sampler.absorb(stream, table, len(part)), rng)
    return stream


def _growing_parts(lengths: Any, known: int, rng: np.random.Generator) -> list[Any]:
    """The episodes in random parts, each of which multiplies the steps so far by `_GROWTH`."""
    order = rng.permutation(len(lengths))
    totals, cuts = known + np.cumsum(lengths[order]), []
    size = (known + lengths.sum()) / _GROWTH
    while size >= max(_FIRST_STEPS, 2 * known):
        cuts.append(int(np.searchsorted(totals, size)))
        size /= _GROWTH
    return [part for part in np.split(order, cuts[::-1]) if len(part)]
