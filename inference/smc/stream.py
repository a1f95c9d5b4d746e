"""The state of a posterior that takes rows as they come. A stream is a value: it never changes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.smc.population import Population
from bayesbandit.inference.tape.functions import exp
from bayesbandit.models.arrays import Floats

_FIRST_SEARCH = 16
_SURPRISE, _SURPRISE_A_ROW = 10.0, 0.03
"""The nats that chance explains: in all, and for each old row that a new mode must outweigh."""
_SPACING, _CLOSE_SPACING = 0.05, 0.001
"""The growth of the rows between searches, which keeps their cost flat; less if a rival is near."""


class Table(NamedTuple):
    rows: Floats
    weights: Floats

    def merged(self, *others: "Table") -> "Table":
        """All the rows, equal ones as one, in an order that does not depend on the given one."""
        rows, weights = (np.concatenate(parts) for parts in zip(self, *others, strict=True))
        if len(rows) < 2:
            return Table(rows, weights)
        # Irrational factors give unequal rows unequal keys, and one sort is quicker than many.
        factors = np.sqrt(np.arange(2, rows.shape[1] + 2) + 0.1)
        order = np.argsort(np.einsum("rc,c->r", rows, factors))
        rows = rows[order]
        firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(1)))
        return Table(rows[firsts], np.add.reduceat(weights[order], firsts))


class Watch(NamedTuple):
    """When to look for missed modes again: as the rows grow, and when they surprise."""

    searched: float = 0.0
    """The rows' weight at the last search."""
    arrived: float = 0.0
    """The weight that has come since."""
    surprise: float = 0.0
    """A CUSUM of how much worse than the old rows the new ones were predicted, in nats."""
    lead: float = math.inf
    """How far the best other mode was behind at the last search, in nats."""

    @property
    def due(self) -> bool:
        if self.arrived >= max(2 * self.searched, _FIRST_SEARCH):
            return True
        if self.surprise <= _SURPRISE:
            return False
        # By the time that another mode catches up, its rows are half as surprising as at first.
        if self.surprise > self.lead / 3:
            return self.arrived >= _CLOSE_SPACING * self.searched
        is_lasting = self.surprise > _SURPRISE + _SURPRISE_A_ROW * self.searched
        return is_lasting and self.arrived >= _SPACING * self.searched

    @property
    def has_leapt(self) -> bool:
        """Whether so many rows have come that the last search says little."""
        return self.arrived > 4 * self.searched + _FIRST_SEARCH


class Stream(NamedTuple):
    population: Population
    """For the rows of `table`, as they were at the last refresh."""
    table: Table
    log_prior: Floats
    usual_fit: float
    """The mean log likelihood of a row of `table`."""
    log_weights: Floats
    """The population's, times the likelihood of all that has happened since."""
    cumulative: Floats
    """The running sum of those weights, ending in 1."""
    log_mass: float
    """The log of their sum before that."""
    effective_size: float
    pending: list[Table]
    """The first `n_pending` are the rows since. Later streams append to the same list."""
    n_pending: int = 0
    fade: float = 1.0
    """What forgetting has left of all stored weights, those of `pending` included."""
    watch: Watch = Watch()

    @property
    def is_empty(self) -> bool:
        return not self.n_pending and not len(self.table.rows)

    def current_table(self) -> Table:
        table = self.table.merged(*self.pending[: self.n_pending]) if self.n_pending else self.table
        return table._replace(weights=table.weights * self.fade)

    def at_present(self) -> Floats:
        """The log density at the particles, given all rows; -inf at those without weight."""
        before = self.population
        change = np.where(
            before.log_weights > -np.inf, self.log_weights - before.log_weights, -np.inf
        )
        return before.log_density + change

    def reweighted(self, log_weights: Floats) -> "Stream":
        cumulative, log_mass, size = weigh(log_weights)
        return self._replace(
            log_weights=log_weights, cumulative=cumulative, log_mass=log_mass, effective_size=size
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        pending = [Table(self.table.rows[:0], np.empty(0)), *self.pending[: self.n_pending]]
        return {
            **{f"population.{name}": np.array(x) for name, x in self.population._asdict().items()},
            **{name: np.array(getattr(self, name)) for name in _PLAIN_FIELDS},
            "rows": self.table.rows.copy(),
            "weights": self.table.weights.copy(),
            "pending_rows": np.concatenate([table.rows for table in pending]),
            "pending_weights": np.concatenate([table.weights for table in pending]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Stream":
        def read(name: str) -> Any:
            return arrays[name].copy() if arrays[name].ndim else float(arrays[name])

        pending = Table(read("pending_rows"), read("pending_weights"))
        fields = {name: read(name) for name in _PLAIN_FIELDS}
        return cls(
            population=Population(*(read(f"population.{name}") for name in Population._fields)),
            table=Table(read("rows"), read("weights")),
            pending=[pending],
            n_pending=min(len(pending.rows), 1),
            **{**fields, "watch": Watch(*fields["watch"].tolist())},
        )


_PLAIN_FIELDS = (
    *("log_prior", "usual_fit", "log_weights", "cumulative"),
    *("log_mass", "effective_size", "fade", "watch"),
)


@kernel(fastmath={"contract"})
def weigh(log_weights: Floats) -> tuple[Floats, float, float]:
    """The normalised running sum of the weights, the log of their sum, and their effective size.

    The size is NaN if a log weight is NaN or +inf, and 0 if all are -inf.
    """
    peak = -np.inf
    for value in log_weights:
        peak = value if value > peak else peak
    cumulative = np.empty(len(log_weights))
    shift = peak if peak > -np.inf else 0.0
    for i in range(len(log_weights)):
        cumulative[i] = exp(log_weights[i] - shift)
    total = squares = 0.0
    for i in range(len(log_weights)):
        squares += cumulative[i] * cumulative[i]
        total += cumulative[i]
        cumulative[i] = total
    if total == 0:
        return cumulative, -np.inf, 0.0
    for i in range(len(log_weights)):
        cumulative[i] /= total
    return cumulative, peak + np.log(total), total * total / squares
