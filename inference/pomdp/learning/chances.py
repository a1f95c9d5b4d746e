"""A function of one particle and one value, run for many of each, with its gradient."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs.batched import over_particles
from bayesbandit.inference.programs.contract import same
from bayesbandit.inference.tape.derivatives import gradient
from bayesbandit.inference.tape.escapes import Untraceable
from bayesbandit.inference.tape.graph import Graph, scale
from bayesbandit.inference.tape.machine import Tape
from bayesbandit.inference.tape.recorder import record
from bayesbandit.inference.tape.schedule import make_tape
from bayesbandit.models.arrays import Floats

Function = Callable[..., Tensor]
"""From a position [dim] and a value [width] to the log chances of some cells. It also takes
`singly`, as `Ways.log_chances` does."""

_MAX_TRACED_WAYS = {False: 5000, True: 3000}
"""By `singly`. A trace takes Python's time for every number, and a run for every way."""


class Traced:
    """From tapes. Both methods take positions [dim, particles] and values [values, width]."""

    has_gradient, one_by_one = True, False

    def __init__(self, function: Function, particle: Floats, value: Floats) -> None:
        self._graph = graph = Graph()
        self._inputs = [graph.position(index) for index in range(len(particle))]
        columns = [graph.column(index) for index in range(len(value))]
        inputs = [(torch.tensor(particle), self._inputs), (torch.tensor(value), columns)]
        with isolated():
            self._outputs = list(record(lambda *x: {"logs": function(*x)}, inputs)["logs"])
        self._forward = make_tape(self._outputs, per_row=True)

    def logs(self, position: Floats, values: Floats) -> Floats:
        """[values * cells, particles]"""
        return self._forward.run(position, values, np.empty(0))

    def pull_back(self, position: Floats, values: Floats, slopes: Floats) -> Floats:
        """From a gradient by `logs` to one by the position."""
        return self._backward.run(np.vstack([position, slopes]), values, np.empty(0))

    @functools.cached_property
    def _backward(self) -> Tape:
        graph, dim, cells = self._graph, len(self._inputs), len(self._outputs)
        terms = (scale(graph.cell(dim + i, cells), log) for i, log in enumerate(self._outputs))
        return make_tape(gradient(graph.sum_over_rows(sum(terms)), self._inputs))


class Untraced:
    """The same through torch: under `torch.vmap` as far as the function allows."""

    def __init__(self, function: Function, position: Floats, values: Floats) -> None:
        self._function = function
        modes = [(False, False), (True, False), (True, True)]
        for self.one_by_one, self._value_by_value in modes:
            try:
                logs = self.logs(position, values)
                break
            except Exception:
                if self._value_by_value:
                    raise
        self.has_gradient = not self.one_by_one
        try:
            slopes = np.isfinite(logs) * 1.0
            self.has_gradient = self.has_gradient and bool(
                np.isfinite(self.pull_back(position, values, slopes)).all()
            )
        except RuntimeError:
            self.has_gradient = False

    def logs(self, position: Floats, values: Floats) -> Floats:
        with isolated(), torch.no_grad():
            return np.ascontiguousarray(self._run(torch.tensor(position.T), values).numpy().T)

    def pull_back(self, position: Floats, values: Floats, slopes: Floats) -> Floats:
        with isolated(), torch.enable_grad():
            particles = torch.tensor(position.T, requires_grad=True)
            logs = self._run(particles, values)
            if not logs.requires_grad:
                return np.zeros_like(position)
            return torch.autograd.grad(logs, particles, torch.tensor(slopes.T))[0].numpy().T

    def _run(self, particles: Tensor, values: Floats) -> Tensor:
        table = torch.tensor(values)

        def for_all_values(particle: Tensor) -> dict[str, Tensor]:
            def one(value: Tensor) -> dict[str, Tensor]:
                return {"logs": self._function(particle, value)}

            return over_particles(one, table, self._value_by_value)

        logs = over_particles(for_all_values, particles, self.one_by_one)["logs"]
        return logs.reshape(len(particles), -1)


Chances = Traced | Untraced


def batched(function: Function, position: Floats, values: Floats, ways: int) -> Chances:
    """The fastest way to run `function` that agrees with plain torch on these inputs."""
    for singly, most in _MAX_TRACED_WAYS.items():
        # A fault of the program's own comes up again at the end.
        with contextlib.suppress(Untraceable, Exception):
            if ways <= most:
                variant = functools.partial(function, singly=singly)
                traced = Traced(variant, position[:, 0], values[0])
                others, last = np.ascontiguousarray(position[:, 1:]), values[-1:]
                with isolated():
                    plain = [variant(x, torch.tensor(last[0])) for x in torch.tensor(others.T)]
                if same(np.column_stack(plain), traced.logs(others, last)):
                    return traced
    return Untraced(function, position, values)
