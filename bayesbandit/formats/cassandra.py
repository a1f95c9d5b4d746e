"""The reader of Cassandra's .pomdp format.

A statement begins at a word that has a colon after it and none before it. All statements of one
form, such as `T: a : s` with a row, are then checked and converted together by array operations,
so the cost per line is that of splitting it into words.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.formats import annotation
from bayesbandit.formats.assignments import ANY, Assignments, Draft
from bayesbandit.formats.errors import Fault, FormatError
from bayesbandit.formats.matrices import (
    MAX_PROBABILITY,
    expected_reward,
    fingerprint,
    normalise_typed,
)
from bayesbandit.formats.preamble import Axis, Preamble
from bayesbandit.formats.tokens import COLON, Tokens
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP


def read(path: str) -> TabularPOMDP:
    tokens = Tokens(path)
    try:
        tokens.check_encoding()
        model = _parse(tokens)
    except Fault as fault:
        raise FormatError(path, tokens.line(fault.place), fault.cause) from None
    if not annotation.is_annotation(tokens.first_line):
        return TabularPOMDP(**model, copy=False)
    try:
        return TabularPOMDP(**annotation.apply(tokens.first_line, model), copy=False)
    except (LookupError, TypeError, ValueError) as error:
        cause = f"this comment does not fit the model ({error}): mend it or delete it"
        raise FormatError(path, 1, cause) from None


def _parse(tokens: Tokens) -> dict[str, Any]:
    """The arguments of `TabularPOMDP`."""
    heads, ends = _statements(tokens)
    is_a = {letter: tokens.equal(heads, letter) for letter in "TOR"}
    in_body = is_a["T"] | is_a["O"] | is_a["R"]
    body_place = heads[in_body].min(initial=len(tokens))
    preamble = Preamble(tokens, heads[~in_body], ends[~in_body], body_place)
    states, actions, observations = preamble.states, preamble.actions, preamble.observations

    def table(letter: str, *axes: Axis) -> Assignments:
        statements = _Statements(tokens, letter, (actions, states, *axes), preamble.start)
        return statements.read(heads[is_a[letter]], ends[is_a[letter]])

    moves, sensors = table("T", states), table("O", observations)
    payoffs = table("R", states, observations)
    transitions = _probabilities("T", moves, preamble, len(tokens))
    emissions = _probabilities("O", sensors, preamble, len(tokens))
    rewards = [
        _rewards(payoffs.at({0: a}), transitions[a], emissions[a]) for a in range(len(actions))
    ]
    return {
        "transitions": transitions,
        "emissions": emissions,
        "rewards": preamble.sign * np.array(rewards) + 0.0,  # adding 0 turns -0 into 0
        "discount": preamble.discount,
        "initial": preamble.start,
        "states": states.names,
        "actions": actions.names,
        "observations": observations.names,
    }


def _statements(tokens: Tokens) -> tuple[Ints, Ints]:
    """The place where each statement begins, and the place after its end."""
    if not len(tokens):
        raise Fault(0, "the file holds no model: it is empty, or all comments")
    heads = np.flatnonzero(tokens.ids[1:] == COLON)
    heads = heads[tokens.ids[heads - 1] != COLON]  # so an action may be called R
    two_words = tokens.equal(heads, "include") | tokens.equal(heads, "exclude")
    heads -= two_words & tokens.equal(heads - 1, "start")
    if not len(heads) or heads[0] > 0:
        hint = ": name an XML file .pomdpx" * tokens[0].startswith("<")
        raise Fault(0, f"expected a keyword and a colon, found {tokens.show(0)}{hint}")
    return heads, np.append(heads[1:], len(tokens))


class _Statements:
    """Reads the statements of one table: `letter`, some of the `axes`, then numbers or a word."""

    def __init__(self, tokens: Tokens, letter: str, axes: Sequence[Axis], start: Floats) -> None:
        self.tokens, self.letter, self.axes, self.start = tokens, letter, axes, start
        self.draft = Draft([len(axis) for axis in axes], 0)

    def read(self, heads: Ints, ends: Ints) -> Assignments:
        n_axes = len(self.axes)
        n_fields = np.ones(len(heads), np.int64)
        for field in range(1, n_axes + 1):
            n_fields += (n_fields == field) & (self.tokens.ids[heads + 2 * field + 1] == COLON)
        if len(wrong := heads[(n_fields > n_axes) | (n_fields < n_axes - 2)]):
            fields = " : ".join(axis.what[:-1] for axis in self.axes)
            raise Fault(wrong[0], f"expected '{self.letter}: {fields}', less at most two fields")
        for count in np.unique(n_fields).tolist():
            self._read_form(count, heads[n_fields == count], ends[n_fields == count])
        return self.draft.finish()

    def _read_form(self, n_fields: int, heads: Ints, ends: Ints) -> None:
        index = np.full((len(heads), len(self.axes)), ANY, np.int32)
        for field in range(n_fields):
            index[:, field] = self.axes[field].positions(heads + 2 * field + 2)
        firsts = heads + 2 * n_fields + 1
        free = list(range(n_fields, len(self.axes)))
        numeric = np.ones(len(heads), np.bool_)
        for word in ("uniform", "identity", "reset") if free and self.letter != "R" else ():
            if (says := self.tokens.equal(firsts, word) & (ends == firsts + 1)).any():
                self._read_word(word, index[says], free, firsts[says])
                numeric &= ~says
        if numeric.any():
            self._read_numbers(index[numeric], free, firsts[numeric], ends[numeric])

    def _read_word(self, word: str, index: Any, free: list[int], places: Ints) -> None:
        if word == "uniform":
            self.draft.assign(index, 1 / len(self.axes[-1]), places)
        elif word == "identity" and len(free) == 2:
            self.draft.identity(index, free, places)
        elif word == "reset" and self.letter == "T":
            support = np.flatnonzero(self.start)
            self.draft.spread(index, free[-1:], support[:, None], self.start[support], places)
        else:
            needs = "a whole matrix" if word == "identity" else "transitions"
            raise Fault(places[0], f"'{word}' can only stand for {needs}")

    def _read_numbers(self, index: Any, free: list[int], firsts: Ints, ends: Ints) -> None:
        size = math.prod(len(self.axes[axis]) for axis in free)
        if len(wrong := np.flatnonzero(ends - firsts != size)):
            first, end = firsts[wrong[0]], ends[wrong[0]]
            self.tokens.numbers(np.arange(first, end))
            wanted = f"{size} numbers" if size > 1 else "one number"
            raise Fault(first - 1, f"this {self.letter} needs {wanted}, found {end - first}")
        places = firsts[:, None] + np.arange(size)
        values = self.tokens.numbers(places)
        if self.letter != "R" and len(wrong := places[(values < 0) | (values > MAX_PROBABILITY)]):
            raise Fault(wrong[0], f"{self.tokens[wrong[0]]} is not a probability")
        if free:
            self.draft.fill(index, free, values, places)
        else:
            self.draft.assign(index, values[:, 0], firsts)


def _probabilities(
    letter: str, table: Assignments, preamble: Preamble, end: int
) -> list[sparse.csr_array]:
    parts, count = [], 0
    for a in range(len(preamble.actions)):
        parts.append(table.at({0: a}).over([1, 2]))
        count = parts[a].check_size(count)
    matrices, distinct = [], dict[bytes, sparse.csr_array]()
    for action, part in zip(preamble.actions.names, parts, strict=True):
        matrix = part.matrix(1)
        if fault := normalise_typed(matrix):
            state, cause = fault
            row = f"the row '{letter}: {action} : {preamble.states.names[state]}'"
            if (place := part.last_place([state])) is None:
                raise Fault(end, f"the file ends without giving {row}")
            raise Fault(place, f"{row} {cause}")
        matrices.append(distinct.setdefault(fingerprint(matrix), matrix))
    return matrices


def _rewards(
    table: Assignments, transition: sparse.csr_array, emission: sparse.csr_array
) -> Floats:
    return expected_reward(
        lambda *step: table.lookup((0, *step)),
        transition,
        emission,
        uses_next=table.varies(2),
        uses_observation=table.varies(3),
    )
