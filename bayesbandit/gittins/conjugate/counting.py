"""What Beta-Bernoulli and Gamma-Poisson arms share: backward induction over counts.

Both posteriors have the mean `total / pulls`; a pull adds its reward to the one and 1 to the
other. A pass for one retirement reward visits only the band of totals between "stop" and "never
stop", which is about sqrt(pulls) wide, so it costs horizon^1.5. States that descend from one prior
share their passes.

Gittins, Glazebrook and Weber (2011), chapter 8.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesbandit.gittins.accuracy import horizon
from bayesbandit.gittins.calibration import Gains
from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.progress import progress_bar
from bayesbandit.models.arrays import Floats, Ints


class Pass(NamedTuple):
    """What is the same throughout a backward pass."""

    discount: float
    total: float
    pulls: float
    retirement: float
    rarity: float
    """Events less likely than exp(-rarity) are ignored."""
    levels: int


class Family(NamedTuple):
    variance: Callable[[Floats], Floats]
    """Of a reward with a given mean."""
    backward: Callable[[Pass, Ints, Ints, Floats], None]
    """Given states by the counts and the depths (ascending) that they lie beyond the pass's total
    and pulls, fills in their gains and times, [states, 2]."""


def count_gains(
    family: Family,
    total: Floats,
    pulls: Floats,
    sd: Floats,
    discount: float,
    loss: Floats,
    table: bool,
) -> Gains:
    """Gains that look far enough ahead to lower no index by more than `loss`.

    With `table`, all states lie whole numbers of rewards after the first, fewest first.
    """
    rarity = np.log(sd / loss).clip(0) + 2

    def gains(states: Ints, retirement: Floats) -> tuple[Floats, Floats]:
        order = np.argsort(retirement, kind="stable")
        states, trials = states[order], retirement[order]
        totals, seen = total[states], pulls[states]
        # What remains unknown near the boundary depends on the trial, not on the present mean.
        boundary_sd = np.sqrt(np.maximum(family.variance(trials), 0) / seen)
        steps = horizon(np.maximum(boundary_sd, sd[states]), seen, discount, loss[states])

        opens = np.concatenate([[True], (trials[1:] != trials[:-1]) | (not table)])
        starts, group = np.flatnonzero(opens), np.cumsum(opens) - 1
        least = np.minimum.reduceat(totals, starts)
        counts = np.rint(totals - least[group]).astype(np.int64)
        depths = np.rint(seen - seen[starts][group]).astype(np.int64)
        levels = np.maximum.reduceat(depths + steps, starts)
        rarest = np.maximum.reduceat(rarity[states], starts)
        passes = zip(least, seen[starts], trials[starts], rarest, levels, strict=True)

        found, ends = np.empty((len(states), 2)), [*starts[1:].tolist(), len(states)]
        with progress_bar(f"narrowing {len(states):,} indices", len(states)) as report:
            for own, settings in zip(map(slice, starts.tolist(), ends), passes, strict=True):
                family.backward(Pass(discount, *settings), counts[own], depths[own], found[own])
                report(own.stop)
        found[order] = found.copy()
        return found[:, 0], found[:, 1]

    return gains


@kernel
def never_stop(settings: Pass, depth: int, past: int, variance: float) -> float:
    """The count past which the arm all but surely never retires, by Bernstein's inequality.

    Either it is surely the better, or its lead is too large to be lost in the time that matters.
    A mistake costs less the further the level is `past` the last state asked for. `variance` is
    that of one reward.
    """
    seen, fading = settings.pulls + depth, 1 - settings.discount
    rarity = max(settings.rarity - fading * max(past, 0) / 2, 2.0)
    spread = variance * min(seen, 1 + rarity / (6 * fading))
    lead = math.sqrt(2 * rarity * spread) + 2 * rarity / 3
    return settings.retirement * seen + lead - settings.total
