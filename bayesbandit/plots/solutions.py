"""Plots of a solved POMDP."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from bayesbandit.solvers.solution import Solution

_BELIEFS = 2001


def plot_bounds(solution: Solution, ax: Axes | None = None) -> Axes:
    """The lower and upper bounds at the start, against solving time."""
    ax = ax or pyplot.subplots(layout="constrained")[1]
    seconds, lower, upper = solution.history.T
    ax.fill_between(seconds, lower, upper, step="post", color="0.9")
    for name, bound in ("upper", upper), ("lower", lower):
        ax.step(seconds, bound, where="post", label=f"{name} bound: {bound[-1]:.6g}")
    if seconds[-1] > 30 * seconds[0] > 0:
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
    ax = ax or pyplot.subplots(layout="constrained")[1]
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
    ax.set_xlabel(f"probability of state {model.states[states[1]]}", parse_math=False)
    legend = ax.legend(lines, [str(model.actions[action]) for action in actions], title="action")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax
