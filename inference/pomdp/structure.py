"""A finite POMDP's probabilities as differentiable functions of the parameters that built it.

The programs are enumerated once, at typical parameters, and each way through them is recorded: its
state, its site values and the table entry that it adds to. For other parameters those ways are
only scored again, in torch, so autograd and an outer `torch.vmap` see through it. Parameters may
change probabilities, but not which outcomes are possible nor which branch a program takes.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp import sites
from bayesbandit.inference.pomdp.enumeration import Enumerate
from bayesbandit.inference.pomdp.likelihood import Likelihood
from bayesbandit.inference.pomdp.program import Handler, Paths, Program, Run
from bayesbandit.inference.pomdp.program_simulator import bind
from bayesbandit.inference.pomdp.simulation import SiteKey
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.pomdp.tabulation import tabulate_states
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tables import entry_rows


@dataclass(frozen=True)
class LogChances:
    """Call it with a POMDP of the same structure to get a tensor of log probabilities."""

    program: Program
    function: Callable[[POMDP], Callable[..., Any]]
    inputs: Sequence[Floats]
    paths: Sequence[Paths]
    entries: Ints
    """For all paths in turn, the flat position in the result that each adds to."""
    certain: Floats
    """The result where no path leads: 0 in terminal states, which run no program, else -inf."""

    def __call__(self, pomdp: POMDP) -> Tensor:
        program = copy.copy(self.program)
        program.function = self.function(pomdp)
        with isolated():
            runs = (program.run(self.inputs, _Score(), replace(p), False) for p in self.paths)
            scores = torch.cat([torch.zeros(0), *(part.result for run in runs for part in run)])
            entries, base = torch.from_numpy(self.entries), torch.tensor(self.certain).flatten()
            if len(np.unique(self.entries)) == len(self.entries):
                return base.index_put((entries,), scores).reshape(self.certain.shape)
            peaks = base.scatter_reduce(0, entries, scores.detach(), "amax").clamp(min=-1e300)
            sums = (base - peaks).exp().index_add(0, entries, (scores - peaks[entries]).exp())
            totals = torch.where(sums > 0, sums.clamp(min=1e-300).log() + peaks, -torch.inf)
            return totals.reshape(self.certain.shape)


class Structure:
    """Where the tables of `pomdp`, and of its kin with other parameters, are not zero.

    table         The states, `terminal` and the pattern of `transitions`; see `tabulate_states`.
    initial       Gives [states].
    transitions   By action; each gives [entries], in the order of `table.transitions[a].data`.
    """

    def __init__(self, pomdp: POMDP) -> None:
        table: Any = tabulate_states(pomdp)
        self.table = table
        self._programs = simulator(pomdp)
        with isolated():
            paths = list(self._programs.start.run([], Enumerate(), 1))
            entries = np.concatenate([table.states.locate(p.result) for p in paths])
            nowhere = np.full(self.table.n_states, -np.inf)
            self.initial = LogChances(
                self._programs.start, lambda other: other.initial, [], paths, entries, nowhere
            )
            self.transitions = [self._transition(a) for a in range(self.table.n_actions)]

    def likelihood(
        self, role: Literal["observation", "reward"], action: int, values: Sequence[Any]
    ) -> LogChances:
        """The likelihood of each of `values`, continuous or not. It gives [values, states].

        An observation's state is the one after the action, and a reward's the one before. If the
        program declares the other state as well, it gives [values, entries of the transitions].
        """
        programs, moves, rows = (
            self._programs,
            self.table.transitions[action],
            self.table.states.rows,
        )
        is_reward = role == "reward"
        program = (programs.rewards if is_reward else programs.observations)[action]
        if programs.pays_on_next if is_reward else programs.sees_previous:
            ends = [entry_rows(moves), moves.indices][:: 1 if is_reward else -1]
            possible = np.ones(moves.nnz, np.bool_)
        else:
            ends = [np.arange(len(rows))]
            possible = is_reward | (np.bincount(moves.indices, None, len(rows)) > 0)
        ended = self.table.terminal[ends[0]]
        columns = np.flatnonzero(possible & ~ended)
        certain = np.tile(np.where(ended, 0.0, -np.inf), (len(values), 1))
        value, column = (x.ravel() for x in np.meshgrid(range(len(values)), columns, indexing="ij"))
        inputs, paths = [rows[end[column]] for end in ends], []
        with isolated():
            if len(column):
                list(program.run([x[:1] for x in inputs], Handler()))  # sets the layout
                given = np.array([program.output.row(each) for each in values])[value]
                paths = [p[p.result > -np.inf] for p in Likelihood(program).paths(given, inputs)]
        cells = np.concatenate([value[:0], *(p.rows for p in paths)]).astype(np.int64)
        entries = (value[cells] * len(ended) + column[cells]).astype(np.int64)
        return LogChances(program, self._bound(role, action), inputs, paths, entries, certain)

    def _transition(self, action: int) -> LogChances:
        moves, states = self.table.transitions[action], self.table.states
        going = np.flatnonzero(~self.table.terminal)
        program, inputs = self._programs.transitions[action], [states.rows[going]]
        paths = list(program.run(inputs, Enumerate()))
        found = [going[p.rows] * len(states) + states.locate(p.result) for p in paths]
        codes = entry_rows(moves) * len(states) + moves.indices
        entries = np.searchsorted(codes, np.concatenate([codes[:0], *found]))
        certain = np.where(self.table.terminal[entry_rows(moves)], 0.0, -np.inf)
        return LogChances(
            program, self._bound("transition", action), inputs, paths, entries, certain
        )

    def _bound(self, role: str, action: int) -> Callable[[POMDP], Callable[..., Any]]:
        return lambda other: bind(other, role, other.actions[action])


class _Score(Handler):
    def choose(self, run: Run, key: SiteKey, site: Any) -> None:
        raise ValueError(f"{run.describe(key)} is met under some parameters and not under others")

    def finish(self, run: Run, returned: dict[str | None, Tensor]) -> Paths:
        scores = (sites.log_density(v.distribution, v.value) for v in run.visits.values())
        run.paths.result = run.batch.unwrap(sum(scores, torch.zeros(())))
        return run.paths
