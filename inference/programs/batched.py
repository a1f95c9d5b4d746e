"""Run a function of one particle for many: from a tape if it traces, and through torch if not."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.tape.derivatives import gradient as differentiate
from bayesbandit.inference.tape.escapes import Untraceable
from bayesbandit.inference.tape.graph import ROW, Graph, level
from bayesbandit.inference.tape.machine import Tape
from bayesbandit.inference.tape.recorder import record
from bayesbandit.inference.tape.schedule import make_tape
from bayesbandit.models.arrays import Floats

Function = Callable[[torch.Tensor, torch.Tensor], dict[str, torch.Tensor]]
"""From a position [dim] and lines [rows, width] to named tensors. "rows" has a number for each
row, or is their total; the others must not depend on the rows."""

_BLOCK = 2**20  # particles times rows in one run of torch


class Untraced:
    """Runs the function itself: under `torch.vmap` if it can, or else particle by particle."""

    def __init__(self, function: Function, position: Floats, line: Floats, reason: str) -> None:
        self._function, self._line = function, line
        self.untraced_because: str | None = reason
        self.one_by_one, self.has_gradient = False, True
        try:
            self.total(position, line, np.ones(1), (), gradient=False)
        except Exception:
            self.one_by_one = True
        try:
            self.total(position, line, np.ones(1), (), gradient=not self.one_by_one)
        except RuntimeError:
            self.has_gradient = False
        self.has_gradient &= not self.one_by_one

    def per_row(self, position: Floats, lines: Floats) -> Floats:
        """[rows, particles]"""
        with isolated():
            particles = torch.tensor(position.T)
            blocks = [self._rows(particles, lines[block]) for block in _blocks(position, lines)]
        return np.ascontiguousarray(torch.cat(blocks, 1).numpy().T)

    def fixed(self, position: Floats) -> dict[str, Floats]:
        """The other results, each [particles, ...]."""
        with isolated():
            parts = self._run(torch.tensor(position.T), self._line)
        return {
            name: part.detach().numpy().copy() for name, part in parts.items() if name != "rows"
        }

    def total(
        self,
        position: Floats,
        lines: Floats,
        weights: Floats,
        once: tuple[str, ...],
        gradient: bool,
    ) -> Floats:
        """The weighted sum of the rows and the results named `once`; below it, its gradient."""
        result = np.zeros((1 + len(position) * gradient, position.shape[1]))
        with isolated(), torch.set_grad_enabled(gradient):
            for block in _blocks(position, lines):
                particles = torch.tensor(position.T, requires_grad=gradient)
                total = self._sum(
                    particles, lines[block], weights[block], () if block.start else once
                )
                result[0] += total.detach().numpy()
                if gradient and total.requires_grad:
                    result[1:] += torch.autograd.grad(total.sum(), particles)[0].numpy().T
        return result

    def _sum(
        self, particles: torch.Tensor, lines: Floats, weights: Floats, once: tuple[str, ...]
    ) -> torch.Tensor:
        parts = self._run(particles, lines if len(lines) else self._line)
        total = sum((parts[name] for name in once), torch.zeros(len(particles)))
        if not len(lines):
            return total
        if parts["rows"].ndim == 2:
            return total + parts["rows"] @ torch.tensor(weights)
        distinct = np.unique(weights)
        for weight in distinct:
            group = parts if len(distinct) == 1 else self._run(particles, lines[weights == weight])
            total = total + weight * group["rows"].reshape(len(particles), -1).sum(1)
        return total

    def _rows(self, particles: torch.Tensor, lines: Floats) -> torch.Tensor:
        rows = self._run(particles, lines)["rows"].detach()
        if rows.ndim == 2 or len(lines) == 1:
            return rows.reshape(len(particles), -1)
        return torch.cat([self._rows(particles, line[None]) for line in lines], 1)

    def _run(self, particles: torch.Tensor, lines: Floats) -> dict[str, torch.Tensor]:
        table = torch.tensor(lines)
        return over_particles(lambda x: self._function(x, table), particles, self.one_by_one)


def _blocks(position: Floats, lines: Floats) -> list[slice]:
    """At least one."""
    size = max(_BLOCK // max(position.shape[1], 1), 1)
    return [slice(first, first + size) for first in range(0, max(len(lines), 1), size)]


class Traced:
    """The same three methods, from tapes."""

    one_by_one = False
    has_gradient = True
    untraced_because: str | None = None

    def __init__(self, function: Function, position: Floats, line: Floats) -> None:
        self._graph = graph = Graph()
        self._inputs = [graph.position(index) for index in range(len(position))]
        columns = [graph.column(index) for index in range(line.shape[1])]
        inputs = [(torch.tensor(position[:, 0]), self._inputs), (torch.tensor(line), columns)]
        with isolated():
            self._parts = record(function, inputs)
        self._row = self._parts.pop("rows").item()
        if any(level(*part.flat) & ROW for part in self._parts.values()):
            raise Untraceable("its prior is computed from the rows")
        self._per_row = make_tape([self._row], per_row=True)
        self._totals: dict[Any, Tape] = {}

    def per_row(self, position: Floats, lines: Floats) -> Floats:
        return self._per_row.run(position, lines)

    @functools.cached_property
    def _fixed(self) -> Tape:
        return make_tape([node for part in self._parts.values() for node in part.flat])

    def fixed(self, position: Floats) -> dict[str, Floats]:
        outputs = self._fixed.run(position)
        pieces = np.split(outputs, np.cumsum([part.size for part in self._parts.values()])[:-1])
        return {
            name: piece.T.reshape(-1, *part.shape)
            for (name, part), piece in zip(self._parts.items(), pieces, strict=True)
        }

    def total(
        self,
        position: Floats,
        lines: Floats,
        weights: Floats,
        once: tuple[str, ...],
        gradient: bool,
    ) -> Floats:
        if (once, gradient) not in self._totals:
            total = self._graph.sum_over_rows(self._row * self._graph.weight())
            total = sum((self._parts[name].item() for name in once), total)
            slopes = differentiate(total, self._inputs) if gradient else []
            self._totals[once, gradient] = make_tape([total, *slopes])
        return self._totals[once, gradient].run(position, lines, weights)


Batched = Traced | Untraced


def batch(function: Function, position: Floats, line: Floats) -> Batched:
    """The fastest way to run `function`, tried on `position` [dim, 2 or more] and one `line`."""
    try:
        return Traced(function, position, line)
    except (Untraceable, Exception) as reason:  # a fault of the program's own comes up again below
        return Untraced(function, position, line, str(reason))


def over_particles(
    function: Callable[[torch.Tensor], dict[str, torch.Tensor]],
    particles: torch.Tensor,
    one_by_one: bool,
) -> dict[str, torch.Tensor]:
    if one_by_one:
        results = [function(particle) for particle in particles]
        return {name: torch.stack([result[name] for result in results]) for name in results[0]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of operators that vmap has no fast rule for
        return torch.vmap(function, randomness="different")(particles)
