"""The posterior of any reward program, by sequential Monte Carlo."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesbandit.inference.particles import models, storage
from bayesbandit.inference.particles.groups import Groups
from bayesbandit.inference.particles.growth import grown
from bayesbandit.inference.particles.reads import Reads, sites_at
from bayesbandit.inference.particles.review import Review, taking
from bayesbandit.inference.particles.values import Values
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.smc.faults import RowError
from bayesbandit.inference.smc.population import Population
from bayesbandit.inference.smc.stream import Stream
from bayesbandit.inference.smc.target import Density
from bayesbandit.models.arrays import Floats

_MAX_ARMS = 100_000
_MAX_LAG = 0.98
"""Forgetting reaches the particles once it has come to this: an error of 1% in their sd."""


class Particles(NamedTuple):
    position: Floats
    """[dim, particles], as `RewardProgram`'s methods take it."""
    weights: Floats
    values: Floats
    version: int
    """Changes whenever the rest does."""


class ProgramPosterior(Posterior):
    """`particles` overrides how many there are for each arm, or for all arms of a joint model."""

    def __init__(
        self,
        model: models.Model,
        n_arms: int,
        arm_features: Floats | None = None,
        seed: int = 0,
        particles: int | None = None,
    ) -> None:
        self.model, self.n_arms, self._seed, self._size = model, n_arms, seed, particles
        self._arguments = arguments = Arguments.of(model, n_arms, arm_features)
        if n_arms > _MAX_ARMS:
            raise ValueError(f"a Pyro program can have up to {_MAX_ARMS:,} arms, not {n_arms:,}")
        self.independent, self.contextual = not arguments.joint, arguments.contextual
        self.columns, self.optional_columns = arguments.required, arguments.optional
        self._review, self._lag = Review.first(model), 1.0
        self._last_line: Floats | None = None
        self._executor: Executor | None = None
        # A contextual program can be run only once the number of features is known.
        self._groups: Groups | None = None
        if not self.contextual:
            self._adopt(self._build(arguments))

    @property
    def n_features(self) -> int | None:
        return self.program.arguments.n_features if self.contextual and self._groups else None

    @property
    def program(self) -> RewardProgram:
        """The program in use: for a built-in model, in the units of the rewards so far."""
        return self._ready(None).program

    def refresh_in(self, executor: Executor | None) -> None:
        """Leave costly refreshes to `executor`'s threads. New rows still count at once, but a
        seed no longer repeats a run."""
        self._executor = executor
        if self._groups:
            self._groups.executor = executor

    # Learning

    def update(self, rows: Rows) -> None:
        if (rows.weight > 0).any():
            groups = self._for_features(rows.columns.get("features"))
            lines = groups.program.arguments.lines(rows.arm, rows.columns)
            self._learn(groups, rows.arm, lines, rows.weight)

    def update_one(self, arm: int, row: Mapping[str, Any], weight: float = 1.0) -> None:
        if weight > 0:
            groups = self._for_features(row.get("features"))
            self._learn(groups, arm, groups.program.arguments.lines((arm,), row), weight)

    def _learn(self, groups: Groups, arms: Any, lines: Floats, weights: Any) -> None:
        """`arms` and `weights` are arrays, or numbers for a single line."""
        groups.program.arguments.check_dtypes(lines)
        telling = len(lines) if self.contextual else int(np.count_nonzero(lines[:, 0]))
        review = self._review.counting(len(lines), telling)
        try:
            if review.due:
                last_line = lines[:0] if self._last_line is None else self._last_line
                review, groups = review.carried_out(self.model, groups, lines, last_line)
            groups = taking(groups, arms * self.independent, lines, weights / self._lag)
        except RowError as error:
            raise _naming_row(error, lines) from None
        self._adopt(groups)
        self._review, self._last_line = review, lines[-1:].copy()

    def decay(self, factor: float) -> None:
        lag = self._lag * factor
        if lag < _MAX_LAG and self._groups:
            self._groups.decay(lag)
        self._lag = 1.0 if lag < _MAX_LAG else lag

    def add_arm(self, arm_features: Floats | None = None) -> None:
        table = self._arguments.arm_features
        table = None if table is None or arm_features is None else np.vstack([table, arm_features])
        changes: dict[str, Any] = {"n_arms": self.n_arms + 1, "arm_features": table}
        if groups := self._groups:
            self._adopt(grown(groups, dataclasses.replace(groups.program.arguments, **changes)))
        self._arguments = dataclasses.replace(self._arguments, **changes)
        self.n_arms += 1

    # Deciding

    def draw_values(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        return self._values_for(features).draw(count, features, rng)

    def mean_values(self, features: Floats | None) -> Floats:
        return self._values_for(features).summarise(None, features)

    def value_quantiles(self, level: float, features: Floats | None) -> Floats:
        return self._values_for(features).summarise(level, features)

    def particles(self, arm: int, features: Floats | None = None) -> Particles:
        """The weighted particles that decisions on `arm` now rest on."""
        groups, group = self._ready(features), arm * self.independent
        values = self._values.of_group(group, features)[arm - group]
        position = groups.streams[group].population.position
        return Particles(position, groups.weights(group), values, groups.versions[group])

    # Reading

    def generations(self, arm: int, rng: np.random.Generator) -> Iterator[Population]:
        """Ever new populations for `arm`, all but independent of each other."""
        return self._ready(None).sampler.generations(self._stream(arm), rng)

    def density(self, arm: int) -> Density:
        """The unnormalised posterior that `generations` follows."""
        return self.program.given(*self._stream(arm).current_table())

    def sample_positions(self, count: int, rng: np.random.Generator) -> list[Floats]:
        """Draws to report, [dim, count], for each arm; for a joint model, once for all."""
        self._ready(None)
        return self._reads.positions(count, self._lag, rng)

    def sample(
        self, count: int, features: Floats | None, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        if self._groups is None and features is not None:
            # A read must not settle the number of features.
            scratch = copy.copy(self)
            scratch._ready(features)
            return scratch.sample(count, features, rng)
        self._ready(features)
        return sites_at(self.program, self.sample_positions(count, rng), features)

    def log_evidence(self) -> float:
        if self._groups is None:
            return 0.0
        sampler, rng = self._groups.sampler, np.random.default_rng([self._seed, 0, 0, 1])
        streams = [self._stream(group) for group in range(len(self._groups.streams))]
        streams = [stream for stream in streams if not stream.is_empty]
        return sum((sampler.log_evidence(stream, rng) for stream in streams), 0.0)

    def _stream(self, arm: int) -> Stream:
        """With all forgetting applied."""
        return self._ready(None).faded(arm * self.independent, self._lag)

    # Keeping

    def state(self) -> dict[str, NDArray[Any]]:
        state = {"settings": models.describe(self.model), "n_arms": self.n_arms, "seed": self._seed}
        state |= {"review": self._review, "lag": self._lag, "requested_size": self._size or 0}
        state |= {} if self._last_line is None else {"last_line": self._last_line}
        state |= {} if self._groups is None else storage.to_arrays(self._groups)
        return {name: np.array(value) for name, value in state.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        saved = str(state["settings" if "settings" in state else "model"])  # a closed form's
        if saved != models.describe(self.model):
            raise ValueError(f"it was saved under a different model: {saved[:200]}")
        arguments = dataclasses.replace(self._arguments, n_arms=int(state["n_arms"]))
        seed, size = int(state["seed"]), int(state["requested_size"]) or None
        if groups := storage.from_arrays(state, self.model, arguments, seed, self._groups):
            groups.requested_size = size
            self._adopt(groups)
        self._groups, self._arguments, self.n_arms = groups, arguments, arguments.n_arms
        self._review, self._lag = Review(*state["review"].tolist()), float(state["lag"])
        self._last_line = state["last_line"].copy() if "last_line" in state else None
        self._seed, self._size = seed, size

    def _build(self, arguments: Arguments) -> Groups:
        return Groups(RewardProgram(self.model, arguments), self._seed, self._size)

    def _adopt(self, groups: Groups) -> None:
        if groups is not self._groups:
            self._groups, groups.executor = groups, self._executor
            self._values, self._reads = Values(groups), Reads(groups)

    def _for_features(self, features: Floats | None) -> Groups:
        """The groups, or new ones if these are the first features."""
        groups = self._groups
        if groups is None:
            if features is None:
                raise ValueError("the model is contextual and has seen no features yet: give some")
            arguments = dataclasses.replace(self._arguments, n_features=features.shape[-1])
            return self._build(arguments)
        if features is not None and features.shape[-1] != groups.program.arguments.n_features:
            raise ValueError(f"the model has {self.n_features} features, not {features.shape[-1]}")
        return groups

    def _ready(self, features: Floats | None) -> Groups:
        self._adopt(groups := self._for_features(features))
        return groups

    def _values_for(self, features: Floats | None) -> Values:
        self._ready(features)
        return self._values


def _naming_row(error: RowError, lines: Floats) -> ValueError:
    matches = np.flatnonzero((lines == error.row).all(1))
    where = f" in row {matches[0]}" if len(lines) > 1 and len(matches) else ""
    return ValueError(f"the reward {error.row[0]:g}{where} is refused: {error}")
