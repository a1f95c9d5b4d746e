"""What all plots share: their axes, and users' names as plain text."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from bayesbandit.text import printable

_LONGEST = 32


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a backend, which a report does without

    return pyplot.subplots(layout="constrained")[1]


def plain_text(name: Any) -> str:
    """Dollars are no formula."""
    return printable(name).replace("$", r"\$")


def label(name: Any) -> str:
    """Shortened in the middle, as long names often differ at their ends."""
    text = printable(name)
    return plain_text(text if len(text) <= _LONGEST else f"{text[: _LONGEST - 11]}…{text[-10:]}")


def legend_beside(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    texts = list(map(label, names))
    ax.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
