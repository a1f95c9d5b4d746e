"""A POMDP's finite structure, and the log chances in it as functions of the parameters."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.learning import forward
from bayesbandit.inference.pomdp.learning.chances import Chances, batched
from bayesbandit.inference.pomdp.learning.parameters import Parameters
from bayesbandit.inference.pomdp.learning.ways import FIXED_STRUCTURE, Ways
from bayesbandit.inference.pomdp.programs.enumeration import Enumerate
from bayesbandit.inference.pomdp.programs.layout import Layout
from bayesbandit.inference.pomdp.programs.likelihood import Likelihood
from bayesbandit.inference.pomdp.programs.program import Program
from bayesbandit.inference.pomdp.programs.simulator import bind
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.pomdp.states import RowIndex
from bayesbandit.inference.pomdp.tabulation import tabulate_states
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.pomdp import POMDP
from bayesbandit.models.tables import entry_rows

NO_VALUE = np.zeros((1, 1))
_FEW_DRAWS, _SOME_DRAWS, _PRIOR_DRAWS = 3, 9, 64
"""From the prior, to check that the structure stays the same. The dearer a check, the fewer."""


class Evidence(NamedTuple):
    """The observation or the reward of one action: a line of `cells` for each value."""

    role: str
    action: int
    chances: Chances
    cells: int
    column: int
    """Of a step: whether the cells are states before it, states after it or transitions."""
    layout: Layout
    values: RowIndex
    """Those that episodes have held so far."""


class Tables:
    """`dynamics` gives the cells of the initial states and of `chain`'s transitions."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        draws = _plausible_draws(parameters)
        compared = _SOME_DRAWS if parameters.has_finite_sites else _FEW_DRAWS
        self._probes = np.ascontiguousarray(draws[:, :compared])
        self.typical, *others = parameters.models(self._probes)
        try:
            self.table: Any = tabulate_states(self.typical)
        except NotFinite as error:
            raise NotFinite(f"learning needs finitely many hidden states, but {error}") from None
        self._programs, self._evidence = simulator(self.typical), dict[tuple[str, int], Evidence]()
        self._others, self._draws = others, draws
        self.chain, self.sources = _chain(self.table)
        with isolated():
            self._ways = [self._initial(), *map(self._transition, range(self.table.n_actions))]
        count = sum(len(ways.cells) for ways in self._ways)
        self.dynamics = batched(self._log_dynamics, self._probes, NO_VALUE, count)
        self._check_dynamics()
        for action in range(self.table.n_actions):
            self.evidence("observation", action)

    @property
    def parts(self) -> list[Chances]:
        return [self.dynamics, *(each.chances for each in self._evidence.values())]

    def evidence(self, role: str, action: int) -> Evidence:
        """Made on first use: a reward that is never logged need not have a likelihood."""
        if (role, action) not in self._evidence:
            self._evidence[role, action] = self._make_evidence(role, action)
        return self._evidence[role, action]

    def transitions(self, action: int, ending: bool = True) -> Ints:
        """The action's cells; without `ending`, only those that lead to no terminal state."""
        firsts = self.chain.firsts
        return np.arange(firsts[2 * action, 0], firsts[2 * action + ending, -1])

    def _log_dynamics(self, position: Tensor, _: Tensor, singly: bool = False) -> Tensor:
        pomdp = self.parameters.at(position)
        initial, *moves = (ways.log_chances(pomdp, None, singly) for ways in self._ways)
        if self.table.initial[self.table.terminal].any():  # only episodes that began are logged
            initial = initial - initial[np.flatnonzero(~self.table.terminal)].logsumexp(0)
        return torch.cat([initial, *moves])

    def _initial(self) -> Ways:
        start, states = self._programs.start, self.table.states
        groups = list(start.run([], Enumerate(), 1))
        cells = np.concatenate([states.locate(group.result) for group in groups])
        return Ways(start, lambda pomdp: pomdp.initial, [], groups, cells, len(states))

    def _transition(self, action: int) -> Ways:
        states, live = self.table.states, np.flatnonzero(~self.table.terminal)
        program, inputs = self._programs.transitions[action], [states.rows[live]]
        groups, own = list(program.run(inputs, Enumerate())), self.transitions(action)
        found = [live[g.rows] * len(states) + states.locate(g.result) for g in groups]
        codes = self.sources[own] * len(states) + self.chain.targets[own]
        order = np.argsort(codes)
        cells = order[np.searchsorted(codes, np.concatenate([own[:0], *found]), sorter=order)]
        return Ways(program, _bound("transition", action), inputs, groups, cells, len(own))

    def _make_evidence(self, role: str, action: int) -> Evidence:
        program = _program(self._programs, role, action)
        column, size, cells, inputs = self._situations(role, action)
        likelihood = Likelihood(program)
        with isolated():
            drawn = program.draw(inputs, len(cells)).states if len(cells) else NO_VALUE
            groups = likelihood.paths(drawn, inputs)
        ends = cells[np.concatenate([cells[:0], *(group.rows for group in groups)])]
        ways = Ways(program, _bound(role, action), inputs, groups, ends, size, likelihood.returned)

        def logs(position: Tensor, value: Tensor, singly: bool = False) -> Tensor:
            return ways.log_chances(self.parameters.at(position), value, singly)

        chances = batched(logs, self._probes, drawn[[0, -1]], len(ends))
        if len(cells):
            self._check_evidence(role, action, chances, cells, inputs)
        values = RowIndex(drawn.shape[1])
        return Evidence(role, action, chances, size, column, program.output, values)

    def _situations(self, role: str, action: int) -> tuple[int, int, Ints, list[Floats]]:
        """A line's column and size, the cells of it that the program runs for, and its inputs."""
        rows, own = self.table.states.rows, self.transitions(action, ending=role == "reward")
        ends = [self.sources[own], self.chain.targets[own]][:: 1 if role == "reward" else -1]
        if self.typical.further_argument(role):
            column = forward.REWARD_EDGE if role == "reward" else forward.OBSERVATION_EDGE
            inputs = [rows[states] for states in ends]
            return column, len(self.transitions(action)), np.arange(len(own)), inputs
        column, states = forward.BEFORE if role == "reward" else forward.AFTER, np.unique(ends[0])
        return column, len(rows), states, [rows[states]]

    def _check_dynamics(self) -> None:
        """An outcome that was not listed shows as missing mass."""
        count = _SOME_DRAWS if self.dynamics.one_by_one else _PRIOR_DRAWS
        draws, size = np.ascontiguousarray(self._draws[:, :count]), self.table.n_states
        chances = np.exp(self.dynamics.logs(draws, NO_VALUE))
        for action, ways in enumerate(self._ways, -1):
            own = self.transitions(action) if action >= 0 else np.arange(size)
            sums = np.add.reduceat(*_by_source(chances[own], self.sources[own]))
            if (short := (sums < 1 - 1e-5).any(axis=0)).any():
                raise self._other_structure(ways.program.name, int(short.argmax()))
        for index, other in enumerate(self._others, 1):
            if other.actions != self.typical.actions:
                raise ValueError("the actions must be the same under all parameters")
            if other.terminal and (self._ended(other) != self.table.terminal).any():
                raise self._other_structure("terminal", index)

    def _ended(self, pomdp: POMDP) -> Any:
        program = _like(self._programs.ending, pomdp.terminal)
        with isolated():
            return program.draw([self.table.states.rows], self.table.n_states).states[:, 0] != 0

    def _check_evidence(
        self, role: str, action: int, chances: Chances, cells: Ints, inputs: list[Floats]
    ) -> None:
        """What other parameters draw must get the likelihood that the filters would give it."""
        chosen = np.resize(np.random.default_rng(0).permutation(len(cells)), 32)
        inputs, own = [rows[chosen] for rows in inputs], _program(self._programs, role, action)
        for index, other in enumerate(self._others, 1):
            program = _like(own, bind(other, role, other.actions[action]))
            try:
                with isolated(index):
                    drawn = program.draw(inputs, len(chosen)).states
                    expected = Likelihood(program)(drawn, inputs)
            except (ValueError, RuntimeError):
                continue  # these parameters make no distribution, which episodes will report
            logs = chances.logs(np.ascontiguousarray(self._draws[:, [index]]), drawn)
            found = logs.reshape(len(chosen), -1)[np.arange(len(chosen)), cells[chosen]]
            if (found < expected - 1e-4 * (1 + np.abs(expected))).any():
                raise self._other_structure(own.name, index)

    def _other_structure(self, name: str, draw: int) -> ValueError:
        return ValueError(
            f"{name} has other outcomes at {self.parameters.describe(self._draws[:, draw])} than "
            f"at {self.parameters.describe(self._draws[:, 0])}. {FIXED_STRUCTURE}"
        )


def _program(programs: Any, role: str, action: int) -> Program:
    return (programs.rewards if role == "reward" else programs.observations)[action]


def _like(program: Any, function: Any) -> Program:
    return Program(program.name, function, program.states, program.output)


def _bound(role: str, action: int) -> Any:
    return lambda pomdp: bind(pomdp, role, pomdp.actions[action])


def _by_source(chances: Floats, sources: Ints) -> tuple[Floats, Ints]:
    order = np.argsort(sources, kind="stable")
    return chances[order], np.unique(sources[order], return_index=True)[1]


def _plausible_draws(parameters: Parameters) -> Floats:
    """Prior draws that its factors allow, and first their median if it is allowed too."""
    prior, rng = parameters.prior, np.random.default_rng(0)
    draws = prior.draw_source(4 * _PRIOR_DRAWS, rng)
    median = np.nanmedian(draws, axis=1)[:, None]
    # A finite site's values become equally likely, so that its rare ones are checked too.
    draws[prior.discrete] = rng.standard_normal(draws[prior.discrete].shape)
    draws = np.ascontiguousarray(np.hstack([median, draws]))
    with np.errstate(all="ignore"):
        allowed = (prior.prior(draws, False).log_density > -np.inf) & np.isfinite(draws).all(axis=0)
    return draws[:, np.argsort(~allowed, kind="stable")]


def _chain(table: Any) -> tuple[forward.Chain, Ints]:
    """The transitions out of live states, by action and by whether they end; and their sources."""
    size = table.n_states
    sources, targets, firsts = [np.zeros(size, np.int64)], [np.arange(size)], []
    for moves in table.transitions:
        rows = entry_rows(moves)
        for done in (False, True):
            kept = ~table.terminal[rows] & (table.terminal[moves.indices] == done)
            firsts.append(sum(map(len, sources)) + np.searchsorted(rows[kept], np.arange(size + 1)))
            sources.append(rows[kept])
            targets.append(moves.indices[kept])
    return forward.Chain(np.array(firsts), np.concatenate(targets)), np.concatenate(sources)
