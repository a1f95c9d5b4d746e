"""The learning half of a bandit: rows go in, and its posterior, counts and history stay in step."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import time as system_time
from typing import Any, Self

import numpy as np

from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.history import TIME, History
from bayesbandit.inference.closed_forms.base import LARGEST
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.values import listed, number, numbers
from bayesbandit.models.arrays import Floats, Ints

FORGOTTEN = 2.0**-20
"""Under drift, the history drops a row that has less than this share of its weight left."""
_FEWEST_TO_PRUNE = 1024
_STEEPEST_UNDO = 0.9
"""A row may be added before a decay that is no steeper, with its weight raised to match."""


class Learner:
    """Arms are indices and features are vectors here. A call that raises changes nothing."""

    def __init__(
        self,
        model: Callable[..., Any],
        n_arms: int,
        arm_features: Floats | None,
        clock: Clock,
        seed: int,
    ) -> None:
        self.model, self.clock, self.seed = model, clock, seed
        self.posterior = posterior = make_posterior(model, n_arms, arm_features, seed=seed)
        self._columns = {**dict.fromkeys(posterior.columns, math.nan), **posterior.optional_columns}
        self.history = History(self._columns, posterior.contextual)
        self.set_counts(np.zeros((1, n_arms)), np.zeros(n_arms))
        self.prune_at = _FEWEST_TO_PRUNE
        self._is_plain = clock.half_life is None and not posterior.columns

    def set_counts(self, counts: Floats, faded: Floats) -> None:
        """`counts` [1, arms] are the weighted rows or `trials`, less what drift has `faded`."""
        self.counts, self.faded = counts, faded
        self._count_cells: Any = counts[0].data  # quicker than the array for one number

    def tries(self) -> Floats:
        return self.counts[0] + self.faded

    def rows(self) -> Rows:
        """The history, with the weights that its rows have now."""
        rows = self.history.rows()
        if self.clock.half_life is None:
            return rows
        left = self.clock.left((self.clock.now or 0.0) - rows.time)
        return replace(rows, weight=rows.weight * left)

    def add_one(
        self, arm: int, reward: float, features: Floats | None, keywords: dict[str, Any]
    ) -> None:
        """`keywords` holds the columns, weight and time as the user gave them."""
        row: dict[str, Any] = {"reward": reward}
        if features is not None:
            row["features"] = features
        if self._is_plain and not keywords:
            self.posterior.update_one(arm, row)
            self._count_cells[arm] += 1.0
            if features is None:
                self.history.append_bare(arm, system_time(), reward)
            else:
                self.history.append(arm, 1.0, system_time(), row)
            return
        weight, time = self._take_options(keywords)
        _check_weight(weight := number(weight, "weight"))
        row.update({name: number(value, name) for name, value in keywords.items()})
        tries, stamp = weight * row.get("trials", 1.0), self.clock.stamp(time)
        if self.clock.half_life is None:
            self.posterior.update_one(arm, row, weight)
        else:
            left = self._drift(stamp, partial(self._update_one, arm, row, weight))
            self.faded[arm] += tries * (1.0 - left)
            tries *= left
            self.clock.live = time is None and not self.clock.in_steps
        self._count_cells[arm] += tries
        self.history.append(arm, weight, stamp, row)

    def add(self, arms: Ints, columns: dict[str, Floats], keywords: dict[str, Any]) -> None:
        count = len(arms)
        weight, time = self._take_options(keywords)
        columns.update({name: numbers(value, name, count) for name, value in keywords.items()})
        rows = Rows(arms, columns, numbers(weight, "weight", count), self.clock.stamps(time, count))
        for row in rows.weight.argmin(), rows.weight.argmax():
            _check_weight(rows.weight[row], f" in row {row}")
        if self.clock.half_life is None:
            self.posterior.update(rows)
            self.counts[0] += self._tries_in(rows)
        else:
            left = self._drift(rows.time, partial(self._update, rows))
            self.clock.live = time is None and not self.clock.in_steps
            self.faded += self._tries_in(rows, 1.0 - left)
            self.counts[0] += self._tries_in(rows, left)
        self.history.extend(rows)
        self._prune()

    def advance(self, time: Any) -> None:
        """Let time pass without rows."""
        stamp = self.clock.stamp(time)
        if self.clock.half_life is not None:
            self._drift(stamp, None)

    def add_arm(self, features: Floats | None) -> None:
        self.posterior.add_arm(features)
        self.set_counts(np.pad(self.counts, ((0, 0), (0, 1))), np.pad(self.faded, (0, 1)))

    def widened(self, n_features: int | None, arm_features: Floats | None) -> Self:
        """A copy for more features, or arm features, which were zero in all rows so far."""
        other = copy.copy(self)
        other.clock, other.history = copy.copy(self.clock), copy.copy(self.history)
        other.set_counts(self.counts.copy(), self.faded.copy())
        other.history.replace(self.history.records(n_features))
        other.posterior = make_posterior(self.model, len(self.faded), arm_features, seed=self.seed)
        if len(other.history):
            other.posterior.update(other.rows())
        return other

    def _tries_in(self, rows: Rows, share: Any = 1.0) -> Floats:
        tries = rows.weight * (share * rows.columns.get("trials", 1.0))
        return np.bincount(rows.arm, tries, len(self.faded)).astype(np.float64)

    def _update(self, rows: Rows, left: Floats) -> None:
        self.posterior.update(replace(rows, weight=rows.weight * left))

    def _update_one(self, arm: int, row: dict[str, Any], weight: float, left: float) -> None:
        self.posterior.update_one(arm, row, weight * left)

    def _take_options(self, keywords: dict[str, Any]) -> tuple[Any, Any]:
        """Remove `weight` and `time`, unless the model has such a column, and check the rest."""
        weight = None if "weight" in self._columns else keywords.pop("weight", None)
        time = None if "time" in self._columns else keywords.pop("time", None)
        if unknown := [name for name in keywords if name not in self._columns]:
            takes = listed(["weight", "time", *self._columns])
            raise ValueError(f"the model has no column {listed(unknown)}: it takes {takes}")
        if missing := [name for name in self.posterior.columns if name not in keywords]:
            raise ValueError(f"the model needs the column {listed(missing)}: give it by keyword")
        return 1.0 if weight is None else weight, time

    def _drift(self, times: Any, update: Callable[[Any], None] | None) -> Any:
        """Move on to the latest of `times`, and `update` with what is left of rows from then."""
        clock, posterior = self.clock, self.posterior
        latest = times if isinstance(times, float) else float(times.max())
        before = latest if clock.now is None else clock.now
        now = max(before, latest)
        factor, left = clock.left(now - before), clock.left(now - times)
        if update is not None and factor < _STEEPEST_UNDO:
            saved = posterior.state()
            try:
                posterior.decay(factor)
                update(left)
            except BaseException:
                posterior.restore(saved)
                raise
        else:
            # The step that may refuse a row goes first, which spares a copy of the state.
            if update is not None:
                update(left / factor)
            if factor < 1.0:
                posterior.decay(factor)
        clock.now = now
        self.faded += (1.0 - factor) * self.counts[0]
        self.counts *= factor
        self._prune()
        return left

    def _prune(self) -> None:
        if self.clock.now is not None and len(self.history) >= self.prune_at:
            records = self.history.records()
            self.history.replace(
                records[self.clock.left(self.clock.now - records[:, TIME]) >= FORGOTTEN]
            )
            self.prune_at = max(_FEWEST_TO_PRUNE, len(self.history) * 5 // 4)


def _check_weight(weight: float, where: str = "") -> None:
    if not 0.0 <= weight < LARGEST:
        raise ValueError(f"a weight must be 0 or more and below {LARGEST:g}, not {weight:g}{where}")
