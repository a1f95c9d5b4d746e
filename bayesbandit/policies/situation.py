"""What a policy sees when it scores the arms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayesbandit.inference.closed_forms.base import ExactPosterior
from bayesbandit.inference.posterior import Posterior
from bayesbandit.models.arrays import Bools, Floats

MOST_VALUES = 2**22
"""Drawn or scored at once: 32 MB."""


@dataclass(slots=True)
class Situation:
    """Several decisions at once, along a leading axis of *runs*.

    In a live bandit the runs are the decisions of a batch, and share the posterior. In a study
    they are separate bandits, and the posterior has runs x arms arms, run after run.
    """

    posterior: Posterior
    counts: Floats
    """How often each arm was tried, [runs, arms]. Fades under drift."""
    rng: np.random.Generator
    features: Floats | None = None
    """[d], or [runs, d] where the runs share the posterior."""
    available: Bools | None = None
    """The arms that may be chosen, [arms]; None for all. Others' scores are ignored."""
    cache: dict[str, Any] = field(default_factory=dict)
    """The policy's own, from one decision to the next. Arrays in it are saved with the bandit."""
    reading: bool = False
    """Whether this is only a look at what the policy would do."""

    @property
    def runs(self) -> int:
        return len(self.counts)

    @property
    def n_arms(self) -> int:
        return self.counts.shape[1]

    @property
    def step(self) -> float:
        """The number of this decision: one more than the tries so far."""
        return float(self.counts[0].sum()) + 1.0

    def draw(self) -> Floats:
        """A posterior draw of the arms' values for each run, [runs, arms]."""
        runs, n_arms = self.counts.shape
        if n_arms == self.posterior.n_arms and not self.reading:
            return self.posterior.draw_values(runs, self.features, self.rng)
        return self.draws(1)[0]

    def draws(self, count: int) -> Floats:
        """Independent draws, [count, runs, arms]."""
        total, features = count * self.counts.size // self.posterior.n_arms, self.features
        if features is not None and features.ndim == 2:
            features = np.tile(features, (count, 1))
        if self.reading:
            values = read_values(self.posterior, total, features, self.rng)
        else:
            values = self.posterior.draw_values(total, features, self.rng)
        return values.reshape(count, *self.counts.shape)

    def means(self) -> Floats:
        """The posterior mean of each arm's value, [runs, arms]."""
        return self._per_run(self.posterior.mean_values)

    def averages(self) -> Floats:
        """Each arm's average reward where that estimates its value, and `means` elsewhere."""
        if not hasattr(self.posterior, "average_rewards"):
            return self.means()
        averages = self.posterior.average_rewards()
        return averages[None] if len(self.counts) == 1 else self._per_run(lambda _: averages)

    def quantiles(self, level: float) -> Floats:
        """A posterior quantile of each arm's value, [runs, arms]."""
        return self._per_run(lambda features: self.posterior.value_quantiles(level, features))

    def repeated(self, runs: int, features: Floats | None) -> Self:
        """This one run as many that share its posterior."""
        counts = np.broadcast_to(self.counts, (runs, self.n_arms))
        return replace(self, counts=counts, features=features)

    def in_parts(self, draws: int = 1) -> Iterator[Self]:
        """So few decisions of a batch at a time that this many `draws` for each fit in memory."""
        size, features = max(1, MOST_VALUES // (draws * self.n_arms)), self.features
        if self.runs <= size or self.posterior.n_arms != self.n_arms:
            yield self
            return
        for start in range(0, self.runs, size):
            runs = slice(start, start + size)
            own = features if features is None or features.ndim == 1 else features[runs]
            yield replace(self, counts=self.counts[runs], features=own)

    def _per_run(self, summarise: Callable[[Floats | None], Floats]) -> Floats:
        if self.features is not None and self.features.ndim == 2:
            return np.array([summarise(context) for context in self.features])
        values = summarise(self.features).reshape(-1, self.n_arms)
        return values if len(values) == self.runs else values.repeat(self.runs, axis=0)


def read_values(
    posterior: Posterior, count: int, features: Floats | None, rng: np.random.Generator
) -> Floats:
    """Draws of the arms' values, [count, arms], that leave no trace in the posterior."""
    if isinstance(posterior, ExactPosterior):
        return posterior.draw_values(count, features, rng)
    return posterior.sample(count, features, rng)["value"]
