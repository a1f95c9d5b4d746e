"""A belief over time."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesbandit.inference.pomdp import Belief
from bayesbandit.inference.values import listed
from bayesbandit.models.arrays import Floats
from bayesbandit.plots.labels import axes, label, legend_beside

_LINES, _NAMED_ROWS, _MAP_ROWS = 6, 25, 2000
"""The most values shown as lines; beyond, as a map, the most that are named and that are drawn."""
_MARKED_STEPS = 50
_BAND = (0.05, 0.95)


def plot_beliefs(
    beliefs: Iterable[Belief], ax: Axes | None = None, *, field: str | None = None
) -> Axes:
    """The beliefs of an episode, step by step.

    A finite state shows as each value's probability. A continuous one, or one of several parts,
    shows as means with 90% bands; `field` picks one part, such as "position" or "rocks[2]".
    """
    if not (beliefs := list(beliefs)):
        raise ValueError("there are no beliefs to plot")
    parts, probs = [_parts(belief.states) for belief in beliefs], [b.probs for b in beliefs]
    names = [name for name in parts[0] if field in (None, name, name.partition("[")[0])]
    if not names:
        raise ValueError(f"the state has no field {field!r}: it has {listed(parts[0])}")
    ax, first = axes(ax), [each[names[0]] for each in parts]
    is_named = first[0].dtype == object
    if len(names) == 1 and (is_named or not any((values % 1).any() for values in first)):
        _plot_probabilities(ax, names[0], first, probs)
    else:
        lines = [_plot_band(ax, [each[name] for each in parts], probs) for name in names]
        ax.set_ylabel("mean and 90% band")
        legend_beside(ax, lines[:_NAMED_ROWS], names[:_NAMED_ROWS])
    ax.set_xlabel("step")
    ax.locator_params("x", integer=True)
    return ax


def _parts(states: Any, name: str = "state") -> dict[str, np.ndarray]:
    """Each number of a state, for all states."""
    if isinstance(states, Mapping):
        return {n: x for key in states for n, x in _parts(states[key], str(key)).items()}
    values = np.asarray(states)
    values = values if values.dtype == object else values.astype(np.float64)
    columns = values.reshape(len(values), -1).T
    if len(columns) == 1:
        return {name: columns[0]}
    return {f"{name}[{index}]": column for index, column in enumerate(columns)}


def _plot_probabilities(ax: Axes, name: str, states: list[np.ndarray], probs: list[Floats]) -> None:
    possible = [np.flatnonzero(each) for each in probs]
    values = np.concatenate([each[kept] for each, kept in zip(states, possible, strict=True)])
    codes, distinct = pd.factorize(values, sort=values.dtype != object)
    steps = np.repeat(np.arange(len(probs)), [len(kept) for kept in possible])
    table = np.zeros((len(distinct), len(probs)))
    np.add.at(table, (codes, steps), np.concatenate([each[each > 0] for each in probs]))
    shown = np.sort(np.argsort(-table.max(axis=1))[:_MAP_ROWS])
    table, names = table[shown], [x if values.dtype == object else int(x) for x in distinct[shown]]
    if len(names) <= _LINES:
        marker = "o" if len(probs) <= _MARKED_STEPS else None
        lines = ax.plot(table.T, marker=marker, ms=4, clip_on=False)
        ax.set(ylim=(0, 1), ylabel="probability")
        prefix = "" if values.dtype == object else f"{name} = "
        legend_beside(ax, lines, [f"{prefix}{each}" for each in names])
        return
    image = ax.imshow(
        table, "Blues", aspect="auto", origin="lower", vmin=0, interpolation="nearest"
    )
    ticks = range(0, len(names), -(-len(names) // _NAMED_ROWS))
    ax.set_yticks(ticks, [label(names[tick]) for tick in ticks])
    ax.set_ylabel(label(name))
    ax.figure.colorbar(image, ax=ax, label="probability")


def _plot_band(ax: Axes, states: list[Floats], probs: list[Floats]) -> Any:
    pairs = list(zip(states, probs, strict=True))
    low, high = np.transpose(
        [np.quantile(x, _BAND, weights=p, method="inverted_cdf") for x, p in pairs]
    )
    (line,) = ax.plot([values @ weights for values, weights in pairs])
    ax.fill_between(range(len(pairs)), low, high, color=line.get_color(), alpha=0.15, lw=0)
    return line
