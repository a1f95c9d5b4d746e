"""Posterior predictive checks: do the rows look like those that the model makes?

All replicates come from one posterior draw (Johnson 2007; Gosselin 2011). Under the right model the
real rows are then one more of their kind, even where each arm has a single row; averaged over the
posterior they would look too good. The cost is that of sorting replicates x rows numbers.

Enough rows reject any model. So a statistic is flagged only if it is beyond that of every
replicate, and also so far from their median that it matters.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesbandit.inference.diagnostics.checks import Check
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Bools, Floats, Ints

_ZEROS, _SHAPE, _AVERAGE = 0.05, 0.05, 0.05
"""Gaps that matter: in the share of zeros, between distribution functions, and relative."""
_SPREAD, _OUTLIER, _SHAPE_RATIO = 1.2, 2.0, 1.5
"""Ratios that matter."""
_LARGEST = 1e100
"""Draws that have overflowed count as this, so that their sums stay finite."""
_MOST_FINDINGS = 3
_FEW_EVENTS = 15
"""Among so few clicks, the one or two that a flat prior adds would pass for a misfit."""


class Replicates(NamedTuple):
    """One observed site at some rows, and its draws [replicates, rows] given one posterior draw."""

    site: str
    arms: Ints
    observed: Floats
    simulated: Floats


class Misfit(NamedTuple):
    statistic: str
    observed: float
    expected: float
    flagged: bool
    finding: str
    remedy: str


def completed(values: Floats, censored: Bools, simulated: Floats) -> Floats:
    """`values`, each censored one replaced by a draw beyond it (Gelman et al. 2005)."""
    beyond = simulated > values
    first = simulated[beyond.argmax(axis=0), np.arange(len(values))]
    return np.where(censored & beyond.any(axis=0), first, values)


def predictive_check(sites: Sequence[Replicates], arm_names: Sequence[str]) -> Check:
    figures, flagged = {}, []
    for site in sites:
        prefix = f"{site.site} " if len(sites) > 1 else ""
        with np.errstate(all="ignore"):
            misfits = list(_misfits(site, arm_names))
        for misfit in misfits:
            figures[f"{prefix}{misfit.statistic}"] = float(misfit.observed)
            figures[f"{prefix}{misfit.statistic}, expected"] = float(misfit.expected)
            if misfit.flagged:
                where = f"In the site {site.site!r}: " if len(sites) > 1 else ""
                flagged.append(misfit._replace(finding=where + misfit.finding))
    if not flagged:
        finding = "Data simulated from the model match the real zeros, spread, shape and averages."
        return Check("fit", True, finding, "", figures)
    finding = " ".join(misfit.finding for misfit in flagged[:_MOST_FINDINGS])
    return Check("fit", False, finding, flagged[0].remedy, figures)


def _misfits(site: Replicates, names: Sequence[str]) -> Iterator[Misfit]:
    """Each statistic is taken of all data sets alike, the real one first."""
    data = np.empty((len(site.observed), 1 + len(site.simulated)))
    data[:, 0], data[:, 1:] = site.observed, site.simulated.T
    np.nan_to_num(data, copy=False).clip(-_LARGEST, _LARGEST, out=data)
    events, scatter, farthest, rank_steps = _statistics(data, data.argsort(axis=1))
    has_events = max(events[0], float(np.median(events[1:]))) > min(_FEW_EVENTS, len(data) / 10)
    yield _judge(
        "zeros",
        1 - events / len(data),
        lambda seen, usual: abs(seen - usual) > _ZEROS,
        "{0:.1%} of the values are zero, where the model expects {1:.1%}.",
        "Give zeros a chance of their own: use Revenue, a Hurdle, or NegativeBinomial for counts.",
    )
    yield _judge(
        "overall average",
        data.mean(axis=0),
        lambda seen, usual: (
            has_events and abs(seen - usual) > _AVERAGE * max(abs(usual), scatter[0])
        ),
        "The values average {0:.3g}, where the model expects {1:.3g}.",
        "If arms have few rows, give them a prior near that average, or let them share one as in "
        "HierarchicalClicks. Otherwise the likelihood cannot follow the data's mean.",
    )
    yield _judge(
        "spread",
        scatter,
        lambda seen, usual: has_events and max(seen / usual, usual / seen) > _SPREAD,
        "The values scatter by {0:.3g} on average, where the model expects {1:.3g}.",
        "Let the model learn its noise: leave noise_sd open, or use NegativeBinomial for counts.",
    )
    yield _judge(
        "outlier",
        farthest,
        lambda seen, usual: seen > _OUTLIER * usual,
        "A value lies {0:.3g} from its prediction, where the model expects at most {1:.3g}.",
        "Check the extreme rows; if they are real, use heavier tails, as in StudentT or Revenue.",
    )
    yield _judge(
        "shape",
        _distance_from_uniform(rank_steps),
        lambda seen, usual: seen > max(_SHAPE, _SHAPE_RATIO * usual),
        "The distribution has another shape than the model's: they differ by {0:.0%} of the rows, "
        "where chance explains {1:.0%}.",
        "See how in plot_predictive, and try other likelihoods with compare_models.",
    )
    yield _worst_average(data, site.arms, names)


def _judge(
    name: str, statistic: Floats, matters: Callable[[float, float], bool], text: str, remedy: str
) -> Misfit:
    seen, usual = statistic[0], np.median(statistic[1:])
    is_beyond = not statistic[1:].min() <= seen <= statistic[1:].max()
    flagged = bool(is_beyond and matters(seen, usual))
    return Misfit(name, seen, usual, flagged, text.format(seen, usual), remedy)


@kernel
def _statistics(data: Floats, order: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """Of each set in `data` [rows, sets], whose rows `order` sorts: how many values are not zero,
    their mean and their largest distance from the rows' medians, and the steps in the density of
    their ranks. Equal values share their ranks evenly (Czado, Gneiting and Held 2009)."""
    rows, sets = data.shape
    events, scatter, farthest = np.zeros(sets), np.zeros(sets), np.zeros(sets)
    steps = np.zeros((sets, sets + 1))
    for row in range(rows):
        values, ranked = data[row], order[row]
        median, first = values[ranked[sets // 2]], 0
        for end in range(1, sets + 1):
            if end == sets or values[ranked[end]] > values[ranked[first]]:
                share = 1 / (end - first)
                for rank in range(first, end):
                    steps[ranked[rank], first] += share
                    steps[ranked[rank], end] -= share
                first = end
        for each in range(sets):
            events[each] += values[each] != 0
            scatter[each] += abs(values[each] - median)
            farthest[each] = max(farthest[each], abs(values[each] - median))
    return events, scatter / rows, farthest, steps[:, :sets] / rows


def _distance_from_uniform(steps: Floats) -> Floats:
    """Kolmogorov's, of each set's ranks."""
    shares = steps.cumsum(axis=1).cumsum(axis=1)
    return np.abs(shares - np.arange(1, len(steps) + 1) / len(steps)).max(axis=1)


def _worst_average(data: Floats, arms: Ints, names: Sequence[str]) -> Misfit:
    present, places, counts = np.unique(arms, return_inverse=True, return_counts=True)
    averages = (sparse.csc_array((1 / counts[places], (places, np.arange(len(arms))))) @ data).T
    low, usual, high = np.quantile(averages[1:], [0.05, 0.5, 0.95], axis=0)
    gaps = np.abs(averages - usual)
    scores = np.where(high > low, gaps / (high - low), 0.0)
    arm = int(np.where(gaps[0] > _AVERAGE * np.abs(usual), scores[0], 0.0).argmax())
    seen, expected = averages[0, arm], usual[arm]
    return Misfit(
        "average",
        seen,
        expected,
        scores[0, arm] > scores[1:].max() and gaps[0, arm] > _AVERAGE * abs(expected),
        f"Arm {names[present[arm]]} averages {seen:.3g}, where the model expects {expected:.3g}.",
        "Widen the priors, or use a likelihood whose mean can follow each arm's data.",
    )
