"""A bandit's arms: where they stand, and how they got there."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter
from scipy.ndimage import gaussian_filter1d

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.clock import Clock
from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.progress import progress_bar
from bayesbandit.inference.rows import Rows
from bayesbandit.models.arrays import Bools, Floats, Ints
from bayesbandit.plots.labels import axes, label, legend_beside
from bayesbandit.policies.selection import inclusion
from bayesbandit.policies.situation import read_values

_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
_OTHERS = "0.75"
"""Grey, which is why the grey C7 is no arm's colour."""
RIDGES = 15
_BINS, _SMOOTHING = 120, 4
"""Of a ridge's histogram, and its blur in bins."""
_POINTS = 40
_FEWEST_IN_A_STRETCH = 20
_RIDGE_DRAWS, _POINT_DRAWS = 10_000, 2000
_MANY_ARMS = 200
"""Beyond this the draws of each arm are cut in proportion, down to a fifth."""


class _Standing(NamedTuple):
    values: Floats
    """[draws, arms]"""
    p_best: Floats
    """Among the `active` arms, as in the summary."""
    active: Bools | None
    ranking: Ints


def plot_posteriors(bandit: Bandit, ax: Axes | None = None, *, features: Any = None) -> Axes:
    """The posterior of each arm's value with its median and 95% interval; of many, the best 15."""
    with bandit.lock:
        names, now = bandit.arms, _standing(bandit, _context(bandit, features))
    values, ranking = now.values, now.ranking
    ax = axes(ax)
    colours = dict(zip(_leaders(ranking).tolist(), _COLOURS, strict=False))
    shown = sorted(ranking[:RIDGES].tolist(), key=lambda arm: np.median(values[:, arm]))
    for height, arm in enumerate(shown):
        _plot_ridge(ax, values[:, arm], height, colours.get(arm, "0.5"))
    notes = ["" if now.active is None or now.active[arm] else " (retired)" for arm in shown]
    ax.set_yticks(
        range(len(shown)), [label(names[a]) + n for a, n in zip(shown, notes, strict=True)]
    )
    some = f" (the {len(shown)} likeliest best of {len(names):,})" * (len(shown) < len(names))
    ax.set_xlabel(f"value, with median and 95% interval{some}")
    return ax


def _plot_ridge(ax: Axes, draws: Floats, height: int, colour: str) -> None:
    lower, middle, upper = np.quantile(draws, [0.025, 0.5, 0.975])
    margin = 0.35 * (upper - lower)
    span = max(draws.min(), lower - margin), min(draws.max(), upper + margin)
    counts, edges = np.histogram(draws, _BINS, span)
    density = gaussian_filter1d(counts.astype(float), _SMOOTHING)
    outline = height + 0.8 * density / density.max()
    ax.fill_between((edges[1:] + edges[:-1]) / 2, height, outline, color=colour, alpha=0.4, lw=0)
    ax.plot([lower, upper], [height, height], color=colour, lw=3)
    ax.plot(middle, height, "o", color=colour, mec="white", ms=8)


def plot_p_best(bandit: Bandit, ax: Axes | None = None, *, features: Any = None) -> Axes:
    """Each arm's chance of being the best, as the rows came in. Where it peaks is no time to
    stop: see `Bandit.should_stop`."""
    with bandit.lock:
        rows, context, clock = _rows(bandit), _context(bandit, features), copy.copy(bandit.clock)
        arms, arm_features, now = bandit.arms, bandit.arm_features, _standing(bandit, context)
    ends, rng = _ends(len(rows), 1), np.random.default_rng(0)
    posterior, chances = make_posterior(bandit.model, len(arms), arm_features), []
    with progress_bar("refitting along the rows", len(ends)) as report:
        for _ in _learning(posterior, rows, ends[:-1], clock):
            draw = partial(posterior.draw_values, _fewer(_POINT_DRAWS, len(arms)), context, rng)
            chances.append(_p_best(posterior, context, now.active, draw))
            report(len(chances))
    names, curves, colours = _series(arms, np.array([*chances, now.p_best]), _leaders(now.ranking))
    ax = axes(ax)
    lines = [
        ax.plot(ends, y, color=c, lw=2, clip_on=False)[0]
        for y, c in zip(curves, colours, strict=True)
    ]
    return _finish(ax, lines, names, len(rows), "chance of being the best")


def _learning(posterior: Posterior, rows: Rows, ends: Ints, clock: Clock) -> Iterator[None]:
    """Give `posterior` the rows, and pause at each of `ends`."""
    then = rows.time[0]
    for start, end in itertools.pairwise([0, *ends]):
        part = rows[start:end]
        # Under drift the weights are as of now, and each moment needs its own.
        before, then = then, max(then, part.time.max())
        if clock.half_life is not None:
            posterior.decay(clock.left(then - before))
        posterior.update(replace(part, weight=part.weight / clock.left((clock.now or 0.0) - then)))
        yield


def plot_allocation(bandit: Bandit, ax: Axes | None = None) -> Axes:
    """Each arm's share of the tries, in stretches of the rows; of many, the most tried."""
    with bandit.lock:
        rows, arms, most_tried = _rows(bandit), bandit.arms, np.argsort(-bandit.tries)
    ends, n_arms = _ends(len(rows), _FEWEST_IN_A_STRETCH), len(arms)
    tries = rows.weight * rows.columns.get("trials", 1.0)
    stretch = np.searchsorted(ends, np.arange(len(rows)), side="right")
    totals = np.bincount(stretch * n_arms + rows.arm, tries, len(ends) * n_arms).reshape(-1, n_arms)
    shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    names, curves, colours = _series(arms, np.vstack([shares[:1], shares]), _leaders(most_tried))
    ax = axes(ax)
    areas = ax.stackplot([0, *ends], curves, colors=colours, step="pre", alpha=0.8, lw=0)
    return _finish(ax, areas, names, len(rows), "share of the tries")


def _context(bandit: Bandit, features: Any) -> Floats | None:
    if (context := bandit.context(features)) is None and bandit.posterior.contextual:
        raise ValueError("the model is contextual: give the features to compare the arms for")
    return context


def _standing(bandit: Bandit, context: Floats | None) -> _Standing:
    """From the summary's own draws, so that it and the colours of all plots agree."""
    posterior, rng = bandit.posterior, bandit.state.view(None, optional=True).rng
    values = read_values(posterior, _fewer(_RIDGE_DRAWS, posterior.n_arms), context, rng)
    p_best = _p_best(posterior, context, active := bandit.state.arms.active, lambda: values)
    return _Standing(values, p_best, active, np.lexsort((-values.mean(axis=0), -p_best.round(4))))


def _fewer(draws: int, n_arms: int) -> int:
    return int(draws * np.clip(_MANY_ARMS / n_arms, 0.2, 1))


def _p_best(
    posterior: Posterior, context: Floats | None, active: Bools | None, draw: Callable[[], Floats]
) -> Floats:
    if (
        isinstance(posterior, ExactPosterior)
        and posterior.independent
        and (contest := posterior.marginals(context).contest(active))
    ):
        return contest.chances
    values = draw()
    return inclusion(values, np.full(len(values), 1 / len(values)), 1, active)


def _leaders(ranking: Ints) -> Ints:
    """The arms that get a colour, in their own order."""
    return np.sort(ranking[: len(_COLOURS)])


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
    ax.locator_params("x", integer=True, nbins=6)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend_beside(ax, handles, names)
    return ax
