"""The declarations of a .pomdp file: discount, values, states, actions, observations and start."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesbandit.formats.assignments import ANY
from bayesbandit.formats.errors import Fault, check_count, check_entries, quoted
from bayesbandit.formats.matrices import normalise_typed
from bayesbandit.formats.tokens import STAR, Tokens
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tables import as_csr

_KEYWORDS = ("discount", "values", "states", "actions", "observations", "start")
_SIGNS = {"reward": 1.0, "rewards": 1.0, "cost": -1.0, "costs": -1.0}
_UNKNOWN = -2


class Axis:
    """The states, the actions or the observations, and the words that refer to them."""

    def __init__(self, tokens: Tokens, what: str, body: range) -> None:
        self._tokens, self.what = tokens, what
        words = tokens.between(body.start, body.stop)
        counted = len(words) == 1 and words[0].strip("+-").replace(".", "").isdecimal()
        if counted and not words[0].isdecimal():
            raise Fault(body.start, f"the number of {what} must be a whole number, 1 or more")
        check_count(float(words[0]) if counted else len(words), what, body.start)
        count = int(words[0]) if counted else len(words)
        numbered = counted or words == [str(i) for i in range(count)]
        self.names: Sequence[Any] = range(count) if numbered else tuple(words)
        self._positions = np.full(len(tokens.words), _UNKNOWN, np.int32)
        if numbered or not any(map(str.isdecimal, words)):
            whole, values = tokens.whole_numbers
            self._positions[whole[values < count]] = values[values < count]
        if not numbered:
            self._check_names(words, body)
            self._positions[tokens.ids[body.start : body.stop]] = np.arange(count)
        self._positions[STAR] = ANY

    def __len__(self) -> int:
        return len(self.names)

    def _check_names(self, words: list[str], body: range) -> None:
        [(commonest, count)] = collections.Counter(words).most_common(1)
        if count > 1:
            raise Fault(body[words.index(commonest)], f"{quoted(commonest)} names two {self.what}")
        for mark in {":", "*"}.intersection(words):
            raise Fault(body[words.index(mark)], f"{mark!r} cannot name one of the {self.what}")

    def positions(self, places: Ints) -> Any:
        """What the words at these places refer to; ANY for a wildcard."""
        positions = self._positions[self._tokens.ids[places]]
        if len(wrong := places[positions == _UNKNOWN]):
            numbers = f", numbered 0 to {len(self) - 1}" * self._tokens[wrong[0]].isdecimal()
            found = self._tokens.show(wrong[0])
            raise Fault(wrong[0], f"{found} is not one of the {len(self)} {self.what}{numbers}")
        return positions


class Preamble:
    """Everything but the T, O and R statements. Statement i runs from `heads[i]` to `ends[i]`."""

    def __init__(self, tokens: Tokens, heads: Ints, ends: Ints, body_place: int) -> None:
        self._tokens = tokens
        self._bodies: dict[str, range] = {}
        self._start_form = ":"
        for head, end in zip(heads.tolist(), ends.tolist(), strict=True):
            self._declare(head, end)
        for what in ("states", "actions", "observations"):
            if what not in self._bodies:
                raise Fault(body_place, f"the '{what}:' line is missing")
        self.states = Axis(tokens, "states", self._bodies["states"])
        self.actions = Axis(tokens, "actions", self._bodies["actions"])
        self.observations = Axis(tokens, "observations", self._bodies["observations"])
        pairs = len(self.states) * len(self.actions)
        check_entries(pairs, "pairs of a state and an action", self._bodies["actions"].start)
        self.discount = self._discount()
        self.sign = self._sign()
        self.start = self._start()

    def _declare(self, head: int, end: int) -> None:
        keyword, first = self._tokens[head].lower(), head + 2
        if keyword not in _KEYWORDS:
            raise Fault(
                head,
                f"{self._tokens.show(head)} is not a keyword ({', '.join(_KEYWORDS)}, T, O, R): "
                "is it misspelt, or is a colon missing before it?",
            )
        if keyword in self._bodies:
            raise Fault(head, f"'{keyword}' is declared twice")
        if keyword == "start" and self._tokens[head + 1] != ":":
            self._start_form, first = self._tokens[head + 1], head + 3
        if first >= end or self._tokens[first + 1] == ":":
            raise Fault(head, f"nothing follows '{keyword}:'")
        self._bodies[keyword] = range(first, end)

    def _only_word(self, keyword: str) -> int | None:
        body = self._bodies.get(keyword)
        if body and len(body) > 1:
            raise Fault(body[1], f"unexpected {self._tokens.show(body[1])} after the {keyword}")
        return body[0] if body else None

    def _discount(self) -> float:
        if (place := self._only_word("discount")) is None:
            return 1.0
        discount = float(self._tokens.numbers(np.array([place]))[0])
        if not 0 <= discount <= 1:
            raise Fault(place, f"the discount must be between 0 and 1, not {discount:g}")
        return discount

    def _sign(self) -> float:
        if (place := self._only_word("values")) is None:
            return 1.0
        if (word := self._tokens[place].lower()) not in _SIGNS:
            raise Fault(place, f"values must be 'reward' or 'cost', not {quoted(word)}")
        return _SIGNS[word]

    def _start(self) -> Floats:
        n_states, tokens = len(self.states), self._tokens
        places = np.array(self._bodies.get("start", ()), np.int64)
        if not len(places) or (len(places) == 1 and tokens[places[0]] == "uniform"):
            return np.full(n_states, 1 / n_states)
        one_state = len(places) == 1 and tokens[places[0]].isdecimal()
        one_state &= n_states > 1 or tokens[places[0]] == "0"
        if self._start_form != ":" or one_state or np.isnan(tokens.values(places[0])):
            return self._uniform_over(places)
        row = as_csr(tokens.numbers(places)[None])
        if len(places) != n_states:
            raise Fault(places[0], f"start needs {n_states} probabilities, found {len(places)}")
        if fault := normalise_typed(row):
            raise Fault(places[0], f"start {fault[1]}")
        return row.toarray()[0]

    def _uniform_over(self, places: Ints) -> Floats:
        positions = self.states.positions(places)
        chosen = np.full(len(self.states), ANY in positions)
        chosen[positions] = True
        chosen ^= self._start_form == "exclude"
        if not chosen.any():
            raise Fault(places[0], "start excludes every state")
        return chosen / chosen.sum()
