"""A bandit's arms: where they stand, and how they got there."""

import copy
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter
from scipy.ndimage import gaussian_filter1d

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.plots.labels import axes, label, legend_beside
from bayesbandit.policies.selection import inclusion
from bayesbandit.policies.situation import read_values

_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
_OTHERS = "0.75"
_RIDGES, _POINTS, _DRAWS = 15, 40, 2000


def plot_posteriors(bandit: Bandit, ax: Axes | None = None, *, features: Any = None) -> Axes:
    """The posterior of each arm's value with its median and 95% interval; of many, the best 15."""
    ax, values = axes(ax), _values(bandit, features, 5 * _DRAWS)
    colours = dict(zip(_leaders(values).tolist(), _COLOURS, strict=False))
    lower, middle, upper = np.quantile(values, [0.025, 0.5, 0.975], axis=0)
    likeliest = _ranking(values)[:_RIDGES]
    shown = likeliest[np.argsort(middle[likeliest])]
    for height, arm in enumerate(shown.tolist()):
        colour, margin = colours.get(arm, "0.5"), 0.35 * (upper[arm] - lower[arm])
        low, high = values[:, arm].min(), values[:, arm].max()
        span = max(low, lower[arm] - margin), min(high, upper[arm] + margin)
        counts, edges = np.histogram(values[:, arm], 120, span)
        density = gaussian_filter1d(counts.astype(float), 4)
        outline = height + 0.8 * density / density.max()
        ax.fill_between(
            (edges[1:] + edges[:-1]) / 2, height, outline, color=colour, alpha=0.4, lw=0
        )
        ax.plot([lower[arm], upper[arm]], [height, height], color=colour, lw=3)
        ax.plot(middle[arm], height, "o", color=colour, mec="white", ms=8)
    names = bandit.arms
    ax.set_yticks(range(len(shown)), [label(names[arm]) for arm in shown])
    some = f" (the {len(shown)} likeliest best of {len(names):,})" * (len(shown) < len(names))
    ax.set_xlabel(f"value, with median and 95% interval{some}")
    return ax


def plot_p_best(bandit: Bandit, ax: Axes | None = None, *, features: Any = None) -> Axes:
    """Each arm's chance of being the best, as the rows came in. Where it peaks is no time to
    stop: see `Bandit.should_stop`."""
    with bandit.lock:
        rows, context, clock = _rows(bandit), bandit.context(features), copy.copy(bandit.clock)
        arms, arm_features = bandit.arms, bandit.arm_features
        leaders = _leaders(_values(bandit, features, _DRAWS))
    posterior = make_posterior(bandit.model, len(arms), arm_features)
    ends, rng, chances, then = _ends(len(rows), 1), np.random.default_rng(0), [], rows.time[0]
    with progress_bar("refitting along the rows", len(ends)) as report:
        for part in map(rows.__getitem__, np.split(np.arange(len(rows)), ends[:-1])):
            # Under drift the weights are as of now, and each moment needs its own.
            before, then = then, max(then, part.time.max())
            if clock.half_life is not None:
                posterior.decay(clock.left(then - before))
            weight = part.weight / clock.left((clock.now or 0.0) - then)
            posterior.update(Rows(part.arm, part.columns, weight, part.time))
            draws = read_values(posterior, _DRAWS, context, rng)
            chances.append(inclusion(draws, np.full(_DRAWS, 1 / _DRAWS), 1))
            report(len(chances))
    names, curves, colours = _series(arms, np.array(chances), leaders)
    ax = axes(ax)
    lines = [
        ax.plot(ends, y, color=c, lw=2, clip_on=False)[0]
        for y, c in zip(curves, colours, strict=True)
    ]
    return _finish(ax, lines, names, len(rows), "chance of being the best")


def plot_allocation(bandit: Bandit, ax: Axes | None = None) -> Axes:
    """Each arm's share of the tries, in stretches of the rows; of many, the most tried."""
    with bandit.lock:
        rows, arms, most_tried = _rows(bandit), bandit.arms, np.argsort(-bandit.tries)
    leaders, ends, n_arms = np.sort(most_tried[: len(_COLOURS)]), _ends(len(rows), 20), len(arms)
    tries = rows.weight * rows.columns.get("trials", 1.0)
    stretch = np.searchsorted(ends, np.arange(len(rows)), side="right")
    totals = np.bincount(stretch * n_arms + rows.arm, tries, len(ends) * n_arms).reshape(-1, n_arms)
    shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    names, curves, colours = _series(arms, np.vstack([shares[:1], shares]), leaders)
    ax = axes(ax)
    areas = ax.stackplot([0, *ends], curves, colors=colours, step="pre", alpha=0.8, lw=0)
    return _finish(ax, areas, names, len(rows), "share of the tries")


def _values(bandit: Bandit, features: Any, count: int) -> Floats:
    if "value" not in (draws := bandit.draws(count, features)):
        raise ValueError("the model is contextual: give the features to compare the arms for")
    return draws["value"]


def _ranking(values: Floats) -> Ints:
    wins = np.bincount(values[:_DRAWS].argmax(axis=1), minlength=values.shape[1])
    return np.lexsort((-np.median(values[:_DRAWS], axis=0), -wins))


def _leaders(values: Floats) -> Ints:
    """The arms that get a colour, in their own order, so that all the plots agree."""
    return np.sort(_ranking(values)[: len(_COLOURS)])


def _rows(bandit: Bandit) -> Rows:
    if not len(rows := bandit.rows()):
        raise ValueError("the bandit has no rows yet, so there is no history to plot")
    return rows


def _ends(count: int, shortest: int) -> Ints:
    points = int(np.clip(count // shortest, 1, _POINTS))
    return np.arange(1, points + 1) * count // points


def _series(arms: list[Any], shares: Floats, leaders: Ints) -> tuple[list[Any], Floats, list[str]]:
    """Names, curves and colours of the leaders, and of all the other arms together."""
    curves = shares[:, leaders].T
    names, colours = [arms[arm] for arm in leaders], list(_COLOURS[: len(leaders)])
    if not (others := len(arms) - len(leaders)):
        return names, curves, colours
    rest = shares.sum(axis=1) - curves.sum(axis=0)
    return [*names, f"{others:,} more"], np.vstack([curves, rest]), [*colours, _OTHERS]


def _finish(ax: Axes, handles: Any, names: list[Any], rows: int, quantity: str) -> Axes:
    ax.set(xlim=(0, rows), ylim=(0, 1), xlabel="rows so far", ylabel=quantity)
    ax.xaxis.get_major_locator().set_params(integer=True, nbins=6)  # type: ignore[call-arg]
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_beside(ax, handles, names)
    return ax
