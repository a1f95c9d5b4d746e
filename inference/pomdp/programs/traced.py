"""One of a POMDP's programs as tapes, which cost microseconds where a run of Pyro costs hundreds.

The program is recorded once, as a function of the states and of its sites' values. That gives a
tape for each site's parameters, from which NumPy draws, one for the result and one for the log
density. It needs the same sites on every branch. Whatever a tape makes no number of, or is in
doubt about (see `fidelity`), is left to an ordinary run, which raises the user's own error.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesbandit.inference.pomdp.programs import sites
from bayesbandit.inference.pomdp.programs.fidelity import Faithful, doubt
from bayesbandit.inference.pomdp.programs.layout import fields_of
from bayesbandit.inference.pomdp.programs.likelihood import equal_rows
from bayesbandit.inference.pomdp.programs.program import Program, random_states
from bayesbandit.inference.pomdp.simulation import Drawn, SiteKey
from bayesbandit.inference.tape.escapes import Untraceable
from bayesbandit.inference.tape.graph import Graph, Node
from bayesbandit.inference.tape.recorder import record
from bayesbandit.inference.tape.schedule import make_tape
from bayesbandit.models.arrays import Floats

_MAX_NODES = 1500
"""A tape works number by number, so past this size torch is the quicker on large batches."""
_MAX_SITE_SIZE = 100
_ABOVE_0, _BELOW_1 = np.finfo(np.float64).tiny, np.nextafter(1.0, 0.0)
"""As in torch, a draw never rounds to an end of its support, where it has no finite density."""

Generator = np.random.Generator


def _categorical(rng: Generator, probs: Floats) -> Floats:
    if probs.min() < 0:
        raise ValueError("a chance is negative")
    cumulative = probs.cumsum(axis=-2)
    totals = cumulative[..., -1:, :]
    return (cumulative < (1 - rng.random(totals.shape)) * totals).sum(axis=-2)


def _bernoulli(rng: Generator, probs: Floats) -> Any:
    if probs.min() < 0 or probs.max() > 1:
        raise ValueError("a chance is outside [0, 1]")
    return rng.random(probs.shape) < probs


def _beta(rng: Generator, ones: Floats, zeros: Floats) -> Floats:
    return rng.beta(ones, zeros).clip(_ABOVE_0, _BELOW_1)


def _gamma(rng: Generator, shape: Floats, rate: Floats) -> Floats:
    return rng.gamma(shape, 1 / rate).clip(_ABOVE_0)


def _normal(rng: Generator, loc: Floats, scale: Floats) -> Floats:
    if scale.min() < 0:
        raise ValueError("a scale is negative")
    return loc + scale * rng.standard_normal(loc.shape)


def _multivariate_normal(rng: Generator, loc: Floats, root: Floats) -> Floats:
    return loc + np.einsum("...ijn,...jn->...in", root, rng.standard_normal(loc.shape))


_SAMPLERS: dict[type, tuple[str, Callable[..., Any]]] = {
    dist.Bernoulli: ("probs", _bernoulli),
    dist.Beta: ("concentration1 concentration0", _beta),
    dist.Binomial: ("total_count probs", lambda rng, n, p: rng.binomial(n.astype(np.int64), p)),
    dist.Categorical: ("probs", _categorical),
    dist.Exponential: ("rate", lambda rng, rate: rng.exponential(1 / rate)),
    dist.Gamma: ("concentration rate", _gamma),
    dist.LogNormal: ("loc scale", Generator.lognormal),
    dist.MultivariateNormal: ("loc scale_tril", _multivariate_normal),
    dist.Normal: ("loc scale", _normal),
    dist.Poisson: ("rate", Generator.poisson),
    dist.StudentT: ("df loc scale", lambda rng, df, loc, scale: loc + scale * rng.standard_t(df)),
    dist.Uniform: ("low high", Generator.uniform),
}
"""By family: its parameters' names, and a draw from them. The batch is the last axis."""


class _Site(NamedTuple):
    family: type
    shapes: list[tuple[int, ...]]
    """Of its parameters."""
    fields: list[str | None]
    """Those of the result that are its value, unchanged."""


class Traced:
    """Made inside `isolated`, from an ordinary draw that shows the sites and checks the tapes.

    The tapes read a matrix with a column for each of `count` rows: their inputs, then their sites.
    Each method returns None where an ordinary run must do its work.
    """

    def __init__(self, program: Program, inputs: Sequence[Floats], drawn: Drawn) -> None:
        self._program, count, width = program, len(drawn.states), program.states.width
        sizes = [width] * len(inputs) + [math.prod(key.shape) for key in drawn.sites]
        lines = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *sizes]).tolist())]
        self._height, self._input_lines = sum(sizes), lines[: len(inputs)]
        self._lines = dict(zip(drawn.sites, lines[len(inputs) :], strict=True))
        example = self._matrix(inputs, drawn.sites, count)[:, 0]
        if program.site_size > _MAX_SITE_SIZE or np.isnan(example).any():
            raise Untraceable("its sites are large, or differ between branches")
        self._sites: dict[SiteKey, _Site] = {}
        self._blanks: list[dict[str | None, Tensor]] = []
        """Zeros of the shapes and dtypes that each branch returns."""
        graph = _SmallGraph()
        nodes = [graph.position(line) for line in range(self._height)]
        recorded = record(self._run, [(torch.tensor(example), nodes)])
        graph.limit = math.inf
        result, density, *parameters = recorded.values()
        self._result = make_tape(list(result + doubt(result, list(result))))
        self._density = make_tape(list(density + doubt(itertools.chain(*parameters))))
        self._parameters = [make_tape(list(each + doubt(each))) for each in parameters]
        for blank in self._blanks:
            program.output.pack({name: x.numpy()[None] for name, x in blank.items()}, program.name)
        again = self.replay(inputs, drawn.sites, count)
        if again is None or not np.allclose(again[0], drawn.states, 1e-6, 1e-9):
            raise Untraceable("its tapes disagree with torch")

    def _run(self, column: Tensor) -> dict[str, Tensor]:
        """One branch of the program: its result, its log density and each site's parameters."""
        program, met, total = self._program, {}, torch.zeros(1)

        def supply(key: SiteKey, site: Any) -> Tensor:
            nonlocal total
            numbers = column[self._lines[key]].reshape(key.shape)
            value, site = _cast(numbers, program.dtypes.get(key, np.float64)), sites.core(site)
            total = total.where(total == -math.inf, total + sites.log_density(site, value))
            parameters = [getattr(site, name) for name in _SAMPLERS[type(site)][0].split()]
            met[key] = type(site), parameters, value
            return value

        arguments = [program.states.assemble(column[lines], _cast) for lines in self._input_lines]
        before = random_states()
        with Faithful(), sites.Intercept(program.name, supply):
            returned = fields_of(program.function(*arguments), program.name)
        if random_states() != before:
            raise Untraceable("a branch draws random numbers without pyro.sample")
        found = {
            key: _Site(
                family,
                [tuple(x.shape) for x in parameters],
                [name for name, x in returned.items() if x is value and x._version == 0],
            )
            for key, (family, parameters, value) in met.items()
        }
        if list(found) != list(self._lines) or (self._blanks and found != self._sites):
            raise Untraceable("its sites differ between branches")
        self._sites = found
        self._blanks.append({name: torch.zeros_like(x) for name, x in returned.items()})
        result = _joined([returned[name] for name in program.output.fields])
        result[0] += 0 * column[:1].sum()  # a constant would not turn NaN where a branch raises
        by_site = {repr(key): _joined(each) for key, (_, each, _) in met.items()}
        return {"result": result, "density": total, **by_site}

    def draw(
        self, inputs: Sequence[Floats], count: int, rng: Generator, values: dict[SiteKey, Floats]
    ) -> Drawn | None:
        """Fills `values`, which an ordinary run must keep: new ones would favour some outcomes."""
        matrix = self._matrix(inputs, {}, count)
        for (key, site), tape in zip(self._sites.items(), self._parameters, strict=True):
            numbers, parameters = tape.run(matrix), []
            if not np.isfinite(numbers).all():
                return None
            for shape in site.shapes:
                parameters.append(numbers[: math.prod(shape)].reshape(*shape, count))
                numbers = numbers[math.prod(shape) :]
            lines = matrix[self._lines[key]]
            try:
                lines[:] = _SAMPLERS[site.family][1](rng, *parameters).reshape(lines.shape)
            except ValueError:
                return None
            values[key] = lines.T.copy().reshape(count, *key.shape)
        results = self._results(matrix)
        return None if results is None else Drawn(results, values, bool(values))

    def evaluate(self, inputs: Sequence[Floats]) -> Floats | None:
        """The results of a program without sites."""
        return None if self._sites else self._results(self._matrix(inputs, {}, len(inputs[0])))

    def replay(
        self, inputs: Sequence[Floats], values: Mapping[SiteKey, Floats], count: int
    ) -> tuple[Floats, Floats] | None:
        """As `replay.replay`."""
        if values.keys() != self._sites.keys():
            return None
        matrix = self._matrix(inputs, values, count)
        logs = self._density.run(matrix)[0]
        if (void := logs == -np.inf).any():  # the rest of the program must not meet those values
            matrix[:, void] = matrix[:, [void.argmin()]]
        results = self._results(matrix) if logs.max() < np.inf else None
        return None if results is None else (results, logs)

    def log_likelihoods(self, values: Floats, inputs: Sequence[Floats]) -> Floats | None:
        """As `Likelihood`, where no site is hidden. One row of `values` may stand for all."""
        if not all(site.fields for site in self._sites.values()):
            return None
        fields, dtypes, count = self._program.output.fields, self._program.dtypes, len(inputs[0])
        given = {
            key: values[:, fields[site.fields[0]].columns].astype(dtypes.get(key, np.float64))
            for key, site in self._sites.items()
        }
        if len(given) == len(fields) and not dtypes:  # the result can only be `values`
            logs = self._density.run(self._matrix(inputs, given, count))[0]
            return logs if logs.max() < np.inf else None
        found = self.replay(inputs, given, count)
        return None if found is None else np.where(equal_rows(found[0], values), found[1], -np.inf)

    def _matrix(
        self, inputs: Sequence[Floats], values: Mapping[SiteKey, Floats], count: int
    ) -> Floats:
        matrix = np.empty((self._height, count))
        for lines, rows in zip(self._input_lines, inputs, strict=True):
            matrix[lines] = rows.T
        for key, rows in values.items():
            matrix[self._lines[key]] = rows.reshape(len(rows), -1).T
        return matrix

    def _results(self, matrix: Floats) -> Floats | None:
        lines = self._result.run(matrix)
        if not np.isfinite(lines).all():
            return None
        self._program.output.note_values(lines.T)
        return lines.T


class _SmallGraph(Graph):
    limit: float = _MAX_NODES

    def node(self, *arguments: Any, **options: Any) -> Node:
        if len(self.nodes) > self.limit:
            raise Untraceable("it is too large")
        return super().node(*arguments, **options)


def _cast(numbers: Tensor, dtype: Any) -> Tensor:
    """A copy, in the torch dtype that matches NumPy's."""
    return numbers.to(torch.from_numpy(np.empty(0, dtype)).dtype, copy=True)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([x.double().reshape(-1) for x in tensors])
