"""Refuse an outcome that the model cannot explain, before it is acknowledged.

Nothing is learnt here: a bandit learns only from the journal, and so is never ahead of it.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesbandit.experiment import teaching
from bayesbandit.experiment.journal import Record, from_json
from bayesbandit.experiment.layout import Layout
from bayesbandit.experiment.replica import Replica
from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.rows import Rows

_PARTICLES = 8
_ABSURD = -1e12
"""A log likelihood so low that a sampler may never get there."""


class Screen:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._lock = replica, threading.Lock()
        self._columns = list(replica.journal.settings["columns"])
        self._layout: Layout | None = None
        self._scratch: Any = None

    def check(self, records: Sequence[Record]) -> None:
        """Raise a ValueError if the model refuses the outcome of one of `records`."""
        replica = self._replica
        if replica.contextual or max(r.arm for r in records) >= len(replica.layout.arms.names):
            replica.fetch()
        layout = replica.layout
        rows = self._rows(records, layout)
        with self._lock:
            if layout is not self._layout:
                self._scratch, self._layout = layout.prior(replica.model), layout
            if isinstance(self._scratch, ExactPosterior):
                _add_to(self._scratch, rows)
                return
            if _is_possible(self._scratch, rows).all():
                return
        # The posterior may have moved to where such rows are possible, so ask a copy of it.
        teaching.teach(replica.copy(), records, self._columns)

    def _rows(self, records: Sequence[Record], layout: Layout) -> Rows:
        columns: dict[str, Any] = {"reward": [record.reward for record in records]}
        if self._columns:
            values = np.array(from_json(record.columns for record in records))
            columns.update(zip(self._columns, values.T.copy(), strict=True))
        if self._replica.contextual:
            contexts = from_json(record.features for record in records)
            columns["features"] = layout.encoder.encode_many(contexts)[0]
        return Rows.of([record.arm for record in records], **columns)


def _add_to(posterior: ExactPosterior, rows: Rows) -> None:
    if len(rows) > 1:
        posterior.update(rows)
    else:  # which spares a regression its refactoring
        posterior.update_one(int(rows.arm[0]), {name: at[0] for name, at in rows.columns.items()})


def _is_possible(prior: Any, rows: Rows) -> Any:
    """For each row, whether it has a likelihood under a few draws from a program's prior."""
    features = rows.columns.get("features")
    position = prior.particles(0, None if features is None else features[0]).position
    lines = prior.program.arguments.lines(rows.arm, rows.columns)
    prior.program.arguments.check_dtypes(lines)
    fits = prior.program.log_likelihood(position[:, :_PARTICLES].copy(), lines)
    return (fits > _ABSURD).any(axis=1) & (fits < np.inf).all(axis=1)
