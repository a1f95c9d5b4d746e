"""Plots of a model's checks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.diagnostics.calibration import BINS, Calibration
from bayesbandit.diagnostics.diagnosis import BanditDiagnosis
from bayesbandit.diagnostics.fit import Fit
from bayesbandit.diagnostics.replicates import replicate
from bayesbandit.inference.diagnostics.predictive import Replicates
from bayesbandit.inference.values import listed
from bayesbandit.models.arrays import Floats
from bayesbandit.plots.labels import axes, label, legend_beside

_BARS, _CURVES = 40, 9
_TALL = 20
"""A bar of so many times the usual height, such as revenue's zeros, would flatten the rest."""


def plot_predictive(
    checked: Bandit | BanditDiagnosis, ax: Axes | None = None, *, site: str | None = None
) -> Axes:
    """A histogram of the rows, over the range in which 95% of the model's own fall.

    Of several observed sites, the last is shown unless `site` names another.
    """
    sites = {each.site: each for each in _replicates(checked)}
    if (site := site or list(sites)[-1]) not in sites:
        raise ValueError(f"there is no site {site!r}: choose from {listed(sites)}")
    *_, observed, simulated = sites[site]
    edges, is_whole = _edges(observed, simulated)
    bars, span = len(edges) - 1, (edges[0], edges[-1])
    counts = np.array([np.histogram(x.clip(*span), bars, span)[0] for x in [observed, *simulated]])
    low, middle, high = np.quantile(counts[1:], [0.025, 0.5, 0.975], axis=0)
    ax, centres = axes(ax), (edges[1:] + edges[:-1]) / 2
    ax.stairs(middle, edges, fill=True, color="C0", alpha=0.2, label="model: typical")
    ax.stairs(high, edges, baseline=low, fill=True, color="C0", alpha=0.5, label="model: 95% range")
    seen = counts[0] > 0
    ax.plot(centres[seen], counts[0, seen], "ko", ms=4, label="data", clip_on=False)
    if is_whole:
        ax.locator_params("x", integer=True)
    if counts[0].max() > _TALL * np.median(counts[0, seen]):
        ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlabel=label(site), ylabel=f"rows, of {len(observed):,} compared", ylim=(0, None))
    legend_beside(ax, *ax.get_legend_handles_labels())
    return ax


def _replicates(checked: Bandit | BanditDiagnosis) -> Sequence[Replicates]:
    if isinstance(checked, Bandit):
        with checked.lock:
            return replicate(Fit(checked, draws=1))
    if not checked.replicates:
        raise ValueError(f"there is no predictive check to plot. {checked['fit'].finding}")
    return checked.replicates


def _edges(observed: Floats, simulated: Floats) -> tuple[Floats, bool]:
    """Bins over the data and the bulk of the model, and whether both are whole numbers."""
    bulk = np.nanquantile(simulated[:20], [0.002, 0.998], method="nearest")
    low, high = min(observed.min(), bulk[0]), max(observed.max(), bulk[1])
    is_whole = not (observed % 1).any() and not (simulated[0] % 1).any()
    if is_whole:
        width = np.ceil((high - low + 1) / _BARS)
        return np.arange(low - 0.5, high + width, width), True
    return np.histogram_bin_edges([low, high], _BARS), False


def plot_calibration(calibration: Calibration, ax: Axes | None = None) -> Axes:
    """How far each quantity's ranks are from uniform. Those of a calibrated model stay in the band.

    An arch is a biased posterior; up and then down is one too narrow, and the reverse too wide.
    """
    ax, runs, levels = axes(ax), len(calibration.ranks), np.arange(BINS + 1) / BINS

    def excess(counts: Floats) -> Floats:
        return np.pad(counts / runs - levels[1:-1], 1)

    low, high = map(excess, calibration.band())
    band = ax.fill_between(levels, low, high, color="0.9")
    curves = np.array([excess(counts) for counts in calibration.counts()])
    named = np.sort(np.argsort(-np.abs(curves).max(axis=1))[:_CURVES])
    ax.plot(levels, np.delete(curves, named, axis=0).T, color="0.7", lw=0.6)
    lines = [ax.plot(levels, curves[index], color=f"C{n}")[0] for n, index in enumerate(named)]
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    verdict = "calibrated" if calibration.ok else "not calibrated"
    ax.set(xlim=(0, 1), xlabel="posterior quantile", title=f"{verdict} in {runs:,} runs")
    ax.set_ylabel("excess of true values below it")
    legend_beside(ax, [band, *lines], ["chance", *calibration.ranks.columns[named]])
    return ax
