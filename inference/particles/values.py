"""The arms' values at particles, and draws of them quick enough to decide on."""

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.particles.groups import Groups
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.models.arrays import Floats, Ints

_NEGLIGIBLE = 1e-4
"""The posterior mass on which a value may overflow before that is an error."""
_ONE_DECISION, _SMALL_BATCH = 4, 32
"""Up to so many populations' worth of draws mostly serve one decision, and count as so many."""


def values_at(program: RewardProgram, position: Floats, features: Floats | None) -> Floats:
    """[the group's arms, particles], in one context."""
    arms = np.arange(program.arguments.n_arms if program.arguments.joint else 1)
    return program.values(position, program.arguments.lines(arms, {"features": features}))


def finite(values: Floats, weights: Floats | None = None) -> Floats:
    """`values`, if they are numbers. Those of particles that do not count become their median."""
    if np.isfinite(values).all():
        return values
    broken = ~np.isfinite(values)
    share = np.average(broken.any(0), weights=weights)
    if share > _NEGLIGIBLE:
        kind = "undefined (NaN)" if np.isnan(values).any() else "not finite"
        raise ValueError(
            f"the model's value is {kind} for {share:.2%} of the posterior draws: declare one that "
            'always exists, such as a median, with pyro.deterministic("value", ...), or narrow '
            "the priors"
        )
    return np.where(broken, np.median(values[~broken]), values)


class Values:
    """Keeps each group's values side by side; for a contextual model, its particles instead."""

    def __init__(self, groups: Groups) -> None:
        self._groups, self._program = groups, groups.program
        self._table: Floats = np.empty((0, 0, 0))
        self._summaries: dict[int, tuple[tuple[int, float | None], Floats]] = {}

    def draw(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        """[count, arms]. Particles are renewed as they are used up."""
        size = self._groups.sampler.size
        if count <= _ONE_DECISION * size:
            self._groups.use(min(count, _SMALL_BATCH))
            return self._pick(count, features, rng)
        parts = []
        for draws in np.array_split(np.arange(count), count // size):
            self._groups.use(len(draws))
            contexts = features if features is None or features.ndim == 1 else features[draws]
            parts.append(self._pick(len(draws), contexts, rng))
        return np.concatenate(parts)

    def _pick(self, count: int, features: Floats | None, rng: np.random.Generator) -> Floats:
        cumulative = self._groups.cumulative
        picked = _by_weight(cumulative, self._current(), rng.random((count, len(cumulative))))
        if features is None:
            return picked.reshape(count, -1)
        values = values_in_contexts(self._program, picked, features)
        if not np.isfinite(values).all():
            self.summarise(None, features if features.ndim == 1 else features[0])
        return finite(values.T).T

    def of_group(self, group: int, features: Floats | None) -> Floats:
        """[the group's arms, particles]"""
        if features is None:
            return self._current()[group].T
        position = self._groups.streams[group].population.position
        return finite(values_at(self._program, position, features), self._groups.weights(group))

    def summarise(self, level: float | None, features: Floats | None) -> Floats:
        """Each arm's quantile at `level`, or its mean for None."""
        parts = []
        for group, version in enumerate(self._groups.versions):
            key, known = self._summaries.get(group, (None, None))
            if known is None or key != (version, level) or features is not None:
                values, weights = self.of_group(group, features), self._groups.weights(group)
                known = values @ weights if level is None else _quantiles(values, weights, level)
                self._summaries[group] = (version, level), known
            parts.append(known)
        return np.concatenate(parts)

    def _current(self) -> Floats:
        """[groups, particles, the group's arms or the particle's coordinates]"""
        groups = self._groups
        for group in groups.renewed:
            lines = groups.streams[group].population.position
            if not self._program.arguments.contextual:
                lines = finite(values_at(self._program, lines, None), groups.weights(group))
            if len(self._table) < len(groups.streams):
                grown = np.empty((len(groups.streams), *lines.T.shape))
                grown.flat[: self._table.size] = self._table.flat
                self._table = grown
            self._table[group] = lines.T
        groups.renewed.clear()
        return self._table


def values_in_contexts(program: RewardProgram, particles: Floats, features: Floats) -> Floats:
    """[count, arms] from `particles` [count, groups, dim] and `features` [d] or [count, d]."""
    count, n_groups, dim = particles.shape
    if features.ndim == 2:
        distinct, which = np.unique(features, axis=0, return_inverse=True)
        order: Ints = np.argsort(which, kind="stable")
        values = np.empty(
            (count, program.arguments.n_arms if program.arguments.joint else n_groups)
        )
        parts = np.split(order, np.bincount(which).cumsum()[:-1])
        for context, draws in zip(distinct, parts, strict=True):
            values[draws] = values_in_contexts(program, particles[draws], context)
        return values
    position = np.ascontiguousarray(particles.reshape(-1, dim).T)
    return values_at(program, position, features).T.reshape(count, -1)


def _quantiles(values: Floats, weights: Floats, level: float) -> Floats:
    order = np.argsort(values, axis=1)
    rank = (np.cumsum(weights[order], axis=1)[:, :-1] < level).sum(1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, rank, 1), 1)[:, 0]


@kernel
def _by_weight(cumulative: Floats, table: Floats, uniforms: Floats) -> Floats:
    """For each uniform, [count, groups], the line of `table` of a particle drawn by weight."""
    count, n_groups = uniforms.shape
    picked = np.empty((count, n_groups, table.shape[2]))
    for draw in range(count):
        for group in range(n_groups):
            particle = np.searchsorted(cumulative[group], uniforms[draw, group], side="right")
            for column in range(table.shape[2]):
                picked[draw, group, column] = table[group, particle, column]
    return picked
