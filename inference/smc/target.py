"""What SMC needs to know of a model. Positions are unconstrained, and [dim, particles]."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesbandit.models.arrays import Bools, Floats


class Evaluation(NamedTuple):
    log_density: Floats
    """Finite or -inf."""
    gradient: Floats
    """[dim, particles], and finite; it has no lines unless it was asked for."""


Density = Callable[[Floats, bool], Evaluation]
"""From positions, and whether to give the gradient."""


def evaluation(stacked: Floats) -> Evaluation:
    """From a log density above its gradient. What is not a number has no mass, and no pull."""
    if not np.isfinite(stacked).all():
        stacked[0, ~np.isfinite(stacked[0])] = -np.inf
        stacked[1:][~np.isfinite(stacked[1:])] = 0.0
    return Evaluation(stacked[0], stacked[1:])


class Chart(ABC):
    """Other coordinates for positions. Both maps also give the log Jacobian of leaving."""

    @property
    @abstractmethod
    def n_scales(self) -> int:
        """How many coordinates set the scale of others."""

    @abstractmethod
    def enter(self, position: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def leave(self, coordinates: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def evaluate(self, density: Density, coordinates: Floats, gradient: bool) -> Evaluation:
        """`density` in these coordinates."""


class Target(ABC):
    """A prior, and a likelihood of independent rows: lines of `width` numbers, with weights."""

    width: int
    discrete: Bools
    """For each coordinate, whether it stands for a finite variable, under a standard normal."""
    has_factors: bool = False
    """Whether the prior differs from the source, the part of it that can be drawn from."""
    chart: Chart | None = None
    """Coordinates in which moves may do better."""
    scales: tuple[range, ...] = ()
    """The coordinates of each parameter that could be a scale for the others."""

    @property
    def dim(self) -> int:
        return len(self.discrete)

    @property
    @abstractmethod
    def has_gradient(self) -> bool: ...

    @property
    def costly(self) -> bool:
        """Whether each particle takes a run of Python, so that fewer must do."""
        return False

    @abstractmethod
    def draw_source(self, count: int, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def source_density(self, position: Floats, gradient: bool) -> Evaluation: ...

    @abstractmethod
    def log_density(
        self, position: Floats, gradient: bool, rows: Floats, weights: Floats
    ) -> Evaluation:
        """The log prior plus the weighted log likelihood. There may be no rows."""

    @abstractmethod
    def log_likelihood(self, position: Floats, rows: Floats) -> Floats:
        """[rows, particles], with any NaN left in."""

    @abstractmethod
    def total_log_likelihood(self, position: Floats, rows: Floats, weights: Floats) -> Floats:
        """The weighted sum of `log_likelihood`."""

    @abstractmethod
    def explain_nan(self, particle: Floats, row: Floats) -> str | None:
        """The fault behind a NaN likelihood; None if it is an overflow far out in the prior."""

    @abstractmethod
    def explain_impossible(self, particle: Floats, row: Floats) -> str:
        """Why a row has likelihood zero."""

    def given(self, rows: Floats, weights: Floats) -> Density:
        """The unnormalised posterior."""
        return Given(self, rows, weights)

    @property
    def prior(self) -> Density:
        return self.given(np.empty((0, self.width)), np.empty(0))


@dataclass(frozen=True)
class Given:
    """A target's density given some rows."""

    target: Target
    rows: Floats
    weights: Floats

    def __call__(self, position: Floats, gradient: bool) -> Evaluation:
        return self.target.log_density(position, gradient, self.rows, self.weights)
