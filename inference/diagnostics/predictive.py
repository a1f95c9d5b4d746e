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

from bayesbandit.inference.diagnostics.checks import Check
from bayesbandit.models.arrays import Bools, Floats, Ints

_ZEROS, _SHAPE, _AVERAGE = 0.05, 0.05, 0.05
"""Gaps that matter: in the share of zeros, between distribution functions, and relative."""
_SPREAD, _OUTLIER = 1.2, 2.0
"""Ratios that matter."""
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
    finding = " ".join(misfit.finding for misfit in flagged[:3])
    return Check("fit", False, finding, flagged[0].remedy, figures)


def _misfits(site: Replicates, names: Sequence[str]) -> Iterator[Misfit]:
    """Each statistic is taken of all data sets alike, the real one first."""
    data = np.clip(np.nan_to_num(np.vstack([site.observed, site.simulated])), -1e100, 1e100)
    zeros = (data == 0).mean(axis=1)
    yield _judge(
        "zeros",
        zeros,
        lambda seen, usual: abs(seen - usual) > _ZEROS,
        "{0:.1%} of the values are zero, where the model expects {1:.1%}.",
        "Give zeros a chance of their own: use Revenue, a Hurdle, or NegativeBinomial for counts.",
    )
    distances = np.abs(data - np.median(data, axis=0))
    events = (data != 0).sum(axis=1)
    has_events = max(events[0], np.median(events[1:])) > min(_FEW_EVENTS, data.shape[1] / 10)
    yield _judge(
        "overall average",
        data.mean(axis=1),
        lambda seen, usual: (
            has_events and abs(seen - usual) > _AVERAGE * max(abs(usual), distances[0].mean())
        ),
        "The values average {0:.3g}, where the model expects {1:.3g}.",
        "If arms have few rows, give them a prior near that average, or let them share one as in "
        "HierarchicalClicks. Otherwise the likelihood cannot follow the data's mean.",
    )
    yield _judge(
        "spread",
        distances.mean(axis=1),
        lambda seen, usual: has_events and max(seen / usual, usual / seen) > _SPREAD,
        "The values scatter by {0:.3g} on average, where the model expects {1:.3g}.",
        "Let the model learn its noise: leave noise_sd open, or use NegativeBinomial for counts.",
    )
    yield _judge(
        "outlier",
        distances.max(axis=1),
        lambda seen, usual: seen > _OUTLIER * usual,
        "A value lies {0:.3g} from its prediction, where the model expects at most {1:.3g}.",
        "Check the extreme rows; if they are real, use heavier tails, as in StudentT or Revenue.",
    )
    yield _judge(
        "shape",
        _rank_distances(data),
        lambda seen, usual: seen > max(_SHAPE, 1.5 * usual),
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


def _rank_distances(data: Floats) -> Floats:
    """For each data set, Kolmogorov's distance from uniform of its rows' ranks among all sets.

    Equal values share their ranks evenly (Czado, Gneiting and Held 2009).
    """
    sets, rows = data.shape
    holders = data.T.argsort(axis=1)
    is_first = np.diff(np.take_along_axis(data.T, holders, 1), prepend=-np.inf).ravel() > 0
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=data.size)
    # A value adds 1 / ties to its holder's density of ranks, from its lowest to its highest.
    lowest, ties = np.repeat(firsts % sets, ties), np.repeat(ties, ties)
    cells, size = holders.ravel() * (sets + 1) + lowest, sets * (sets + 1)
    changes = np.bincount(cells, 1 / ties, size) - np.bincount(cells + ties, 1 / ties, size)
    shares = changes.reshape(sets, -1)[:, :-1].cumsum(axis=1).cumsum(axis=1) / rows
    return np.abs(shares - np.arange(1, sets + 1) / sets).max(axis=1)


def _worst_average(data: Floats, arms: Ints, names: Sequence[str]) -> Misfit:
    present, counts = np.unique(arms, return_counts=True)
    averages = np.array([np.bincount(arms, each)[present] for each in data]) / counts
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
