"""The reader of APPL's factored .pomdpx format, which multiplies the factors out into flat tables.

For one action, every state starts as one partial outcome. Each factor in turn, parents first,
branches the outcomes by its own variable, so the cost is that of the nonzero entries produced.
"""

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.formats import markup
from bayesbandit.formats.assignments import Assignments
from bayesbandit.formats.errors import Fault, FormatError, check_entries
from bayesbandit.formats.markup import Node
from bayesbandit.formats.matrices import expected_reward, fingerprint, normalise_typed, row_entries
from bayesbandit.formats.parameters import read_parameter
from bayesbandit.formats.tokens import to_number
from bayesbandit.formats.variables import (
    ACTION,
    AFTER,
    BEFORE,
    OBSERVATION,
    Variable,
    Variables,
    names,
)
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tables import as_csr
from bayesbandit.models.tabular import TabularPOMDP

_SECTIONS = [
    "Description",
    "Discount",
    "Variable",
    "InitialStateBelief",
    "StateTransitionFunction",
    "ObsFunction",
    "RewardFunction",
]


def read(path: str) -> TabularPOMDP:
    try:
        return _model(markup.parse(path))
    except Fault as fault:
        raise FormatError(path, fault.place, fault.cause) from None


def _model(root: Node) -> TabularPOMDP:
    if root.tag != "pomdpx":
        raise Fault(root.line, f"expected <pomdpx>, found <{root.tag}>")
    root.only(*_SECTIONS)
    discount = to_number(" ".join(root.one("Discount").words()))
    if not 0 <= discount <= 1:
        raise Fault(root.one("Discount").line, "the discount must be a number between 0 and 1")
    variables = Variables(root.one("Variable"))
    n_states, actions = variables.n_states, range(variables.n_actions)

    start = _Network(root, "InitialStateBelief", variables, variables.before, given=None)
    moves = _Network(root, "StateTransitionFunction", variables, variables.after, given=BEFORE)
    sensors = _Network(root, "ObsFunction", variables, variables.observations, given=AFTER)
    transitions = [moves.matrix(a) for a in actions]
    emissions = [sensors.matrix(a) for a in actions]
    rewards = np.zeros((len(actions), n_states))
    for node in root.one("RewardFunction").only("Func"):
        parents = variables.listed(node.one("Parent"), (ACTION, BEFORE, AFTER, OBSERVATION))
        function = _Factor(parents, [], read_parameter(node.one("Parameter"), parents, []))
        for a in actions:
            rewards[a] += _rewards(function.under(a), transitions[a], emissions[a])
    return TabularPOMDP(
        transitions,
        emissions,
        rewards,
        discount=discount,
        initial=start.matrix(0).toarray()[0],
        states=names(variables.before),
        actions=names(variables.actions),
        observations=names(variables.observations),
        visible=np.zeros(n_states, int) + _joint(variables.visible, {BEFORE: np.arange(n_states)}),
        visible_names=names(variables.visible),
        copy=False,
    )


@dataclass(frozen=True)
class _Factor:
    parents: list[Variable]
    children: list[Variable]
    table: Assignments

    def under(self, action: int) -> "_Factor":
        """The factor for one action, without the parents that then make no difference."""
        fixed = {i: v.digit(action) for i, v in enumerate(self.parents) if v.kind == ACTION}
        table = self.table.at(fixed)
        kept = [axis for axis in range(len(self.parents)) if table.varies(axis)]
        axes = [*kept, *range(len(self.parents), len(table.shape))]
        return _Factor([self.parents[axis] for axis in kept], self.children, table.over(axes))


class _Network:
    """A section of <CondProb>s: the distribution of `outputs`, given an action and a state."""

    def __init__(
        self, root: Node, tag: str, variables: Variables, outputs: list[Variable], given: str | None
    ) -> None:
        self.variables, self.given = variables, given
        self.kind = outputs[0].kind if outputs else OBSERVATION
        self.shape = variables.n_states if given else 1, len(names(outputs))
        section = root.one(tag) if outputs or root.all(tag) else Node(tag)
        self.line = section.line
        factors = [self._read(node) for node in section.only("CondProb")]
        self.factors = self._parents_first(factors, outputs)
        self._entries = 0
        self._products: dict[Any, sparse.csr_array] = {}

    def _read(self, node: Node) -> _Factor:
        kinds = (ACTION, self.given, self.kind) if self.given else (self.kind,)
        children = self.variables.listed(node.one("Var"), (self.kind,))
        if not children:
            raise Fault(node.line, "<Var> names no variable")
        parents = self.variables.listed(node.one("Parent"), kinds)
        return _Factor(parents, children, read_parameter(node.one("Parameter"), parents, children))

    def _parents_first(self, factors: list[_Factor], outputs: list[Variable]) -> list[_Factor]:
        children = [child for factor in factors for child in factor.children]
        for variable in outputs:
            if (count := children.count(variable)) != 1:
                raise Fault(self.line, f"{variable.name} needs one <CondProb>, and has {count}")
        maker = {child: i for i, factor in enumerate(factors) for child in factor.children}
        needs = {i: [maker[p] for p in f.parents if p in maker] for i, f in enumerate(factors)}
        try:
            return [factors[i] for i in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError:
            raise Fault(self.line, "these variables depend on each other in a circle") from None

    def matrix(self, action: int) -> sparse.csr_array:
        """Actions whose factors are equal get the same matrix."""
        factors = [factor.under(action) for factor in self.factors]
        matrices = [self._conditional(factor, action) for factor in factors]
        key = tuple(tuple(f.parents) for f in factors), tuple(map(fingerprint, matrices))
        if key not in self._products:
            self._products[key] = self._multiply(factors, matrices)
            self._entries += self._products[key].nnz
        return self._products[key]

    def _conditional(self, factor: _Factor, action: int) -> sparse.csr_array:
        """[values of the parents, values of the children]"""
        shape = [len(parent) for parent in factor.parents]
        check_entries(math.prod(shape), "rows of one table", self.line)
        matrix = factor.table.matrix(len(shape))
        if fault := normalise_typed(matrix):
            row = [int(digit) for digit in np.unravel_index(fault[0], shape)]
            given = [(v, v.digit(action)) for v in self.variables.actions if self.given]
            given += zip(factor.parents, row, strict=True)
            where = "".join(f", for {v.name} = {v.values[digit]}" for v, digit in given)
            cause = f"the distribution of {factor.children[0].name} {fault[1]}{where}"
            raise Fault(factor.table.last_place(row) or self.line, cause)
        return matrix

    def _multiply(self, factors: list[_Factor], matrices: list[Any]) -> sparse.csr_array:
        rows = np.arange(self.shape[0], dtype=np.int32)
        columns, chances = np.zeros_like(rows), np.ones(len(rows))
        for factor, matrix in zip(factors, matrices, strict=True):
            entry = _joint(factor.parents, {self.given: rows, self.kind: columns})
            if matrix.nnz > matrix.shape[0]:  # otherwise row i is entry i, with probability 1
                entry = np.broadcast_to(entry, len(rows))
                count = self._entries + np.diff(matrix.indptr)[entry].sum()
                check_entries(count, "nonzero entries", self.line)
                owner, entry = row_entries(matrix, entry)
                rows, columns = rows[owner], columns[owner]
                chances = chances[owner] * matrix.data[entry]
            digits = np.unravel_index(matrix.indices, [len(child) for child in factor.children])
            worth = sum(d * child.stride for d, child in zip(digits, factor.children, strict=True))
            columns += np.asarray(worth, np.int32)[entry]
        indptr = np.append(0, np.cumsum(np.bincount(rows)))
        return as_csr(sparse.csr_array((chances, columns, indptr), self.shape))


def _joint(variables: Sequence[Variable], flat: Mapping[Any, Any]) -> Any:
    """The values of these variables as one number, from the flat number of each kind."""
    number = 0
    for variable in variables:
        number = number * len(variable) + variable.digit(flat[variable.kind])
    return number


def _rewards(function: _Factor, transition: sparse.csr_array, emission: sparse.csr_array) -> Floats:
    def reward(*step: Any) -> Floats:
        flat = dict(zip((BEFORE, AFTER, OBSERVATION), step, strict=True))
        return function.table.lookup([v.digit(flat[v.kind]) for v in function.parents])

    kinds = {parent.kind for parent in function.parents}
    return expected_reward(reward, transition, emission, AFTER in kinds, OBSERVATION in kinds)
