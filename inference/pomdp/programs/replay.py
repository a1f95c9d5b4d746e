"""Run a program again with given values at its sites, and score them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesbandit.inference.pomdp.programs.program import Handler, Program, Restart, Run
from bayesbandit.inference.pomdp.simulation import SiteKey
from bayesbandit.models.arrays import Floats


def replay(
    program: Program, inputs: Sequence[Floats], values: dict[SiteKey, Floats], count: int
) -> tuple[Floats, Floats]:
    """The results, and the log density of `values`, in which NaN marks a site not to be met.

    It is -inf, and the result is void, where a value is impossible or other sites are met.
    """
    handler = _Replay(values)
    results, total = np.zeros((count, program.output.width)), np.full(count, -np.inf)
    for paths in program.run(inputs, handler, count):
        results[paths.rows], total[paths.rows] = paths.result, 0.0
    return results, total + sum(handler.scores.values())


class _Replay(Handler):
    def __init__(self, values: dict[SiteKey, Floats]) -> None:
        self.values = values
        self.scores = {
            key: np.where(np.isnan(x).any(axis=tuple(range(1, x.ndim))), 0.0, -np.inf)
            for key, x in values.items()
        }

    def choose(self, run: Run, key: SiteKey, site: Any) -> None:
        paths = run.paths
        if key not in self.values:
            raise Restart(paths[:0])
        given = self.values[key][paths.rows]
        scores = run.score(site, run.batch.wrap(run.program.tensor(key, np.nan_to_num(given))))
        possible = np.isfinite(scores) & ~np.isnan(given).reshape(len(given), -1).any(axis=1)
        self.scores[key][paths.rows] = np.where(possible, scores, -np.inf)
        paths.sites[key] = given
        if not possible.all():
            raise Restart(paths[possible])  # the rest of the program must not meet those values
