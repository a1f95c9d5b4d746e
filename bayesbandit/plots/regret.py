"""Regret curves of a study."""

import numpy as np
from matplotlib.axes import Axes

from bayesbandit.plots.labels import axes, plain_text
from bayesbandit.studies.measures import MEASURES
from bayesbandit.studies.study import Study

_BAND = 1.96


def plot_regret(
    study: Study, ax: Axes | None = None, *, measure: str = "regret", log_steps: bool = False
) -> Axes:
    """Each policy's mean with its 95% band, and the Lai-Robbins line where there is one.

    With `log_steps`, logarithmic regret is a straight line.
    """
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
    ax = axes(ax)
    lines, names = [], []
    for policy, curve in study.curves.groupby("policy", sort=False):
        steps, mean, band = curve["step"], curve[measure], _BAND * curve[f"{measure}_se"]
        lines += ax.plot(steps, mean)
        names.append(policy)
        colour = lines[-1].get_color()
        ax.fill_between(steps, mean - band, mean + band, color=colour, alpha=0.2, linewidth=0)
    if measure == "regret" and study.lai_robbins:
        # The bound is asymptotic: for close arms it lies far above every curve for a long time.
        bottom, top = ax.get_ylim()
        lines += ax.plot(steps, study.lai_robbins * np.log(steps), "k--", linewidth=1)
        names.append(f"Lai-Robbins: {study.lai_robbins:.3g} ln t")
        ax.set_ylim(bottom, min(ax.get_ylim()[1], 3 * top))
    discount = f" (discount {study.discount:g})" if "discounted" in measure else ""
    ax.set(xlabel="step", ylabel=measure.replace("_", " ") + discount)
    ax.set_xscale("log" if log_steps else "linear")
    ax.legend(lines, list(map(plain_text, names)))
    return ax
