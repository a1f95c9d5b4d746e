"""Look at the program again as rows come: whether its units still suit, and its trace is true."""

from typing import Any, NamedTuple

import numpy as np

from bayesbandit.inference.particles import models
from bayesbandit.inference.particles.groups import Groups
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.smc.faults import RowError
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pooled import LARGEST

_NEVER = 2**62
_RESCALE_SHARE, _VERIFY_GROWTH = 8, 16
"""Looks are due when the rows have grown by an eighth, and sixteenfold."""


class Review(NamedTuple):
    """What has been seen, and at which counts the next looks are due. They are spaced
    geometrically, so that their cost for each row stays flat."""

    rows: int
    telling: int
    """The rows that say something about units: those with features, or a reward other than 0."""
    verify_at: int
    rescale_at: int

    @classmethod
    def first(cls, model: models.Model) -> "Review":
        return cls(0, 0, 2, 1 if models.has_open_units(model) else _NEVER)

    def counting(self, rows: int, telling: int) -> "Review":
        return Review(self.rows + rows, self.telling + telling, self.verify_at, self.rescale_at)

    @property
    def due(self) -> bool:
        return self.rows >= self.verify_at or self.telling >= self.rescale_at

    def carried_out(
        self, model: models.Model, groups: Groups, lines: Floats, last_line: Floats
    ) -> tuple["Review", Groups]:
        """The groups that should take the new `lines`: these, or a refit with another program."""
        review = self
        if self.telling >= self.rescale_at:
            groups = _rescaled(model, groups, lines)
            review = review._replace(rescale_at=self.telling + 1 + self.telling // _RESCALE_SHARE)
        if self.rows >= self.verify_at:
            groups = _verified(groups, lines, last_line)
            review = review._replace(verify_at=_VERIFY_GROWTH * self.rows)
        return review, groups


def taking(groups: Groups, which: Any, lines: Floats, weights: Any) -> Groups:
    """The groups with these rows too. A row is refused only if plain Pyro refuses it: where a tape
    gives NaN, Python raises, and the program may have an `except` for that."""
    try:
        groups.take(which, lines, weights)
    except RowError as error:
        if (checked := _verified(groups, error.row[None], lines[:0])) is groups:
            raise
        checked.take(which, lines, weights)
        return checked
    return groups


def _rescaled(model: models.Model, groups: Groups, lines: Floats) -> Groups:
    if abs(largest := lines[np.abs(lines[:, 0]).argmax()])[0] > LARGEST:
        raise RowError(largest, f"no unit can be taken from a size past {LARGEST:g}")
    program, earlier = groups.program, [stream.current_table().rows for stream in groups.streams]
    scaled = models.scaled(model, program.arguments, np.vstack([*earlier, lines]))
    if scaled.is_close_to(program.contract.model):
        return groups
    return groups.refitted(RewardProgram(scaled, program.arguments))


def _verified(groups: Groups, lines: Floats, last_line: Floats) -> Groups:
    rewards = lines[:, 0]
    some = lines[np.unique([0, rewards.argmin(), rewards.argmax(), len(lines) - 1])]
    stream = max(groups.streams, key=lambda stream: stream.watch.searched)
    likeliest = stream.population.position[:, stream.log_weights.argmax()]
    program = groups.program.verified(likeliest, np.vstack([last_line, some]))
    return groups if program is groups.program else groups.refitted(program)
