"""Simulation-based calibration (Talts et al. 2018).

Draw parameters from the prior and rows from them, and fit the rows with the engine that a bandit
would use. If it is right, the true value's rank among the posterior draws is uniform. The rows' log
likelihood is ranked too, since the parameters alone would pass a fit that ignored the data (Modrak
et al. 2023). The cost is one small fit a run.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayesbandit.diagnostics.as_program import exact_positions
from bayesbandit.diagnostics.design import Design
from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.diagnostics.runs import chain_of, fresh_run, prior_draws
from bayesbandit.inference.engines import make_posterior
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.inference.smc.stream import Table
from bayesbandit.inference.spread import Report, spread
from bayesbandit.inference.values import whole
from bayesbandit.models.arrays import Floats, Ints

DRAWS, BINS = 99, 20
FALSE_ALARMS = 0.01
_RUNS_PER_TASK = 50
"""Enough to repay tracing the program once a task."""
_FAILURES = 0.02
"""The share of runs that may fail to fit: a wide prior now and then gives absurd data."""
_MOST_RUNS = 10**6


@dataclass(frozen=True, repr=False)
class Calibration:
    ranks: pd.DataFrame
    """For each run and quantity, how many of 99 posterior draws were below the truth."""
    failures: tuple[str, ...]
    """The errors of the runs that could not be fitted."""

    def counts(self) -> Ints:
        """[quantities, BINS - 1]: the runs whose rank is in the lowest 1/BINS, 2/BINS, ..."""
        edges = np.arange(1, BINS) * (DRAWS + 1) // BINS
        return (self.ranks.to_numpy().T[..., None] < edges).sum(axis=1)

    def band(self) -> tuple[Floats, Floats]:
        """Where all the counts of a calibrated model stay, but for FALSE_ALARMS of the time."""
        chance = FALSE_ALARMS / ((BINS - 1) * self.ranks.shape[1])
        return binom.interval(1 - chance, len(self.ranks), np.arange(1, BINS) / BINS)

    @property
    def miscalibrated(self) -> list[str]:
        counts, (low, high) = self.counts(), self.band()
        return list(self.ranks.columns[((counts < low) | (counts > high)).any(axis=1)])

    @property
    def coverage(self) -> pd.Series:
        """How often each quantity's 90% interval held the truth."""
        return ((self.ranks - DRAWS / 2).abs() < 0.9 * (DRAWS + 1) / 2).mean()

    @property
    def ok(self) -> bool:
        runs = len(self.ranks) + len(self.failures)
        return not self.miscalibrated and len(self.failures) <= _FAILURES * runs

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        coverage = self.coverage
        lines = [
            f"{'Calibrated' if self.ok else 'Not calibrated'} in {len(self.ranks):,} runs: 90% "
            f"intervals held the truth {coverage.min():.0%} to {coverage.max():.0%} of the time."
        ]
        if wrong := self.miscalibrated:
            lines.append(f"The ranks are uneven for {', '.join(wrong[:8])}: see plot_calibration.")
        if self.failures:
            lines.append(f"{len(self.failures)} more runs failed, such as: {self.failures[0]}")
        return "\n".join(lines)


def calibrate(
    model: Callable[..., Any],
    arms: Any = 3,
    *,
    rows: int = 30,
    runs: int = 300,
    features: Any = None,
    arm_features: Any = None,
    seed: Any = 0,
    jobs: Any = None,
    progress: bool | None = None,
    **columns: Any,
) -> Calibration:
    """Fit `runs` data sets from the model's own prior, each with `rows` rows an arm.

    A contextual model has a row for each of `features` instead, and further columns go by keyword.
    `arms` matters only to a joint model. `jobs` is a number of processes or a Dask client, and
    does not change the result.
    """
    design = Design.of(model, arms, rows, features, arm_features, columns)
    starts = range(0, whole(runs, "runs", BINS, _MOST_RUNS), _RUNS_PER_TASK)
    streams = np.random.default_rng(seed).spawn(len(starts))
    tasks = [
        (min(_RUNS_PER_TASK, runs - start), rng) for start, rng in zip(starts, streams, strict=True)
    ]
    parts = spread(functools.partial(_run_task, design), tasks, jobs, progress, "calibrating")
    ranks = [found for part in parts for found in part if isinstance(found, dict)]
    failures = tuple(found for part in parts for found in part if isinstance(found, str))
    if not ranks:
        raise ValueError(f"no data from the model's own prior could be fitted: {failures[0]}")
    return Calibration(pd.DataFrame(ranks), failures)


def _run_task(
    design: Design, task: tuple[int, np.random.Generator], report: Report
) -> list[dict[str, int] | str]:
    """Each run's ranks, or its error."""
    (count, rng), program = task, design.program()
    truths = prior_draws(program, count, rng)
    results: list[dict[str, int] | str] = []
    fit = _engine(design, program, rng)
    for truth, rows in zip(truths.T, design.simulate(program, truths, rng), strict=True):
        lines = program.arguments.lines(rows.arm, rows.columns)
        try:
            results.append(_ranks(program, np.column_stack([truth, fit(rows, lines)]), lines, rng))
        except ValueError as error:
            results.append(str(error))
        report(len(results) / count)
    return results


def _engine(
    design: Design, program: RewardProgram, rng: np.random.Generator
) -> Callable[[Rows, Floats], Floats]:
    """From rows, also given as lines, to [dim, DRAWS] positions."""
    new = functools.partial(
        make_posterior, design.model, len(design.arms.names), design.arms.features
    )

    def exactly(rows: Rows, _: Floats) -> Floats:
        (posterior := new()).update(rows)
        return exact_positions(program, posterior.sample(DRAWS, None, rng))[0]

    def by_particles(rows: Rows, lines: Floats) -> Floats:
        generations = fresh_run(sampler, Table(lines, rows.weight).merged(), rng)
        return chain_of(generations, DRAWS, rng).position

    if isinstance(new(), ExactPosterior):
        return exactly
    sampler = Sampler(program, rng)
    return by_particles


def _ranks(
    program: RewardProgram, position: Floats, lines: Floats, rng: np.random.Generator
) -> dict[str, int]:
    """Of the first particle among the others; ties are broken at random."""
    position = np.ascontiguousarray(position)
    sites = program.sites(position) | {
        "value": program.values(position, lines[:1])[0],
        "log likelihood": program.total_log_likelihood(position, lines, np.ones(len(lines))),
    }
    names, draws = by_element(sites, 1)
    below, tied = (draws[1:] < draws[0]).sum(axis=0), (draws[1:] == draws[0]).sum(axis=0)
    return dict(zip(names, (below + rng.integers(tied + 1)).tolist(), strict=True))
