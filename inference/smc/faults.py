"""Tell a row or a model that is at fault from particles that are merely in the wrong place."""

import numpy as np

from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.stream import Stream
from bayesbandit.inference.smc.target import Target
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats


class RowError(ValueError):
    """A row that the model cannot take."""

    def __init__(self, row: Floats, reason: str) -> None:
        super().__init__(reason)
        self.row = row


@np.errstate(all="ignore")
def without_faults(
    target: Target, prior: Population, stream: Stream, rows: Floats, log_weights: Floats
) -> Floats:
    """`log_weights`, the stream's after `rows`, with -inf for NaN; or a RowError."""
    position, alive = stream.population.position, stream.log_weights > -np.inf
    broken = alive & ~(log_weights < np.inf)
    if broken.any():
        particle = subset(
            position, np.where(broken, stream.log_weights, -np.inf).argmax(0, keepdims=True)
        )
        row = rows[np.argmin(target.log_likelihood(particle, rows)[:, 0] < np.inf)]
        if reason := target.explain_nan(particle[:, 0], row):
            raise RowError(row, reason)
    log_weights = np.where(alive & ~broken, log_weights, -np.inf)
    if not (log_weights > -np.inf).any():
        wide = far_and_wide(prior, stream.population, np.random.default_rng(0))
        typical = subset(position, stream.log_weights.argmax(0, keepdims=True))
        for row in rows[~np.isfinite(target.log_likelihood(typical, rows)[:, 0])]:
            if not np.isfinite(target.log_likelihood(wide, row[None])).any():
                raise RowError(row, target.explain_impossible(typical[:, 0], row))
    return log_weights


def far_and_wide(prior: Population, population: Population, rng: np.random.Generator) -> Floats:
    """Positions on all scales, from around the particles to far outside the prior."""
    near = subset(population.position, resample(population.weights, prior.size, rng))
    centres = np.hstack([prior.position, near] * 2)
    count, offsets = centres.shape[1], prior.position - np.median(prior.position, 1)[:, None]
    directions = subset(offsets, rng.choice(prior.size, (count,)))
    return centres + directions * 10 ** rng.uniform(-2, 2, count)
