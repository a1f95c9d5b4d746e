"""Draws to report, kept for as long as their group stays the same.

They are a function of the stream and of the reader's randomness, so a read gives the same whether
or not they were kept, and after a row only that row's arm is drawn again.
"""

import numpy as np

from bayesbandit.inference.particles.groups import Groups
from bayesbandit.inference.particles.values import finite, values_at, values_in_contexts
from bayesbandit.inference.programs.reward_program import RewardProgram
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


def sites_at(
    program: RewardProgram, positions: list[Floats], features: Floats | None
) -> dict[str, Floats]:
    """Each site and, if the context is known, the "value", from each group's positions."""
    each = [program.sites(position) for position in positions]
    sites = each[0]
    if not program.arguments.joint:
        sites = {name: np.stack([found[name] for found in each], 1) for name in sites}
    if features is not None and features.ndim == 2:
        particles = np.stack(positions).transpose(2, 0, 1)
        sites["value"] = finite(values_in_contexts(program, particles, features).T).T
    elif features is not None or not program.arguments.contextual:
        values = [finite(values_at(program, position, features)) for position in positions]
        sites["value"] = np.vstack(values).T
    return sites
