"""Draws to report, kept for as long as their group stays the same.

They are a function of the stream and of the reader's randomness, so a read gives the same whether
or not they were kept, and after a row only that row's arm is drawn again.
"""

import numpy as np

from bayesbandit.inference.particles.groups import Groups
from bayesbandit.models.arrays import Floats

_MOST_NUMBERS = 2**23
"""64 MB. Past it, the draws that were made first are dropped."""


class Reads:
    def __init__(self, groups: Groups) -> None:
        self._groups, self._numbers = groups, 0
        self._kept: dict[tuple[int, int, int], tuple[tuple[int, float], Floats]] = {}

    def positions(self, count: int, lag: float, rng: np.random.Generator) -> list[Floats]:
        """[dim, count] for each group, after the forgetting `lag` that it has yet to take."""
        seed = int(rng.integers(2**63))
        return [self._of(group, count, lag, seed) for group in range(len(self._groups.streams))]

    def _of(self, group: int, count: int, lag: float, seed: int) -> Floats:
        groups, key = self._groups, (group, count, seed)
        state = groups.versions[group], lag
        if key in self._kept and self._kept[key][0] == state:
            return self._kept[key][1]
        rng = np.random.default_rng([seed, group])
        position = groups.sampler.draw(groups.faded(group, lag), count, rng)
        self._numbers += position.size * (key not in self._kept)
        self._kept[key] = state, position
        while self._numbers > _MOST_NUMBERS:
            self._numbers -= self._kept.pop(next(iter(self._kept)))[1].size
        return position
