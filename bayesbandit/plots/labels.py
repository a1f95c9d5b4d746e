"""Users' names in a plot, as plain text."""

from collections.abc import Sequence
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from bayesbandit.text import printable

_LONGEST = 32


def axes(ax: Axes | None) -> Axes:
    return ax or pyplot.subplots(layout="constrained")[1]


def label(name: Any) -> str:
    """Shortened in the middle, as long names often differ at their ends; dollars are no formula."""
    text = printable(name)
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST - 11]}…{text[-10:]}"
    return text.replace("$", r"\$")


def legend_beside(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    texts = list(map(label, names))
    ax.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
