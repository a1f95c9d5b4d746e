"""A slightly older copy of a bandit on particles, which decides while the main one is busy.

Routine refreshes of particles run in the background while new rows count at once. The rest can take
seconds: a large batch, a wild reward, a summary in another thread.
"""

import contextlib
from collections.abc import Callable
from itertools import compress
from typing import Any

from bayesbandit.bandit.bandit import Bandit
from bayesbandit.bandit.decision import Decision
from bayesbandit.experiment.layout import Layout

Chooser = Callable[[Bandit, Any], list[Decision]]
"""Takes a bandit, and the arms to choose among."""

_FEWEST_ROWS, _GROWTH = 64, 1 / 16
"""Between two renewals."""


class Standby:
    def __init__(self, bandit: Bandit, rows: int) -> None:
        self.bandit, self._rows = bandit, rows

    def decide(
        self, choose: Chooser, among: Any, layout: Layout, fits: Callable[[Layout], bool]
    ) -> list[Decision] | None:
        """Among the arms that are open in today's `layout`. None if its own layout lacks those, or
        is not one that the context `fits`."""
        with contextlib.suppress(ValueError):
            if fits(own := Layout.of(self.bandit)):
                mask, names = layout.arms.available(among), own.arms.names
                return choose(self.bandit, list(names if mask is None else compress(names, mask)))
        return None

    def follow(self, main: Bandit, rows: int) -> None:
        """Take over the posterior of `main`, which has the same layout, if enough rows are new."""
        if rows - self._rows >= max(_FEWEST_ROWS, _GROWTH * rows):
            state, self._rows = main.posterior.state(), rows
            with self.bandit.lock:  # a new copy would trace the program again
                self.bandit.posterior.restore(state)
                self.bandit.state.learner.counts[:] = main.state.learner.counts
