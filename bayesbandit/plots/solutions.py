"""Plots of a solved POMDP."""

import numpy as np
from matplotlib.axes import Axes

from bayesbandit.plots.labels import axes, label
from bayesbandit.solvers.solution import Solution

_BELIEFS = 2001
_LONG_RUN = 30
"""In times the first entry's seconds: from there, time is on a log scale."""


def plot_bounds(solution: Solution, ax: Axes | None = None) -> Axes:
    """The lower and upper bounds at the start, against solving time."""
    ax = axes(ax)
    seconds, lower, upper = solution.history.T
    ax.fill_between(seconds, lower, upper, step="post", color="0.9")
    for name, bound in ("upper", upper), ("lower", lower):
        ax.step(seconds, bound, where="post", label=f"{name} bound: {bound[-1]:.6g}")
    if seconds[-1] > _LONG_RUN * seconds[0] > 0:
        ax.set_xscale("log")
    title = f"{solution.method}: gap {solution.gap:.3g} ({solution.stopped})"
    ax.set(xlabel="seconds", ylabel="value at the start", title=title)
    ax.legend()
    return ax


def plot_alphas(solution: Solution, ax: Axes | None = None, step: int = 0) -> Axes:
    """The alpha vectors of a two-state problem by action, with their upper envelope in bold."""
    model, vectors = solution.model, solution.vectors(step)
    states = np.flatnonzero(~model.terminal)
    if len(states) != 2:
        raise ValueError(
            f"alpha vectors can be drawn for 2 states, and this model has {len(states)}"
        )
    ax = axes(ax)
    alphas, chance = vectors.dense()[:, states], np.linspace(0, 1, _BELIEFS)
    values = alphas @ np.array([1 - chance, chance])
    envelope, best = values.max(axis=0), vectors.actions[values.argmax(axis=0)]
    lines, actions = [], np.unique(vectors.actions)
    for action in actions:
        colour = f"C{action}"
        ax.plot([0, 1], alphas[vectors.actions == action].T, color=colour, lw=0.8, alpha=0.45)
        lines += ax.plot(chance, np.where(best == action, envelope, np.nan), color=colour, lw=3)
    # Steep vectors would otherwise squash the envelope into a flat line.
    span = np.ptp(envelope) or np.ptp(alphas) or 1.0
    ax.set(xlim=(0, 1), ylim=(envelope.min() - span, envelope.max() + span / 4), ylabel="value")
    ax.set_xlabel(f"probability of state {label(model.states[states[1]])}")
    ax.legend(lines, [label(model.actions[action]) for action in actions], title="action")
    return ax
